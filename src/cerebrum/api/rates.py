"""How often each caller may call."""

from __future__ import annotations

import time
from collections import OrderedDict
from collections.abc import Callable

_BURST_S = 15
_CALLERS = 10_000


class Rates:
    """A caller may spend a quarter of a minute's allowance at once."""

    def __init__(self, per_minute: int, clock: Callable[[], float] = time.monotonic) -> None:
        self.per_minute = per_minute
        self._clock = clock
        self._paid_until: OrderedDict[str, float] = OrderedDict()

    def wait_s(self, caller: str) -> float:
        """0 if the call may go ahead, in which case it is counted."""
        now, cost_s = self._clock(), 60 / self.per_minute
        owed_s = max(0.0, self._paid_until.pop(caller, now) - now)
        wait_s = max(0.0, owed_s - max(0.0, _BURST_S - cost_s))
        self._paid_until[caller] = now + owed_s + (0 if wait_s else cost_s)
        if len(self._paid_until) > _CALLERS:
            self._paid_until.popitem(last=False)
        return wait_s
