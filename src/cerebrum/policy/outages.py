"""Backoff during an outage, and how many of a job's waiting calls may try at once."""

from dataclasses import dataclass
from typing import Literal

from cerebrum import limits

Cause = Literal["down", "throttled", "quota"]
"""`quota` is the catalog's own limit, not an outage, so `patience_s` does not bound its wait."""

_MIN_PAUSE_S = 1.0
_MAX_PAUSE_S = 10.0
_CAUSE_TEXT: dict[Cause, str] = {
    "down": "is unavailable",
    "throttled": "is limiting requests",
    "quota": "has used its quota for now",
}


@dataclass(frozen=True)
class PendingRetry:
    """A model or service that can be retried later, and why it failed."""

    name: str
    cause: Cause
    wait_s: float = 0.0
    """The minimum time until the retry."""
    refused: bool = False
    """Whether this request was sent and refused."""

    @property
    def description(self) -> str:
        return f"{self.name} {_CAUSE_TEXT[self.cause]}"


def is_down(description: str) -> bool:
    """Whether a `PendingRetry.description` tells of an outage, and not of a throttle."""
    return description.endswith(_CAUSE_TEXT["down"])


def pause_s(lasted_s: float, *, down: bool) -> float:
    """Return the pause between tries, once nothing has succeeded for `lasted_s`.

    It doubles while a service is down. Under a throttle it grows slowly, as a late try wastes the
    start of a window. Past a quarter of an hour it keeps growing, to keep the history short.
    """
    growing = lasted_s + _MIN_PAUSE_S if down else lasted_s / 15
    return max(_MIN_PAUSE_S, min(growing, _MAX_PAUSE_S), lasted_s / 90)


class RetryRounds:
    """Admits, in rounds, the calls of one job that wait for the same service. Times are seconds.

    While it is down a round is one call, and an answer admits all. Under a throttle each round is
    twice the last, or as large as the part of the last that succeeded.
    """

    def __init__(self, now: float) -> None:
        self.answered_at = 0.0
        """When the service last answered any job."""
        self._created_at = self._began_at = now
        self._down = False
        self._recovered = False
        self._size = self._admitted = self._failures = 1

    def record_failure(self, *, down: bool) -> None:
        self._down, self._recovered = down, False
        self._failures += 1

    def record_answer(self, now: float) -> None:
        self.answered_at, self._recovered = now, self._down

    @property
    def has_room(self) -> bool:
        return self._recovered or (not self._failures and self._admitted < self._size)

    @property
    def next_at(self) -> float:
        if not self._down and self._failures < self._admitted:
            return self._began_at + _MIN_PAUSE_S
        lasted_s = self._began_at - max(self._created_at, self.answered_at)
        return self._began_at + pause_s(lasted_s, down=self._down)

    def admit(self, now: float) -> None:
        if not self.has_room:
            size = self._admitted - self._failures if self._failures else 2 * self._admitted
            self._size = 1 if self._down else max(1, min(size, limits.MAX_PARALLEL))
            self._began_at, self._admitted, self._failures = now, 0, 0
        self._admitted += 1
