"""Waiting for a provider or a service that is down or throttling.

A job's calls that wait for the same service form a queue, and only the first holds a timer. So the
history grows with the length of an outage, but not with the number of calls.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from temporalio import workflow

from cerebrum import limits
from cerebrum.payloads.activities.effects import Outage
from cerebrum.policy.outages import Cause, PendingRetry, RetryRounds, pause_s
from cerebrum.workflows.context import Job

# A request refused this often while others succeed is itself the problem, for example by its size.
# The others' answers then no longer restart its `patience_s`.
_MAX_REFUSALS = 10
_JITTER = 0.25
_TICK_S = 0.002  # A timer is rounded to milliseconds.


@dataclass
class _WaitGroup:
    rounds: RetryRounds
    members: int = 0
    waiters: list[OutageWaiter] = field(default_factory=list)


_groups: WeakKeyDictionary[Job, dict[tuple[str, ...], _WaitGroup]] = WeakKeyDictionary()


class OutageWaiter(ExitStack):
    """One call's waiting, as a `with` block around all its tries. Inactive until one fails."""

    def __init__(
        self, job: Job, summary: str, patience_s: float, down_patience_s: float | None = None
    ) -> None:
        """`down_patience_s` shortens the wait while everything is down, and none is throttling."""
        super().__init__()
        self._down_patience_s = patience_s if down_patience_s is None else down_patience_s
        self._job, self._summary, self._patience_s = job, summary, patience_s
        self._pending: Sequence[PendingRetry] = ()
        self._shown: list[str] = []
        self._key: tuple[str, ...] = ()
        self._group: _WaitGroup | None = None
        self._since = math.inf
        self._refusals, self._refused_at = 0, 0.0
        self.callback(self._leave)
        self.callback(self._show, ())

    def record_failure(self, pending: Sequence[PendingRetry]) -> None:
        """Record that a try failed, and what the call now waits for."""
        now, self._pending = workflow.time(), pending
        rounds = self._join(tuple(sorted(retry.name for retry in pending))).rounds
        rounds.record_failure(down=self._is_down)
        only_quota = all(retry.cause == "quota" for retry in pending)
        self._since = math.inf if only_quota else min(self._patience_start, now)
        if any(retry.refused for retry in pending):
            self._refusals += rounds.answered_at > self._refused_at
            self._refused_at = now

    def record_outage(self, outage: Outage) -> None:
        """Record that a tool's or a forge's service refused a try."""
        cause: Cause = "throttled" if outage.throttled else "down"
        wait_s = outage.retry_after_s or 0
        self.record_failure([PendingRetry(outage.service, cause, wait_s, refused=True)])

    def record_answer(self, name: str) -> None:
        """Record an answer from that model or service, for all the job's calls that wait for it."""
        for key, group in _groups.get(self._job, {}).items():
            if name in key:
                group.rounds.record_answer(workflow.time())

    def record_other_answer(self, seconds_ago: float) -> None:
        """Record that the service this call waits for has answered another job."""
        assert self._group is not None
        rounds = self._group.rounds
        rounds.answered_at = max(rounds.answered_at, workflow.time() - seconds_ago)

    @property
    def patience_s(self) -> float:
        return min(self._patience_s, self._down_patience_s) if self._is_down else self._patience_s

    @property
    def is_expired(self) -> bool:
        return self._left_s < _TICK_S

    async def pause(self) -> float:
        """Wait until the next try is due or `patience_s` ends, and return the seconds waited."""
        assert self._group is not None
        self._show([retry.description for retry in self._pending])
        began, jitter = workflow.time(), workflow.random().random()
        required_s = min(retry.wait_s for retry in self._pending)
        backoff_s = pause_s(began - min(self._patience_start, began), down=self._is_down)
        seconds = max(backoff_s, required_s) + jitter * _JITTER * backoff_s
        seconds = max(_TICK_S, min(seconds, self._left_s, limits.MAX_SECONDS))
        await workflow.sleep(seconds, summary=self._summary)
        if self._group.members > 1:
            await self._wait_for_turn(self._group)
        return max(seconds, workflow.time() - began)

    async def _wait_for_turn(self, group: _WaitGroup) -> None:
        rounds = group.rounds
        group.waiters.append(self)
        try:
            await workflow.wait_condition(lambda: group.waiters[0] is self or self.is_expired)
            while not (rounds.has_room or self.is_expired):
                if (seconds := rounds.next_at - workflow.time()) < _TICK_S:
                    break
                timeout = min(seconds * (1 + _JITTER * workflow.random().random()), self._left_s)
                with suppress(TimeoutError):
                    await workflow.wait_condition(
                        lambda: rounds.has_room, timeout=timeout, timeout_summary=self._summary
                    )
            rounds.admit(workflow.time())
        finally:
            group.waiters.remove(self)

    @property
    def _is_down(self) -> bool:
        return all(retry.cause == "down" for retry in self._pending)

    @property
    def _patience_start(self) -> float:
        """When `patience_s` starts. Time behind a throttle that answers others does not count."""
        if self._group is None or self._is_down or self._refusals > _MAX_REFUSALS:
            return self._since
        return max(self._since, self._group.rounds.answered_at)

    @property
    def _left_s(self) -> float:
        return self._patience_start + self.patience_s - workflow.time()

    def _join(self, key: tuple[str, ...]) -> _WaitGroup:
        if self._group is None or key != self._key:
            self._leave()
            groups = _groups.setdefault(self._job, {})
            self._key = key
            self._group = groups.setdefault(key, _WaitGroup(RetryRounds(workflow.time())))
            self._group.members += 1
        return self._group

    def _leave(self) -> None:
        if group := self._group:
            group.members -= 1
            if not group.members:
                del _groups[self._job][self._key]

    def _show(self, descriptions: Sequence[str]) -> None:
        """List these outages on the job. Waiting for them counts against its duration."""
        for text in descriptions:
            if text not in self._shown:
                self._shown.append(text)
                self._job.timer.busy += 1
                self._job.change_outages(added=[text])
        for text in [shown for shown in self._shown if shown not in descriptions]:
            self._shown.remove(text)
            self._job.timer.busy -= 1
            self._job.change_outages(removed=[text])
