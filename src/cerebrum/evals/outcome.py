"""Derives a job's outcome from its events, independently of their timing."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from cerebrum.evals.fixture import Expected
from cerebrum.payloads.events import Event
from cerebrum.payloads.job import JobResult
from cerebrum.spec.brain import BRAIN
from cerebrum.spec.bundle import Bundle
from cerebrum.spec.scenario import walk
from cerebrum.store.journal.recordings import EventRow


@dataclass(frozen=True)
class EventLog:
    """The events of a job, or of one of its sub-jobs."""

    path: str
    scenario_id: str
    events: list[EventRow]


@dataclass(frozen=True)
class ObservedRun:
    expected: Expected
    cut_short: tuple[str, ...]
    """Paths under which work was cancelled, so that what finished there depends on timing."""
    is_repeatable: bool
    """Whether the job's output is independent of timing."""


@dataclass
class _Attempt:
    """One attempt at a top-level level."""

    started: Event
    """For a level that was skipped, this is its only event."""
    inside: list[Event] = field(default_factory=list)
    finished: Event | None = None


def observe(result: JobResult, logs: list[EventLog], bundle: Bundle) -> ObservedRun:
    error = result.error.code if result.error else None
    seen = Expected(
        status=result.status,
        error=error,
        path=[],
        verdicts={},
        verifier_scores={},
        rubric_scores={},
    )
    cut: tuple[str, ...] = ()
    has_raced = False
    uses: Counter[str] = Counter()
    for log in sorted(logs, key=lambda log: log.path):
        if log.path.startswith(cut):
            continue
        loaded = bundle.scenarios.get(log.scenario_id)
        levels = walk(loaded.scenario.levels) if loaded else ()
        races = {level.id for level in levels if level.mode == "race"}
        has_raced |= any(event.level_id in races for event in log.events)
        events = _in_step_order(log.events) if log.scenario_id == BRAIN else log.events
        for attempt in _attempts(events):
            name, data = f"{log.path}{attempt.started.level_id}", attempt.started.data
            end = attempt.finished
            if data.get("skipped"):
                _add_verdict(seen, uses, name, attempt.started)
                continue
            is_parallel = data["kind"] == "aggregator" or attempt.started.level_id in races
            ends = [*_sorted_events(attempt, races), end] if end else []
            if end is None or (is_parallel and end.data["error"]):
                cut, ends = (*cut, f"{name}.{data['visit']}.{data['attempt']}"), ends[-1:]
            seen.path += [name] * bool(end)
            for event in ends:
                _add_verdict(seen, uses, log.path + _label(event), event)
    return ObservedRun(seen, cut, is_repeatable=not (cut or has_raced))


def comparable_output(output: Any) -> Any:
    """Drop the wording of verifiers' reports, which depends on the machine's programs."""
    if isinstance(output, list):
        return list(map(comparable_output, output))
    if not isinstance(output, dict):
        return output
    if output.keys() >= {"status", "score", "message", "findings"}:
        return {"status": output["status"]}
    return {key: comparable_output(member) for key, member in output.items()}


def _in_step_order(events: list[EventRow]) -> list[EventRow]:
    """Keep each level's events together, since the Brain's steps run side by side."""
    ranks = {"route": 0, "classify": 1, "plan": 2, "arguments": 3, "reply": 5}

    def sort_key(event: EventRow) -> tuple[int, str, int]:
        level_id = event.level_id or ""
        return ranks.get(level_id, 4), level_id, event.data.get("item") or 0

    return sorted(events, key=sort_key)


def _attempts(events: list[EventRow]) -> Iterator[_Attempt]:
    current = None
    for event in events:
        if current is None and event.data.get("skipped"):
            yield _Attempt(event)
        elif current is None:
            current = _Attempt(event) if event.type == "level_started" else None
        elif event.type == "level_finished" and event.level_id == current.started.level_id:
            current.finished = event
            yield current
            current = None
        elif event.type in ("level_finished", "verifier_finished"):
            current.inside.append(event)
    if current:
        yield current


def _sorted_events(attempt: _Attempt, races: set[str]) -> list[Event]:
    """Sort by label, with a child's failures before its pass. A child's race is left out."""

    def sort_key(event: Event) -> tuple[str, int, bool, float, str]:
        data, verdict = event.data, _verdict(event)
        return _label(event), data.get("attempt", 0), verdict == "pass", data["score"] or 0, verdict

    racing = races - {attempt.started.level_id}
    settled = (e for e in attempt.inside if not (e.level_id in racing and "verifier" in e.data))
    return sorted(settled, key=sort_key)


def _label(event: Event) -> str:
    item, verifier = event.data.get("item"), event.data.get("verifier")
    level = f"{event.level_id}" if item is None else f"{event.level_id}[{item}]"
    return f"{level}/{verifier}" if verifier else level


def _verdict(event: Event) -> str:
    return str(event.data.get("verdict") or event.data.get("status"))


def _add_verdict(seen: Expected, uses: Counter[str], label: str, event: Event) -> None:
    uses[label] += 1
    key = label if uses[label] == 1 else f"{label}#{uses[label]}"
    seen.verdicts[key] = _verdict(event)
    if event.data.get("status") in ("pass", "fail"):
        scores = seen.rubric_scores if event.data["rubric"] else seen.verifier_scores
        scores[key] = event.data["score"] or 0.0
