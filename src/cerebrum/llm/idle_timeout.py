"""The idle timeout of a stream that stays open and carries no output."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from cerebrum.catalog.entries import Model
from cerebrum.llm.providers.base import StreamState
from cerebrum.spec.scenario import Effort

REASONING_FACTOR = 5
"""A model that may be reasoning without output gets this many times `idle_timeout_s`."""
_POLLS_PER_TIMEOUT = 10


def may_reason(model: Model, effort: Effort | None) -> bool:
    can_reason = model.reasons_by_default or bool(model.efforts)
    return model.always_reasons or (can_reason and effort != "none")


@asynccontextmanager
async def idle_timeout(
    seconds: float, stream: StreamState, *, reasons: bool
) -> AsyncIterator[None]:
    """Raise TimeoutError once `stream` has had no output for that long.

    The connection's own timeout is reset by any byte, such as a keep-alive comment or a ping.
    """
    loop = asyncio.get_running_loop()
    async with asyncio.timeout(None) as timeout:
        outputs, output_at = stream.outputs, loop.time()
        timer: asyncio.TimerHandle

        # Polled on a timer, so that a stream of many small chunks has no added cost per chunk.
        def poll() -> None:
            nonlocal outputs, output_at, timer
            if stream.outputs != outputs:
                outputs, output_at = stream.outputs, loop.time()
            is_reasoning = stream.reasoning or (reasons and not stream.is_answering)
            if loop.time() - output_at >= seconds * (REASONING_FACTOR if is_reasoning else 1):
                timeout.reschedule(loop.time())
            else:
                timer = loop.call_later(seconds / _POLLS_PER_TIMEOUT, poll)

        timer = loop.call_later(seconds / _POLLS_PER_TIMEOUT, poll)
        try:
            yield
        finally:
            timer.cancel()
