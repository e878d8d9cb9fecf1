"""Sends heartbeats on a timer, so that a silent provider does not look like a dead worker."""

import asyncio
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from temporalio import activity

from cerebrum.errors import ErrorCode, InputError
from cerebrum.settings import Environment

_EVERY_S = 0.5
_MAX_INTERVAL_S = 600
# Each heartbeat is a write in Temporal, so a busy worker spaces them out.
_PER_SECOND = 50
_SHARE_OF_TIMEOUT = 0.6
_running: set[object] = set()
_progress: ContextVar[list[str]] = ContextVar("progress")


def configured_interval_s(env: Environment) -> float | None:
    """Return the seconds between an activity's heartbeats, if they are set."""
    if not (text := env.get("CEREBRUM_HEARTBEAT_S")):
        return None
    with suppress(ValueError):
        if 1 <= (seconds := float(text)) <= _MAX_INTERVAL_S:
            return seconds
    message = f"CEREBRUM_HEARTBEAT_S must be a number of seconds from 1 to {_MAX_INTERVAL_S}."
    raise InputError(ErrorCode.INVALID_CONFIG, message)


@contextmanager
def heartbeating() -> Iterator[None]:
    loop = asyncio.get_running_loop()
    details: list[str] = []
    _progress.set(details)
    if activity.info().is_local:  # Temporal takes none from it, and its SDK would log each one.
        yield
        return
    timer: asyncio.TimerHandle
    timeout = activity.info().heartbeat_timeout
    every_s = configured_interval_s(os.environ) or _EVERY_S
    longest_s = timeout.total_seconds() * _SHARE_OF_TIMEOUT if timeout else every_s

    def pause_s() -> float:
        return min(longest_s, max(every_s, len(_running) / _PER_SECOND))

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
