"""Stopping background tasks."""

import asyncio
from typing import Any

_REPEAT_S = 0.5


async def cancel_until_done(*tasks: asyncio.Task[Any]) -> None:
    """Cancel the tasks, and again for as long as one runs on.

    On Python 3.11, `asyncio.wait_for` loses a cancellation that arrives just as its work ends.
    Redis's client uses it for every command.
    """
    pending = set(tasks)
    while pending:
        for task in pending:
            task.cancel()
        _, pending = await asyncio.wait(pending, timeout=_REPEAT_S)
