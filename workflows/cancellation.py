"""Helpers for cancellation that leaves no task running."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeVar

from temporalio import workflow

T = TypeVar("T")


async def run_shielded(work: Awaitable[T]) -> T:
    """Run `work` to its end even if cancelled meanwhile, then raise the cancellation."""
    future = asyncio.ensure_future(work)
    if await _wait_despite_cancel([future]):
        raise asyncio.CancelledError
    return future.result()


async def cancel_all(tasks: Iterable[asyncio.Future[Any]]) -> None:
    """Cancel the tasks and wait for them to end, so that their paid calls are settled."""
    stopping = list(tasks)
    for task in stopping:
        task.cancel()
    if await _wait_despite_cancel(stopping):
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
            await cancel_all([handle])
        raise
    return handle.result()


async def _wait_despite_cancel(futures: list[asyncio.Future[Any]]) -> bool:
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
