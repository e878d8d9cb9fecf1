"""Answers one replay's requests from its cassette. A request that differs gets no answer."""

import asyncio
from collections import Counter
from pathlib import Path
from typing import Any, Literal, NoReturn

from cerebrum.evals.fixture import (
    FORMAT,
    Cassette,
    Fixture,
    RecordedCall,
    RecordedDecision,
    RecordedRequest,
    RecordedTool,
)
from cerebrum.evals.recorder import record_request
from cerebrum.evals.replay.matcher import RequestMatcher
from cerebrum.payloads.messages import ModelRequest, ToolSpec
from cerebrum.plugins.folders import plugin_folders, take_snapshot
from cerebrum.policy.fallback import TRANSIENT_ERRORS
from cerebrum.spec.bundle import Bundle

PlayMode = Literal["replay", "carry_over", "live"]

# How long a step with no answer waits to be cancelled, as it was in the recorded job.
_SIBLING_S = 3.0
_UNANSWERED_S = 30.0
_POLL_S = 0.1
_MAX_DEFERRALS = 8
_MAX_YIELDS = 30


class Player:
    def __init__(self, fixture: Fixture, bundle: Bundle, mode: PlayMode) -> None:
        self.mode, self.is_live = mode, mode == "live"
        self.plan_format = FORMAT if self.is_live else fixture.format
        self.cassette, self._expected = fixture.cassette, fixture.expected
        self.project = fixture.input.project
        self.played = self.cassette.model_copy(
            update={"calls": {}, "tools": {}, "decisions": {}, "tool_specs": {}}
        )
        """The entries that this replay has used, each with the request as it is now."""
        self.problems: list[str] = []
        self.stalled = 0
        self.stopped_as_recorded = False
        self._closed = False
        replies = [
            [sent.reply, [call.arguments for call in sent.tool_calls]]
            for sends in self.cassette.calls.values()
            for sent in sends
        ]
        scenarios = bundle.model_dump(mode="json", include={"scenarios"})
        self._matcher = RequestMatcher(
            [scenarios, fixture.input.model_dump(), replies, _plugin_texts(bundle)]
        )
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
        before = _comparable(sent.request, self.cassette.tool_specs)
        if await self._changed(what, before, _comparable(now, specs)):
            sent = sent.model_copy(update={"request": now, "carried_over": True})
        self.played.calls.setdefault(path, []).append(sent)
        for key in [key for key in self._deferrals if key[0] == path]:
            del self._deferrals[key]
        self.played.tool_specs |= specs
        if not sent.answered:
            await self._stall(what, _UNANSWERED_S)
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
            await self._stall(what, _UNANSWERED_S)
        return used

    def find_tool_call(self, name: str, arguments: Any) -> RecordedTool | None:
        """Find a recorded call by name and arguments, since a live run's paths may differ."""
        alike = [
            used
            for used in self.cassette.tools.values()
            if used.answered and (used.name, used.arguments) == (name, arguments)
        ]
        return min(alike, key=lambda used: used.error is not None, default=None)

    async def decision(self, gate_id: str, question: str) -> RecordedDecision:
        what, decided = f"the gate {gate_id}", self.cassette.decisions.get(gate_id)
        if decided is None:
            await self._missing(what, gate_id)
        before, now = {"question": decided.question}, {"question": question}
        if not self.is_live and await self._changed(what, before, now):
            decided = decided.model_copy(update={**now, "carried_over": True})
        self.played.decisions[gate_id] = decided
        if decided.decision == "withdrawn":
            await self._stall(what, _UNANSWERED_S)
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
        for name in ("calls", "tools", "decisions", "tool_specs"):
            recorded, played = getattr(self.cassette, name), getattr(self.played, name)
            ordered[name] = {key: played[key] for key in (*recorded, *played) if key in played}
        return self.played.model_copy(update=ordered)

    @property
    def _had_failure(self) -> bool:
        return bool(self._expected.error) or "FAIL" in self._expected.verdicts.values()

    def _next(self, path: str) -> RecordedCall | None:
        left = self.cassette.calls.get(path, [])[len(self.played.calls.get(path, ())) :]
        return left[0] if left else None

    async def _changed(self, what: str, recorded: dict[str, Any], now: dict[str, Any]) -> bool:
        difference = self._matcher.difference(recorded, now)
        if difference and self.mode != "carry_over":
            await self.give_up(f"{what} no longer matches its recording:\n{difference}")
        return difference is not None

    async def _missing(self, what: str, path: str) -> NoReturn:
        had_failure = self._had_failure
        patient = self.cassette.stopped or (had_failure and _is_parallel(path) and self.unused())
        await self._stall(what, _UNANSWERED_S if patient else _SIBLING_S * _is_parallel(path))

    async def _stall(self, what: str, seconds: float) -> NoReturn:
        self.stalled += 1
        try:
            await asyncio.sleep(seconds)
        finally:
            self.stalled -= 1
        await self.give_up(f"{what} has no recorded answer.")

    async def give_up(self, problem: str) -> NoReturn:
        """Record the problem and wait to be cancelled. An error would be retried, hiding it."""
        if not self._closed:
            self.problems.append(problem)
        while True:
            await asyncio.sleep(3600)


def _is_parallel(path: str) -> bool:
    return any(mark in path for mark in "/:[")


def _has_unanswered(cassette: Cassette) -> bool:
    """Whether it holds a call or a gate that was never answered."""
    return (
        any(not sent.answered for sends in cassette.calls.values() for sent in sends)
        or any(not used.answered for used in cassette.tools.values())
        or any(decided.decision == "withdrawn" for decided in cassette.decisions.values())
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
    results = {f"result {number}": text for number, text in enumerate(fields.pop("results"), 1)}
    tools = {f"tool {name}": specs[name].model_dump() for name in request.tools if name in specs}
    return fields | results | tools
