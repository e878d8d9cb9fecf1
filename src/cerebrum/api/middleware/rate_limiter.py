"""An in-memory rate limit for each caller."""

import time
from collections import OrderedDict
from collections.abc import Callable

_BURST_S = 15
_MAX_CALLERS = 10_000


class RequestLimiter:
    """A leaky bucket for each caller, which allows a burst of a quarter of a minute's limit."""

    def __init__(self, per_minute: int, clock: Callable[[], float] = time.monotonic) -> None:
        self.per_minute = per_minute
        self._clock = clock
        self._empty_at: OrderedDict[str, float] = OrderedDict()

    def wait_s(self, caller: str) -> float:
        """Return how long the caller must wait. At 0 the request may proceed, and is counted."""
        now, interval_s = self._clock(), 60 / self.per_minute
        backlog_s = max(0.0, self._empty_at.pop(caller, now) - now)
        wait_s = max(0.0, backlog_s - max(0.0, _BURST_S - interval_s))
        self._empty_at[caller] = now + backlog_s + (0 if wait_s else interval_s)
        if len(self._empty_at) > _MAX_CALLERS:
            self._empty_at.popitem(last=False)
        return wait_s
