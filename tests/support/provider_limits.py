"""The usual ways in which providers limit requests. Each is called with the time, in seconds."""

import threading
import time
from collections import deque

from tests.support.provider import Answer

REFUSAL = Answer(status=429, error_body={"error": {"type": "rate_limit_error", "message": "Slow."}})


def fixed_window(most, seconds):
    """The first window starts with the first request."""
    first, window, used = None, 0, 0

    def admits(now):
        nonlocal first, window, used
        first = now if first is None else first
        if (current := (now - first) // seconds) != window:
            window, used = current, 0
        used += 1
        return used <= most

    return admits


def sliding_window(most, seconds):
    admitted = deque()

    def admits(now):
        while admitted and admitted[0] <= now - seconds:
            admitted.popleft()
        if has_room := len(admitted) < most:
            admitted.append(now)
        return has_room

    return admits


def token_bucket(most, seconds, burst=None):
    size = burst or most
    tokens, at = size, None

    def admits(now):
        nonlocal tokens, at
        tokens, at = min(size, tokens + (now - (now if at is None else at)) * most / seconds), now
        if has_room := tokens >= 1 - 1e-9:
            tokens -= 1
        return has_room

    return admits


def least_seconds(admits, count):
    """Return the earliest time at which the limit could admit the last request."""
    ticks = 0
    while count:
        if admits(ticks / 1000):
            count -= 1
        else:
            ticks += 1
    return ticks / 1000


class Limited:
    """An answer for `Provider.on`: "ok" within the limit, and else a 429 with no Retry-After."""

    def __init__(self, admits):
        self.admits = admits
        self.refusals = 0
        self._lock = threading.Lock()

    def __call__(self, _):
        with self._lock:
            admitted = self.admits(time.monotonic())
            self.refusals += not admitted
        return "ok" if admitted else REFUSAL
