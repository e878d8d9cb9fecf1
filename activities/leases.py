"""Work that holds a row of a journal, and must not be lost with the activity that began it."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from temporalio import activity

from cerebrum.activities.services import Services
from cerebrum.store.journal import LEASE_S

T = TypeVar("T")
POLL_S = 0.25


async def under_lease(
    services: Services,
    work: Coroutine[Any, Any, T],
    renew: Callable[[], Awaitable[bool | None]],
    close: Callable[[T | None], Awaitable[T]],
) -> T:
    """`close` stores what the work gave, which is None if it was cancelled.

    `renew` returns True if the work is to stop.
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
        # If Temporal has merely lost sight of this try, the work runs on for the next to find.
        details = activity.cancellation_details()
        if details and details.cancel_requested:
            working.cancel()
            await asyncio.shield(recording)
        raise
