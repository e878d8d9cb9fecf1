"""How long to pause during an outage, and how many of a job's waiting calls to let try."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from cerebrum import limits

Cause = Literal["down", "throttled", "quota"]
"""`quota` is the catalog's own limit. It is no outage, so `patience_s` does not bound its wait."""

_SHORTEST_S = 1.0
_LONGEST_S = 10.0
_IN_WORDS: dict[Cause, str] = {
    "down": "is unavailable",
    "throttled": "is limiting requests",
    "quota": "has used its quota for now",
}


@dataclass(frozen=True)
class Setback:
    """Why a model or a service is worth another try later."""

    name: str
    cause: Cause
    wait_s: float = 0.0
    """The least time until that try."""
    refused: bool = False
    """This very request was sent and turned away."""

    @property
    def sentence(self) -> str:
        return f"{self.name} {_IN_WORDS[self.cause]}"


def pause_s(lasted_s: float, *, down: bool) -> float:
    """The pause between tries, once nothing has got through for `lasted_s`.

    It doubles while a service is down. Under a throttle it grows slowly, as a late try wastes the
    start of a window. Past a quarter of an hour it keeps growing, to keep the history short.
    """
    growing = lasted_s + _SHORTEST_S if down else lasted_s / 15
    return max(_SHORTEST_S, min(growing, _LONGEST_S), lasted_s / 90)


class Rounds:
    """Lets the calls of one job that wait for the same thing try in rounds. Times are seconds.

    While it is down a round is one call, and an answer lets all go. Under a throttle each round is
    twice the last, or as large as the part of the last that got through.
    """

    def __init__(self, now: float) -> None:
        self.answered_at = 0.0
        """When it last answered, for any job."""
        self._created_at = self._began_at = now
        self._down = False
        self._is_back = False
        self._size = self._passed = self._setbacks = 1

    def set_back(self, *, down: bool) -> None:
        self._down, self._is_back = down, False
        self._setbacks += 1

    def answered(self, now: float) -> None:
        self.answered_at, self._is_back = now, self._down

    @property
    def has_room(self) -> bool:
        return self._is_back or (not self._setbacks and self._passed < self._size)

    @property
    def next_at(self) -> float:
        if not self._down and self._setbacks < self._passed:
            return self._began_at + _SHORTEST_S
        lasted_s = self._began_at - max(self._created_at, self.answered_at)
        return self._began_at + pause_s(lasted_s, down=self._down)

    def let_one_go(self, now: float) -> None:
        if not self.has_room:
            size = self._passed - self._setbacks if self._setbacks else 2 * self._passed
            self._size = 1 if self._down else max(1, min(size, limits.MAX_PARALLEL))
            self._began_at, self._passed, self._setbacks = now, 0, 0
        self._passed += 1
