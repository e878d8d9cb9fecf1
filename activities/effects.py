"""Doing something outside the job once, however often Temporal runs the step."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable

from cerebrum.activities.leases import POLL_S, under_lease
from cerebrum.activities.services import Services
from cerebrum.errors import CerebrumError
from cerebrum.payloads.job import Fault
from cerebrum.payloads.work_steps import OUTCOME_UNKNOWN, Outcome
from cerebrum.secrets import redact
from cerebrum.store.effects import Effect
from cerebrum.text import clip, storable

_MESSAGE_CHARS = 8_000


async def once(
    services: Services, effect: Effect, work: Callable[[], Awaitable[Outcome]]
) -> Outcome:
    """The effect's stored outcome, or else a new one. A `CerebrumError` is an outcome too."""
    effects = services.effects
    while not await effects.claim(effect):
        entry = await effects.entry(effect)
        if entry.outcome:
            return entry.outcome
        if not (entry.leased or effect.repeatable):
            return unknown(effect.name, "its worker was lost")
        await asyncio.sleep(POLL_S)

    async def attempt() -> Outcome:
        try:
            return await work()
        except CerebrumError as error:
            return failed(error)

    async def close(outcome: Outcome | None) -> Outcome:
        if outcome is None:
            return unknown(effect.name, "it was cancelled")
        return await effects.close(effect, outcome)

    return await under_lease(services, attempt(), lambda: effects.renew(effect), close)


def failed(error: CerebrumError) -> Outcome:
    message = clip(redact(storable(error.message)), _MESSAGE_CHARS)
    return Outcome(error=Fault(code=error.code, message=message))


def unknown(name: str, why: str) -> Outcome:
    message = f"{name} may or may not have taken effect, as {why}. It was not repeated."
    return Outcome(error=Fault(code=OUTCOME_UNKNOWN, message=message))
