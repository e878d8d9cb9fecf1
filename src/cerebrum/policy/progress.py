"""Where a job is in its scenario, and where it goes next."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from pydantic import BaseModel

from cerebrum import limits
from cerebrum.errors import CerebrumError
from cerebrum.payloads.job import Fault
from cerebrum.payloads.scope import LevelRecord
from cerebrum.payloads.value import encode
from cerebrum.policy import verdicts
from cerebrum.policy.conflicts import Failure, Tally
from cerebrum.spec.conditions import tests_rejection
from cerebrum.spec.scenario import END, FAIL, Edge, Level, Scenario
from cerebrum.spec.verdict_words import is_failing

_OUTPUTS_BYTES = 256 * limits.KIB
_MOST_WARNINGS = 50
NOT_ANSWERS = ("human_approval", "verify")


class Progress(BaseModel):
    current: str = END
    feedback: str = ""
    """For the current level."""
    records: dict[str, LevelRecord] = {}
    tallies: dict[str, Tally] = {}
    trail: list[str] = []
    """The top-level levels that led here, each at its latest visit."""
    redo: list[str] = []
    """Levels that a retry has wound back: entering one again carries on its visit."""
    edge_uses: dict[int, int] = {}

    def failures(self, fails: Callable[[str], bool]) -> list[str]:
        """Every level, item and sub-job's level whose latest attempt ended in FAIL."""
        levels = [record.id for record in self.records.values() if fails(record.verdict)]
        return levels + [tally.failed_item for tally in self.tallies.values() if tally.failed_item]

    def ended_in_failure(self, scenario: Scenario) -> bool:
        """Whether a top-level level's FAIL stands. An aggregator speaks for its children.

        A level that gave nothing to judge, and escalated, has left the verdict to another.
        """
        return any(
            is_failing(record.verdict)
            and (self.tallies[level.id].has_answered or not self.tallies[level.id].escalated)
            for level in scenario.levels
            if (record := self.records.get(level.id))
        )

    def warnings(self) -> list[Fault]:
        """An aggregator repeats its children's, so equal ones are given once."""
        found = (warning for record in self.records.values() for warning in record.warnings)
        return list({warning.message: warning for warning in found}.values())[:_MOST_WARNINGS]

    def finished_outputs(self) -> dict[str, Any]:
        """The latest that fit in one result. The job's events hold them all."""
        outputs, room = {}, _OUTPUTS_BYTES
        for record in reversed(self.records.values()):
            if room < 0:
                break
            if record.output and (record.verdict != verdicts.FAIL or record.children):
                room -= len(encode(record.output.shown()))
                if room >= 0:
                    outputs[record.id] = record.output.shown()
        return dict(reversed(outputs.items()))


class Route:
    """The rules of order, applied to one job's progress."""

    def __init__(self, scenario: Scenario, progress: Progress) -> None:
        self._progress = progress
        self._levels = scenario.levels
        self._position = {level.id: at for at, level in enumerate(scenario.levels)}
        self._edges: dict[str, list[tuple[int, Edge]]] = {}
        for number, edge in enumerate(scenario.edges):
            self._edges.setdefault(edge.source, []).append((number, edge))

    @property
    def level(self) -> Level:
        return self._levels[self._position[self._progress.current]]

    def enter(self, level_id: str, feedback: str = "", *, afresh: bool = False) -> None:
        progress = self._progress
        progress.current, progress.feedback = level_id, feedback
        if level_id == END:
            return
        carries_on = level_id in progress.redo
        if carries_on:
            progress.redo.remove(level_id)
        if afresh or not carries_on:
            progress.tallies.setdefault(level_id, Tally()).start_visit()

    def behind(self, *, skipping: Sequence[str] = ()) -> Iterator[LevelRecord]:
        """The levels on the trail that are of none of those kinds, latest first."""
        for level_id in reversed(self._progress.trail):
            if self._kind(level_id) not in skipping:
                yield self._progress.records[level_id]

    def open_edges(self, *, rejected: bool) -> list[tuple[int, Edge]]:
        """The current level's edges that may be taken, in file order."""
        current, uses = self._progress.current, self._progress.edge_uses
        return [
            (number, edge)
            for number, edge in self._edges.get(current, [])
            if (edge.max_visits is None or uses.get(number, 0) < edge.max_visits)
            and (not rejected or (edge.when is not None and tests_rejection(edge.when, current)))
        ]

    def leave(self, by: tuple[int, Edge] | None) -> None:
        """End the current level and enter the next: by that edge, or else in list order."""
        current = self._progress.current
        self._extend_trail()
        at = self._position[current]
        if by is None:
            if current in self._edges:
                raise CerebrumError("no_edge_matched", self._why_no_edge())
            self.enter(self._levels[at + 1].id if at + 1 < len(self._levels) else END)
            return
        number, edge = by
        self._progress.edge_uses[number] = self._progress.edge_uses.get(number, 0) + 1
        if edge.to == FAIL:
            because = f", because {edge.when}" if edge.when else ""
            raise CerebrumError("edge_to_fail", f"Level '{current}' led to 'fail'{because}.")
        self.enter(edge.to, afresh=edge.to != END and self._position[edge.to] <= at)

    def retry_target(self, failure: Failure) -> str:
        level = self.level
        if failure.own_level_only:
            return level.id
        if level.retry_from is not None or level.kind != "verify":
            return level.retry_from or level.id
        answers = [at for at in self._progress.trail if self._kind(at) not in NOT_ANSWERS]
        authors = [at for at in answers if self._kind(at) == "llm"]
        return (authors or answers or [level.id])[-1]

    def jump(self, target: str, feedback: str, *, is_retry: bool) -> None:
        """Retry or escalate. The levels wound back keep their counts, which ends the loop."""
        progress = self._progress
        self._extend_trail()
        undone = [progress.current] if is_retry else []
        if target in progress.trail:
            cut = progress.trail.index(target)
            undone, progress.trail = progress.trail[cut:], progress.trail[:cut]
        progress.redo += [level_id for level_id in undone if level_id not in progress.redo]
        self.enter(target, feedback)

    def _extend_trail(self) -> None:
        progress = self._progress
        if progress.current in progress.trail:
            progress.trail.remove(progress.current)
        progress.trail.append(progress.current)

    def _kind(self, level_id: str) -> str:
        return self._levels[self._position[level_id]].kind

    def _why_no_edge(self) -> str:
        current = self._progress.current
        still_open = {number for number, _ in self.open_edges(rejected=False)}
        tried = "; ".join(
            f"to '{edge.to}' "
            + (f"when {edge.when}" if number in still_open else "has used its max_visits")
            for number, edge in self._edges[current]
        )
        verdict = self._progress.records[current].verdict
        return f"Level '{current}' ended with verdict {verdict} and no edge was true: {tried}."
