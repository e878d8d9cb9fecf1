"""The Brain's rows in the effect journal, which a retry reuses and a fixture records."""

from collections.abc import Awaitable, Callable
from typing import Any

from cerebrum.activities.services import Services
from cerebrum.payloads.activities.effects import EffectResult
from cerebrum.store.journal.effects import Effect

Work = Callable[[], Awaitable[EffectResult]]
RunEffect = Callable[[Any, Effect, Work], Awaitable[EffectResult]]
"""Takes the worker's services. It is `run_once`, except in a replay, which does no work."""


async def journalled_read(
    services: Services, run: RunEffect, effect: Effect, read: Callable[[], Awaitable[Any]]
) -> Any:
    """Return what `read` gives, through the journal. Raise its error.

    A retry reads again, as things may have changed. No fixture is made of a retry.
    """
    if effect.job.is_retry:
        return await read()

    async def work() -> EffectResult:
        return EffectResult(output=await services.blobs.pack(await read()))

    output = (await run(services, effect, work)).require().output
    assert output is not None
    return await services.blobs.load(output)
