"""Timing in interleaved rounds, and the lines that report it."""

import asyncio
import statistics
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

Work = Callable[[], Awaitable[float | None]]
"""Something to time. It may return its own measurement, in seconds."""

# A pause, so that one run's background work is not charged to the next.
_SETTLE_S = 0.15


@dataclass(frozen=True)
class Line:
    work: str
    detail: str
    ratio: float | None = None
    at_most: float | None = None
    at_least: float | None = None

    @property
    def missed(self) -> bool:
        if self.at_most is not None:
            return self.ratio > self.at_most
        return self.at_least is not None and self.ratio < self.at_least

    def __str__(self) -> str:
        target = ""
        for sign, bound in (("<=", self.at_most), (">=", self.at_least)):
            if bound is not None:
                target = f"{sign} {bound:<4g} {'MISSED' if self.missed else 'met'}"
        ratio = "" if self.ratio is None else f"{self.ratio:.3f}"
        return f"{self.work:<50} {ratio:>7}  {target:<14}  {self.detail}"


def compared(work: str, seconds: float, to_seconds: float, at_most: float | None = None) -> Line:
    return Line(work, f"{shown(seconds)} to {shown(to_seconds)}", seconds / to_seconds, at_most)


def shown(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.0f} ms"


async def timed(work: Work) -> float:
    began = time.perf_counter()
    took = await work() or time.perf_counter() - began
    await asyncio.sleep(_SETTLE_S)
    return took


async def medians(*works: Work, rounds: int, warm_up: int = 0) -> list[float]:
    """Return each one's median seconds. They alternate, because the machine's speed drifts."""
    times = [[await timed(work) for work in works] for _ in range(warm_up + rounds)]
    return [statistics.median(own) for own in zip(*times[warm_up:], strict=True)]


def many(work: Work, count: int, in_flight: int) -> Work:
    async def run() -> None:
        left = iter(range(count))

        async def lane() -> None:
            for _ in left:
                await work()

        await asyncio.gather(*(lane() for _ in range(in_flight)))

    return run
