"""The idle timeout of a stream that stays open and carries no output."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from cerebrum.models.entries import Model
from cerebrum.models.wire import Incoming
from cerebrum.spec.scenario import Effort

REASONING_FACTOR = 5
"""A model that may be reasoning without output gets this many times `idle_timeout_s`."""
_LOOKS = 10


def may_reason(model: Model, effort: Effort | None) -> bool:
    return model.always_reasons or (bool(model.efforts) and effort != "none")


@asynccontextmanager
async def idle_timeout(seconds: float, incoming: Incoming, *, reasons: bool) -> AsyncIterator[None]:
    """Raise TimeoutError once `incoming` has had no output for that long.

    The connection's own timeout is reset by any byte, such as a keep-alive comment or a ping.
    """
    loop = asyncio.get_running_loop()
    async with asyncio.timeout(None) as timeout:
        heard, heard_at = incoming.outputs, loop.time()
        timer: asyncio.TimerHandle

        # Polled on a timer, so that a stream of many small chunks has no added cost per chunk.
        def look() -> None:
            nonlocal heard, heard_at, timer
            if incoming.outputs != heard:
                heard, heard_at = incoming.outputs, loop.time()
            unseen = incoming.reasoning or (reasons and not incoming.is_answering)
            if loop.time() - heard_at >= seconds * (REASONING_FACTOR if unseen else 1):
                timeout.reschedule(loop.time())
            else:
                timer = loop.call_later(seconds / _LOOKS, look)

        timer = loop.call_later(seconds / _LOOKS, look)
        try:
            yield
        finally:
            timer.cancel()
