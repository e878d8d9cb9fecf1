"""Sends heartbeats on a timer, so that a silent provider does not look like a dead worker."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from temporalio import activity

_EVERY_S = 0.5
# Each heartbeat is a write in Temporal, so a busy worker spaces them out.
_PER_SECOND = 50
_SHARE_OF_TIMEOUT = 0.6
_running: set[object] = set()
_progress: ContextVar[list[str]] = ContextVar("progress")


@contextmanager
def heartbeating() -> Iterator[None]:
    loop = asyncio.get_running_loop()
    details: list[str] = []
    _progress.set(details)
    timer: asyncio.TimerHandle
    timeout = activity.info().heartbeat_timeout
    longest_s = timeout.total_seconds() * _SHARE_OF_TIMEOUT if timeout else _EVERY_S

    def pause_s() -> float:
        return min(longest_s, max(_EVERY_S, len(_running) / _PER_SECOND))

    def beat() -> None:
        nonlocal timer
        activity.heartbeat(*details)
        timer = loop.call_later(pause_s(), beat)

    _running.add(beat)
    timer = loop.call_later(pause_s(), beat)
    try:
        yield
    finally:
        timer.cancel()
        _running.discard(beat)


def reporter() -> Callable[[str], None]:
    """Return a setter for this activity's heartbeat details, which UIs show as its progress."""
    details = _progress.get()

    def report_progress(line: str) -> None:
        details[:] = [line]

    return report_progress


def report_progress(line: str) -> None:
    reporter()(line)
