"""One send to a provider, from its claimed row in the journal to its recorded outcome."""

from __future__ import annotations

import asyncio

from temporalio import activity

from cerebrum.activities.services import Services
from cerebrum.models.calls import ProviderError, Request, Usage
from cerebrum.models.entries import Model, Provider
from cerebrum.models.pricing import cost
from cerebrum.payloads import steps
from cerebrum.policy.ledger import Amount
from cerebrum.secrets import redact
from cerebrum.store.journal import LEASE_S, Send, Slot


def provider_of(services: Services, model: Model) -> Provider:
    """From this worker's own catalog, so that nothing in a job can say where a key is sent."""
    if model.provider not in services.config.catalog.providers:
        services.reread_config()  # Another worker may have seen an edit first.
    provider = services.config.catalog.providers.get(model.provider)
    if provider is None:
        message = f"the provider '{model.provider}' is no longer in the catalog."
        raise ProviderError("model_not_found", message, Usage())
    return provider


async def send_and_record(
    services: Services, call: steps.CallRequest, slot: Slot, send: Send, request: Request
) -> Send:
    asking = asyncio.create_task(_ask(services, call, send, request))
    recording = asyncio.create_task(_record(services, slot, send, asking))
    services.sends.add(recording)
    recording.add_done_callback(services.sends.discard)
    try:
        return await asyncio.shield(recording)
    except asyncio.CancelledError:
        # If Temporal has merely lost sight of this try, the call runs on for the next to find.
        details = activity.cancellation_details()
        if details and details.cancel_requested:
            asking.cancel()
            await asyncio.shield(recording)
        raise


async def _record(services: Services, slot: Slot, send: Send, asking: asyncio.Task[Send]) -> Send:
    while not (await asyncio.wait([asking], timeout=LEASE_S / 5))[0]:
        await services.journal.renew(slot)
    outcome = send if asking.cancelled() else asking.result()
    await services.journal.close(slot, outcome)
    return outcome


async def _ask(services: Services, call: steps.CallRequest, send: Send, request: Request) -> Send:
    def stream(text: str) -> None:
        services.relay.stream(call.job.job_id, call.level_id, call.path, text)

    outcome = send.model_copy()
    try:
        provider, env = provider_of(services, call.model), services.env
        async with asyncio.timeout(call.timeout_s):
            reply = await services.models.complete(provider, call.model, request, env, stream)
        outcome.reply, outcome.usage = redact(reply.text), reply.usage
    except ProviderError as error:
        outcome.failure, outcome.usage = steps.CallFailure.of(error), error.usage
    except TimeoutError:
        message = f"no whole answer within {call.timeout_s:g} s."
        outcome.failure = steps.CallFailure(fault="level_timeout", message=message)
    if outcome.usage:
        micro_usd = cost(call.model.price, outcome.usage)
        outcome.amount = Amount(micro_usd=micro_usd, tokens=outcome.usage.total)
    return outcome
