"""Answers one replay's requests from its cassette. A request that differs gets no answer."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, Literal, NoReturn

from cerebrum.errors import ErrorCode
from cerebrum.evals.changes import LiveChange
from cerebrum.evals.fixture import (
    FORMAT,
    Cassette,
    Fixture,
    RecordedCall,
    RecordedDecision,
    RecordedRequest,
    RecordedTool,
    RecordedWait,
)
from cerebrum.evals.recorder import COMMAND, record_request
from cerebrum.evals.replay.matcher import RequestMatcher
from cerebrum.payloads.job import Gate
from cerebrum.payloads.messages import ModelRequest, ToolSpec
from cerebrum.plugins.folders import plugin_folders, take_snapshot
from cerebrum.policy.fallback import TRANSIENT_ERRORS
from cerebrum.spec.bundle import Bundle
from cerebrum.util.values import as_text

PlayMode = Literal["replay", "carry_over", "live"]

# How long a step with no answer waits to be cancelled, as it was in the recorded job.
_SIBLING_S = 3.0
_UNANSWERED_S = 30.0
_POLL_S = 0.1
_MAX_DEFERRALS = 8
_MAX_YIELDS = 30
_PLAYED = ("calls", "tools", "decisions", "waits", "tool_specs")


class Player:
    def __init__(self, fixture: Fixture, bundle: Bundle, mode: PlayMode) -> None:
        self.mode, self.is_live, self.bundle = mode, mode == "live", bundle
        self.plan_format = FORMAT if self.is_live else fixture.format
        self.cassette, self._expected = fixture.cassette, fixture.expected
        self.project, self.session = fixture.input.project, fixture.input.session
        self.played = self.cassette.model_copy(update={name: {} for name in _PLAYED})
        """The entries that this replay has used, each with the request as it is now."""
        self.problems: list[str] = []
        self.changes: list[LiveChange] = []
        """The writes of a live run that were answered as an earlier, different one was."""
        self.stalled = 0
        self.stopped_as_recorded = False
        self._closed = False
        replies = [
            [sent.reply, [call.arguments for call in sent.tool_calls]]
            for sends in self.cassette.calls.values()
            for sent in sends
        ]
        scenarios = bundle.model_dump(mode="json", include={"scenarios"})
        self.matcher = RequestMatcher(
            [scenarios, fixture.input.model_dump(), replies, _plugin_texts(bundle)],
            checks_dates=fixture.format >= 2,
        )
        if fixture.format >= 2:
            self.matcher.add_written(_received(self.cassette))
        self._deferrals: Counter[tuple[str, str]] = Counter()

    def must_wait(self, path: str, level_id: str, model: str) -> bool:
        """Whether the recorded job found this model busy here, or a sibling got the budget."""
        if (sent := self._next(path)) is None:
            self._deferrals[path, model] += 1
            ran_out = self._expected.status == "budget_exceeded" and not self.cassette.stopped
            may_yield = _is_parallel(path) and self._deferrals[path, model] <= _MAX_YIELDS
            return ran_out and may_yield and bool(self.unused())
        if sent.request.model == model:
            return False
        self._deferrals[path, model] += 1
        listed = model in self.cassette.passed_over.get(level_id, ())
        return listed and self._deferrals[path, model] <= _MAX_DEFERRALS

    async def gave_up(self, path: str, level_id: str, model: str) -> bool:
        """Whether the recorded job waited for this model here until `patience_s` ran out."""
        if self.plan_format == 1 or self._next(path):
            return False
        sends = self.cassette.calls.get(path, [])
        if sends and not sends[-1].failure:
            return False
        if own := [sent.failure for sent in sends if sent.request.model == model]:
            was_waiting = own[-1] is not None and own[-1].fault in TRANSIENT_ERRORS
        else:
            was_busy = model in self.cassette.passed_over.get(level_id, ())
            was_waiting = was_busy and (self._had_failure or self._restarted_after(path))
        return was_waiting and not await self._stopped_while_waiting(path)

    def _restarted_after(self, path: str) -> bool:
        """Whether a tool loop has a turn after this one, which had no answer."""
        first, _, turn = path.rpartition("#")
        return turn.isdigit() and f"{first}#{int(turn) + 1}" in self.cassette.calls

    def counted_tokens(self, path: str, model: str) -> int | None:
        """Return the count of the input that the recorded job got before its next call here."""
        sent = self._next(path)
        return sent.request.counted_tokens if sent and sent.request.model == model else None

    async def waited_after(self, path: str) -> bool:
        """Whether the recorded job waited for the service after this failed try of a tool."""
        first, _, number = path.partition("+")
        if f"{first}+{int(number or 1) + 1}" in self.cassette.tools:
            return True
        return bool(number) and await self._stopped_while_waiting(path)

    async def _stopped_while_waiting(self, path: str) -> bool:
        """Whether a wait with no later try was ended from outside, by a sibling for example."""
        if self.cassette.stopped and not _is_parallel(path):
            return not self.unused()
        if not (_is_parallel(path) and self._expected.error):
            return False
        # Let the siblings run first. If one of them ends the job, this activity is cancelled.
        for _ in range(int(_SIBLING_S / _POLL_S)):
            await asyncio.sleep(_POLL_S)
            if self.cassette.stopped and not self.unused():
                return True
        return False

    async def reply(
        self, path: str, model: str, request: ModelRequest, *, budget_capped: bool
    ) -> RecordedCall:
        """Return the recorded call. An output cap that the budget has set may differ."""
        what, sent = f"the model call {path}", self._next(path)
        if sent is None:
            await self._missing(what, path)
        now, specs = record_request(model, request), {tool.name: tool for tool in request.tools}
        if budget_capped and (sent.usage.output if sent.usage else 0) <= now.max_output_tokens:
            now.max_output_tokens = sent.request.max_output_tokens
        if now.history_turns and sent.request.history_turns and _is_parallel(path):
            # History is cut to the call's share of the budget, which depends on timing.
            now.history_turns = sent.request.history_turns
        before = _comparable(sent.request, self.cassette.tool_specs)
        if await self._changed(what, before, _comparable(now, specs)):
            sent = sent.model_copy(update={"request": now, "carried_over": True})
        self.played.calls.setdefault(path, []).append(sent)
        for key in [key for key in self._deferrals if key[0] == path]:
            del self._deferrals[key]
        self.played.tool_specs |= specs
        if not sent.answered:
            await self._wait_then_give_up(what, _UNANSWERED_S)
        return sent

    async def result(self, path: str, name: str, arguments: Any) -> RecordedTool:
        what, used = f"the call of {name} at {path}", self.cassette.tools.get(path)
        if used is None:
            await self._missing(what, path)
        now = {"name": name, "arguments": arguments}
        if await self._changed(what, {"name": used.name, "arguments": used.arguments}, now):
            used = used.model_copy(update={**now, "carried_over": True})
        self.played.tools[path] = used
        if not used.answered:
            await self._wait_then_give_up(what, _UNANSWERED_S)
        return used

    def find_tool_call(self, path: str, name: str, arguments: Any) -> RecordedTool | None:
        """Find a recorded call by name and arguments, since a live run's paths may differ."""
        return self._nearest(path, name, lambda recorded: recorded == arguments)

    def find_write(self, path: str, name: str, arguments: Any) -> RecordedTool | None:
        """Find a write with the same method and path. A live model words its body anew."""
        known = self._nearest(path, name, lambda recorded: _route(recorded) == _route(arguments))
        if known is None:
            return None
        keys = [
            k for k in known.arguments | arguments if known.arguments.get(k) != arguments.get(k)
        ]
        was, now = (
            as_text({k: each.get(k) for k in keys}) for each in (known.arguments, arguments)
        )
        self.changes.append(LiveChange.of_request(path, was, now))
        return known.model_copy(update={"arguments": arguments})

    def _nearest(self, path: str, name: str, fits: Callable[[Any], bool]) -> RecordedTool | None:
        """Prefer this step's own call, as a loop may get other answers to the same request."""
        alike = {
            (at.partition("+")[0] != path, used.error is not None, number): used
            for number, (at, used) in enumerate(self.cassette.tools.items())
            if used.answered and used.name == name and fits(used.arguments)
        }
        return alike[min(alike)] if alike else None

    def wait(
        self, step: str, request: dict[str, Any], *, can_time_out: bool
    ) -> RecordedWait | None:
        """Return how the wait ends, or None if it is for an event that was not recorded."""
        what, ended = f"the wait {step}", self._next_wait(step)
        if ended is None and self.is_live and "event" in request:
            waits = (wait for each in self.cassette.waits.values() for wait in each)
            ended = next((wait for wait in waits if wait.request == request), None)
        if ended is None:
            if self._may_be_stopped(step):
                return RecordedWait(request=request, answered=False)
            if "event" in request or self.mode == "replay":
                self.report(f"{what} has no recorded answer ({ErrorCode.NOT_RECORDED}).")
                return None
            ended = RecordedWait(request=request)
        if request != ended.request and not self.is_live:
            if self.mode == "replay" or request.keys() != ended.request.keys():
                difference = self.matcher.difference(ended.request, request, exact=True)
                self.report(_mismatch(what, difference))
            ended = ended.model_copy(update={"request": request, "carried_over": True})
        if ended.timed_out and not can_time_out:
            self.report(f"{what} timed out, and has no timeout_s now.")
        self.played.waits.setdefault(step, []).append(ended)
        return ended

    async def watch_open_wait(self, step: str, is_open: Callable[[], Awaitable[object]]) -> None:
        """Give up on a wait that never ended, unless the replay stops it as the job did."""
        await self._pause(_UNANSWERED_S)
        if await is_open():
            self.report(f"the wait {step} has no recorded answer ({ErrorCode.NOT_RECORDED}).")

    async def decision(self, gate: Gate) -> RecordedDecision:
        gate_id = gate.gate_id
        what, decided = f"the gate {gate_id}", self.cassette.decisions.get(gate_id)
        if decided is None:
            await self._missing(what, gate_id)
        before, now = (
            {"question": decided.question, "proposed": decided.proposed},
            {"question": gate.prompt, "proposed": gate.values},
        )
        if not self.is_live and await self._changed(what, before, now):
            decided = decided.model_copy(update={**now, "carried_over": True})
        self.played.decisions[gate_id] = decided
        if decided.decision == "withdrawn":
            await self._wait_then_give_up(what, _UNANSWERED_S)
        return decided

    def unused(self, cut_short: tuple[str, ...] = ()) -> list[str]:
        """Return the paths of the recorded answers that were never requested."""
        recorded, played = self.cassette, self.played
        paths = [path for path in recorded.calls if (sent := self._next(path)) and sent.answered]
        paths += [
            p for p, used in recorded.tools.items() if used.answered and p not in played.tools
        ]
        paths += [
            gate_id
            for gate_id, decided in recorded.decisions.items()
            if decided.decision != "withdrawn" and gate_id not in played.decisions
        ]
        paths += [s for s in recorded.waits if (wait := self._next_wait(s)) and wait.answered]
        return [path for path in paths if not path.startswith(cut_short)]

    @property
    def reached_stop(self) -> bool:
        """Whether the replay has reached the point where the recorded job was stopped."""
        if not (self.cassette.stopped and self.stalled) or self.unused():
            return False
        return _has_unanswered(self.played) or not _has_unanswered(self.cassette)

    def ran_past_stop(self, path: list[str]) -> bool:
        """Whether the recorded job was stopped in work that a replay finishes, like a verifier."""
        stopped_inside = self.cassette.stopped and not _has_unanswered(self.cassette)
        return stopped_inside and len(path) > len(self._expected.path) and not self.unused()

    def close(self) -> None:
        """Ignore later mismatches, as the job has ended or is being cancelled."""
        self.stopped_as_recorded, self._closed = self.reached_stop, True

    def updated_cassette(self) -> Cassette:
        """Return what was played, in the recorded order so that a diff shows only real changes."""
        ordered = {}
        for name in _PLAYED:
            recorded, played = getattr(self.cassette, name), getattr(self.played, name)
            ordered[name] = {key: played[key] for key in (*recorded, *played) if key in played}
        return self.played.model_copy(update=ordered)

    @property
    def _had_failure(self) -> bool:
        return bool(self._expected.error) or "FAIL" in self._expected.verdicts.values()

    def _next(self, path: str) -> RecordedCall | None:
        left = self.cassette.calls.get(path, [])[len(self.played.calls.get(path, ())) :]
        return left[0] if left else None

    def _next_wait(self, step: str) -> RecordedWait | None:
        left = self.cassette.waits.get(step, [])[len(self.played.waits.get(step, ())) :]
        return left[0] if left else None

    async def _changed(self, what: str, recorded: dict[str, Any], now: dict[str, Any]) -> bool:
        difference = self.matcher.difference(recorded, now)
        if difference and self.mode != "carry_over":
            await self.give_up(_mismatch(what, difference))
        return difference is not None

    def _may_be_stopped(self, path: str) -> bool:
        """Whether the recorded job may have been stopped before it reached this step."""
        by_sibling = self._had_failure and _is_parallel(path) and bool(self.unused())
        return self.cassette.stopped or by_sibling

    async def _missing(self, what: str, path: str) -> NoReturn:
        patient = self._may_be_stopped(path)
        await self._wait_then_give_up(
            what, _UNANSWERED_S if patient else _SIBLING_S * _is_parallel(path)
        )

    async def _wait_then_give_up(self, what: str, seconds: float) -> NoReturn:
        await self._pause(seconds)
        await self.give_up(f"{what} has no recorded answer.")

    async def _pause(self, seconds: float) -> None:
        self.stalled += 1
        try:
            await asyncio.sleep(seconds)
        finally:
            self.stalled -= 1

    def report(self, problem: str) -> None:
        """Record a problem, which makes the runner cancel the job."""
        if not self._closed:
            self.problems.append(problem)

    async def give_up(self, problem: str) -> NoReturn:
        """Record the problem and wait to be cancelled. An error would be retried, hiding it."""
        self.report(problem)
        while True:
            await asyncio.sleep(3600)


def _mismatch(what: str, difference: str | None) -> str:
    return f"{what} no longer matches its recording:\n{difference}"


def _route(arguments: Any) -> tuple[Any, Any] | None:
    return (arguments.get("method"), arguments.get("path")) if isinstance(arguments, dict) else None


def _received(cassette: Cassette) -> list[Any]:
    """Return what services, people and events gave the job. It is the same in every replay."""
    return [
        [used.output for used in cassette.tools.values() if used.name != COMMAND],
        [decided.values for decided in cassette.decisions.values()],
        [wait.data for waits in cassette.waits.values() for wait in waits],
        [file.name for file in cassette.files],
    ]


def _is_parallel(path: str) -> bool:
    return any(mark in path for mark in "/:[")


def _has_unanswered(cassette: Cassette) -> bool:
    """Whether it holds a call, a gate or a wait that was never answered."""
    return (
        any(not sent.answered for sends in cassette.calls.values() for sent in sends)
        or any(not used.answered for used in cassette.tools.values())
        or any(decided.decision == "withdrawn" for decided in cassette.decisions.values())
        or any(not wait.answered for waits in cassette.waits.values() for wait in waits)
    )


def _plugin_texts(bundle: Bundle) -> list[str]:
    """Return the plugins' source, which holds the text of their prompt builders."""
    places = [place for folder in bundle.folders for place in plugin_folders(Path(folder))]
    contents = [
        text for place in places for text in take_snapshot(place.path, None).contents.values()
    ]
    return [text.decode(errors="replace") for text in contents if text]


def _comparable(request: RecordedRequest, specs: dict[str, ToolSpec]) -> dict[str, Any]:
    fields = {name: value for name, value in request if name != "counted_tokens"}
    fields["history_turns"] = request.history_turns or None
    results = {f"result {number}": text for number, text in enumerate(fields.pop("results"), 1)}
    tools = {f"tool {name}": specs[name].model_dump() for name in request.tools if name in specs}
    return fields | results | tools
