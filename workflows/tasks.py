"""Cancellation that leaves nothing running behind it."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeVar

from temporalio import workflow

T = TypeVar("T")


async def finish(work: Awaitable[T]) -> T:
    """See `work` through even if cancelled meanwhile, and pass the cancellation on afterwards."""
    future = asyncio.ensure_future(work)
    if await _outlast([future]):
        raise asyncio.CancelledError
    return future.result()


async def stop(tasks: Iterable[asyncio.Future[Any]]) -> None:
    """Cancel the tasks and wait for them to wind up, so that their paid calls settle."""
    stopping = list(tasks)
    for task in stopping:
        task.cancel()
    if await _outlast(stopping):
        raise asyncio.CancelledError


async def result_of(handle: asyncio.Future[T], abandon: Callable[[], bool] = lambda: False) -> T:
    """Await an activity or child workflow.

    Awaited directly, one that completes despite being cancelled would swallow the cancellation.
    If `abandon` is true by then, it is left for Temporal to drop when the workflow ends.
    """
    try:
        await workflow.wait([handle])
    except asyncio.CancelledError:
        if abandon():
            handle.add_done_callback(lambda done: done.cancelled() or done.exception())
        else:
            await stop([handle])
        raise
    return handle.result()


async def _outlast(futures: list[asyncio.Future[Any]]) -> bool:
    interrupted = False
    while pending := [future for future in futures if not future.done()]:
        try:
            await workflow.wait(pending)
        except asyncio.CancelledError:
            interrupted = True
    for future in futures:
        if not future.cancelled():
            future.exception()  # Marks it as seen, or asyncio would log it.
    return interrupted
