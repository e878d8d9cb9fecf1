"""Runs a side effect at most once, however often Temporal runs its activity."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace

from temporalio import activity

from cerebrum.activities.leases import POLL_S, run_with_lease
from cerebrum.activities.services import Services
from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.payloads.activities.effects import EffectResult
from cerebrum.payloads.job import Fault
from cerebrum.store.journal.effects import Effect, SerializedRequest
from cerebrum.util.secrets import redact, redact_error
from cerebrum.util.text import clip, storable

_MESSAGE_CHARS = 8_000


async def run_once(
    services: Services, effect: Effect, work: Callable[[], Awaitable[EffectResult]]
) -> EffectResult:
    """Return the effect's stored outcome, or else run it. A `CerebrumError` is an outcome too."""
    effects = services.effects
    request = await asyncio.to_thread(effect.serialize)
    if (
        effect.job.is_retry
        and not effect.repeatable
        and effect.key is None  # A write is matched by the journal of writes instead.
        and (earlier := await effects.take_from_retried_job(effect, request))
    ):
        return earlier.outcome or unknown_outcome(effect.name, "the earlier job stopped")
    while not await effects.claim(effect, request):
        entry = await effects.entry(effect)
        if entry.taken_by is not None:
            effect = _with_new_path(effect, request)
        elif (outcome := entry.outcome) is None:
            if not (entry.leased or effect.repeatable):
                why = "the earlier job stopped" if entry.reused else "its worker was lost"
                return unknown_outcome(effect.name, why)
            await asyncio.sleep(POLL_S)
        elif entry.is_for(effect, request) or (is_unknown(outcome) and entry.name == effect.name):
            return outcome
        else:
            effect = _with_new_path(effect, request)

    async def attempt() -> EffectResult:
        try:
            return await work()
        except CerebrumError as error:
            return failed_outcome(error)

    async def renew() -> bool:
        await effects.renew(effect)
        # Temporal reports a lost attempt and an ended job alike. Only the first has a next attempt.
        is_dropped = activity.in_activity() and activity.cancellation_details() is not None
        return is_dropped and not await services.records.unfinished([effect.job.job_id])

    async def close(outcome: EffectResult | None) -> EffectResult:
        if outcome is None:
            return unknown_outcome(effect.name, "it was cancelled")
        return await effects.close(effect, outcome)

    return await run_with_lease(services, attempt(), renew, close)


def _with_new_path(effect: Effect, request: SerializedRequest) -> Effect:
    """Return the effect with a new path, since another request's row occupies its own."""
    return replace(effect, path=f"{effect.path}={request.fingerprint[:16]}")


def failed_outcome(error: CerebrumError) -> EffectResult:
    # A failed edit quotes the file, which the model must be able to copy exactly.
    mask = redact if error.code == ErrorCode.EDIT_FAILED else redact_error
    message = clip(mask(storable(error.message)), _MESSAGE_CHARS)
    return EffectResult(error=Fault(code=error.code, message=message))


def is_unknown(outcome: EffectResult) -> bool:
    return outcome.error is not None and outcome.error.code == ErrorCode.OUTCOME_UNKNOWN


def unknown_outcome(name: str, why: str) -> EffectResult:
    message = f"{name} may or may not have taken effect, as {why}. It was not repeated."
    return EffectResult(error=Fault(code=ErrorCode.OUTCOME_UNKNOWN, message=message))
