"""Waiting out a provider or a service that is down or throttling.

Calls of one job that wait for the same thing queue, and only the first holds a timer. So the
history grows with the length of an outage, and not with that times the number of calls.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from temporalio import workflow

from cerebrum import limits
from cerebrum.policy.outages import Rounds, Setback, pause_s
from cerebrum.workflows.context import Job

# A request that is refused this often while others are answered is itself at fault, by its size
# for example. Their answers then no longer renew its patience.
_MOST_REFUSALS = 10
_JITTER = 0.25
_TICK_S = 0.002  # A timer is rounded to milliseconds.


@dataclass
class _Line:
    rounds: Rounds
    members: int = 0
    queue: list[Wait] = field(default_factory=list)


_lines: WeakKeyDictionary[Job, dict[tuple[str, ...], _Line]] = WeakKeyDictionary()


class Wait(ExitStack):
    """One call's wait, as a `with` block round all its tries. It does nothing until `note`."""

    def __init__(self, job: Job, summary: str, patience_s: float) -> None:
        super().__init__()
        self._job, self._summary, self._patience_s = job, summary, patience_s
        self._setbacks: Sequence[Setback] = ()
        self._shown: dict[str, ExitStack] = {}
        self._key: tuple[str, ...] = ()
        self._line: _Line | None = None
        self._since = math.inf
        self._refusals, self._refused_at = 0, 0.0
        self.callback(self._leave)
        self.callback(self._show, ())

    def note(self, setbacks: Sequence[Setback]) -> None:
        """Record that a try has failed, and what is now waited for."""
        now, self._setbacks = workflow.time(), setbacks
        rounds = self._join(tuple(sorted(setback.name for setback in setbacks))).rounds
        rounds.set_back(down=self._is_down)
        only_quota = all(setback.cause == "quota" for setback in setbacks)
        self._since = math.inf if only_quota else min(self._counted_from, now)
        if any(setback.refused for setback in setbacks):
            self._refusals += rounds.answered_at > self._refused_at
            self._refused_at = now

    def answered(self, name: str) -> None:
        """Record an answer from that model or service, for all the job's calls that wait for it."""
        for key, line in _lines.get(self._job, {}).items():
            if name in key:
                line.rounds.answered(workflow.time())

    def answered_another(self, seconds_ago: float) -> None:
        """Record that what this call waits for has answered some other job."""
        assert self._line is not None
        rounds = self._line.rounds
        rounds.answered_at = max(rounds.answered_at, workflow.time() - seconds_ago)

    @property
    def is_over(self) -> bool:
        return self._left_s < _TICK_S

    async def pause(self) -> float:
        """Wait until the next try is due or patience ends, and return the seconds that took."""
        assert self._line is not None
        self._show([setback.sentence for setback in self._setbacks])
        began, chance = workflow.time(), workflow.random().random()
        told_s = min(setback.wait_s for setback in self._setbacks)
        own_s = pause_s(began - min(self._counted_from, began), down=self._is_down)
        seconds = max(own_s, told_s) + chance * _JITTER * own_s
        seconds = max(_TICK_S, min(seconds, self._left_s, limits.MAX_SECONDS))
        await workflow.sleep(seconds, summary=self._summary)
        if self._line.members > 1:
            await self._queue(self._line)
        return max(seconds, workflow.time() - began)

    async def _queue(self, line: _Line) -> None:
        rounds = line.rounds
        line.queue.append(self)
        try:
            await workflow.wait_condition(lambda: line.queue[0] is self or self.is_over)
            while not (rounds.has_room or self.is_over):
                if (seconds := rounds.next_at - workflow.time()) < _TICK_S:
                    break
                with suppress(TimeoutError):
                    await workflow.wait_condition(
                        lambda: rounds.has_room,
                        timeout=min(
                            seconds * (1 + _JITTER * workflow.random().random()), self._left_s
                        ),
                        timeout_summary=self._summary,
                    )
            rounds.let_one_go(workflow.time())
        finally:
            line.queue.remove(self)

    @property
    def _is_down(self) -> bool:
        return all(setback.cause == "down" for setback in self._setbacks)

    @property
    def _counted_from(self) -> float:
        """Time behind a throttle that is answering other calls does not count."""
        if self._line is None or self._is_down or self._refusals > _MOST_REFUSALS:
            return self._since
        return max(self._since, self._line.rounds.answered_at)

    @property
    def _left_s(self) -> float:
        return self._counted_from + self._patience_s - workflow.time()

    def _join(self, key: tuple[str, ...]) -> _Line:
        if self._line is None or key != self._key:
            self._leave()
            lines = _lines.setdefault(self._job, {})
            self._key, self._line = key, lines.setdefault(key, _Line(Rounds(workflow.time())))
            self._line.members += 1
        return self._line

    def _leave(self) -> None:
        if line := self._line:
            line.members -= 1
            if not line.members:
                del _lines[self._job][self._key]

    def _show(self, sentences: Sequence[str]) -> None:
        for sentence in sentences:
            if sentence not in self._shown:
                self._shown[sentence] = ExitStack()
                self._shown[sentence].enter_context(self._job.waiting_out(sentence))
        for sentence in [shown for shown in self._shown if shown not in sentences]:
            self._shown.pop(sentence).close()
