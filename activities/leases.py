"""Runs work under a lease on a journal row, so that it can outlive the activity that began it."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from temporalio import activity

from cerebrum.activities.services import Services
from cerebrum.store.journal.calls import LEASE_S

T = TypeVar("T")
POLL_S = 0.25


async def run_with_lease(
    services: Services,
    work: Coroutine[Any, Any, T],
    renew: Callable[[], Awaitable[bool]],
    close: Callable[[T | None], Awaitable[T]],
) -> T:
    """Run `work`, renewing its lease until it ends. `renew` returns True to cancel it.

    `close` stores the result, which is None if the work was cancelled.
    """
    working = asyncio.create_task(work)

    async def record() -> T:
        while not (await asyncio.wait([working], timeout=LEASE_S / 5))[0]:
            if await renew():
                working.cancel()
        return await close(None if working.cancelled() else working.result())

    recording = asyncio.create_task(record())
    services.leased.add(recording)
    recording.add_done_callback(services.leased.discard)
    try:
        return await asyncio.shield(recording)
    except asyncio.CancelledError:
        # If Temporal has only dropped this attempt, the work continues for the next one to find.
        # It also drops the activities of a job that has ended, which `renew` must detect.
        details = activity.cancellation_details()
        if details and details.cancel_requested:
            working.cancel()
            await asyncio.shield(recording)
        raise
