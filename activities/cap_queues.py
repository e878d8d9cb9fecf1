"""The queues in which a worker's model calls wait for room under their tenants' caps.

Only the first call of a queue asks Postgres. Each waiting call holds one of the worker's activity
slots, so the queues are bounded, and a call that finds no place waits in its workflow instead.
"""

import asyncio
import random
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field

from cerebrum import limits

_PLACES_PER_QUEUE = limits.MAX_PARALLEL
_PLACES_PER_WORKER = 2 * limits.MAX_PARALLEL
# Kept for calls that were turned away before, so that new ones cannot starve them.
_PLACES_FOR_RETURNING = limits.MAX_PARALLEL // 2
_GUARANTEED_PLACES = 2
_MIN_RETURN_S, _MAX_RETURN_S = 2.0, 60.0


@dataclass
class _CapQueue:
    front: asyncio.Lock = field(default_factory=asyncio.Lock)
    call_ended: asyncio.Event = field(default_factory=asyncio.Event)
    length: int = 0
    served: int = 0
    created_at: float = field(default_factory=time.monotonic)


class CapQueues:
    """Two queues for each tenant, so that calls to free models never wait behind paid ones."""

    def __init__(self) -> None:
        self._queues: dict[tuple[str, bool], _CapQueue] = {}

    def place(self, tenant: str, *, is_paid: bool) -> "QueuePlace":
        return QueuePlace(self._queues, (tenant, is_paid))

    def wake(self, tenant: str) -> None:
        """Tell the tenant's first calls that one of its calls has ended."""
        for is_paid in (False, True):
            if queue := self._queues.get((tenant, is_paid)):
                queue.call_ended.set()


class QueuePlace(ExitStack):
    """One call's place, which it leaves at the end of a `with` block."""

    def __init__(self, queues: dict[tuple[str, bool], _CapQueue], key: tuple[str, bool]) -> None:
        super().__init__()
        self._queues, self._key = queues, key
        self.is_first = False

    @property
    def has_queue(self) -> bool:
        return self._key in self._queues

    async def reach_front(self, *, is_returning: bool) -> bool:
        """Join the queue and wait to be its first. Return False at once if it is full."""
        if self.is_first:
            return True
        queue = self._queues.setdefault(self._key, _CapQueue())
        extra = _PLACES_FOR_RETURNING * is_returning
        if queue.length >= _GUARANTEED_PLACES and (
            queue.length >= _PLACES_PER_QUEUE + extra
            or sum(each.length for each in self._queues.values()) >= _PLACES_PER_WORKER + extra
        ):
            return False
        queue.length += 1
        self.callback(self._leave, queue)
        self.is_first = await queue.front.acquire()
        queue.call_ended.clear()
        return True

    async def pause(self, seconds: float) -> None:
        """Sleep, but only until one of the tenant's calls ends on this worker."""
        call_ended = self._queues[self._key].call_ended
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await call_ended.wait()
        call_ended.clear()

    def return_after_s(self) -> float:
        """Return when a rejected call should try again: before the queue is likely to be empty."""
        queue = self._queues[self._key]
        age_s = time.monotonic() - queue.created_at
        empty_in_s = age_s * min(1, queue.length / (queue.served + 1))
        return min(max(empty_in_s, _MIN_RETURN_S), _MAX_RETURN_S) * random.uniform(0.5, 1)

    def _leave(self, queue: _CapQueue) -> None:
        if self.is_first:
            queue.served += 1
            queue.front.release()
        queue.length -= 1
        if not queue.length:
            del self._queues[self._key]
