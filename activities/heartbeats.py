"""Heartbeats come from a timer, so a silent provider does not look like a dead worker."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from temporalio import activity

_EVERY_S = 0.5
_progress: ContextVar[list[str]] = ContextVar("progress")


@contextmanager
def heartbeating() -> Iterator[None]:
    loop = asyncio.get_running_loop()
    details: list[str] = []
    _progress.set(details)
    timer: asyncio.TimerHandle

    def beat() -> None:
        nonlocal timer
        activity.heartbeat(*details)
        timer = loop.call_later(_EVERY_S, beat)

    timer = loop.call_later(_EVERY_S, beat)
    try:
        yield
    finally:
        timer.cancel()


def shower() -> Callable[[str], None]:
    """Sets the running activity's heartbeat details, which the Web UI and `cerebrum run` show."""
    details = _progress.get()

    def show(line: str) -> None:
        details[:] = [line]

    return show


def show(line: str) -> None:
    shower()(line)
