"""The activity that calls a model, or returns the reply that the journal already holds.

However often Temporal runs it, the sends under one path cost no more than the ceiling that the
workflow has reserved, and a stored reply is never paid for again.
"""

import asyncio
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, NoReturn
from uuid import uuid4

from temporalio import activity

from cerebrum.activities import heartbeats
from cerebrum.activities.cap_queues import QueuePlace
from cerebrum.activities.leases import POLL_S
from cerebrum.activities.model_call import caps, conversations, reset_budget
from cerebrum.activities.model_call.replies import read_reply
from cerebrum.activities.model_call.requests import BuiltRequest, build_request
from cerebrum.activities.model_call.send import provider_of, send_and_record
from cerebrum.activities.model_call.sizing import SizedRequest
from cerebrum.activities.services import Services
from cerebrum.catalog.entries import Provider
from cerebrum.llm.input_bound import input_bound
from cerebrum.llm.ollama.installation import ensure_model
from cerebrum.llm.preparation import place_schema
from cerebrum.payloads.activities import core
from cerebrum.payloads.messages import ModelRequest
from cerebrum.payloads.provider_errors import ProviderError
from cerebrum.payloads.state.levels import CutRequest
from cerebrum.policy import shortening
from cerebrum.store.journal.calls import ClaimOutcome, Send, SendSlot, fingerprint
from cerebrum.store.journal.trials import share_answer
from cerebrum.store.redis.rate_limits import CallPermit


async def call_model(services: Services, call: core.CallRequest) -> core.CallResult:
    info = activity.info()
    this_activity = f"{info.workflow_run_id}:{info.activity_id}"
    built = await build_request(services, call)
    await share_answer(services.database, call.job, call.path, call.model.id, built.request)
    # Usually the journal has nothing, and claiming the first row proves that without a read.
    seen_before = call.sent_before or call.job.is_retry or call.job.after_reset or call.job.trial
    assume_no_sends = info.attempt == 1 and not seen_before
    sends = [] if assume_no_sends else await _settled_sends(services, call)
    if not sends and await _restarted_here(services, call):
        return _result(sends, restarted_here=True)
    while not (result := await _stored_result(services, call, built, sends, this_activity)):
        outcome = await _try_send(services, call, built, sends, this_activity)
        if isinstance(outcome, Send):
            sends.append(outcome)
        elif outcome and (outcome.cap_refusal or not assume_no_sends):
            return outcome
        else:
            sends, assume_no_sends = await _settled_sends(services, call), False
    return result


async def _restarted_here(services: Services, call: core.CallRequest) -> bool:
    """Whether the retried job has a turn after this one. Its effects must not be made again."""
    if not (call.job.is_retry and call.next_path):
        return False
    return any(send.reused for send in await services.journal.sends(call.job, call.next_path))


async def _try_send(
    services: Services,
    call: core.CallRequest,
    built: BuiltRequest,
    sends: list[Send],
    this_activity: str,
) -> Send | core.CallResult | None:
    """Return the finished send, or a result with why none was made, or None if `sends` is stale."""
    request = built.request
    if repeat := repeated_cut(call, request):
        return _result(sends, failure=repeat.failure, cut=repeat.cut)
    try:
        provider = provider_of(services, call.model)
    except ProviderError as error:
        return _result(sends, failure=core.CallFailure.of(error))
    bound = input_bound(provider, call.model, request, built.previous_tokens)
    sized = SizedRequest(provider, call.model, request, bound)
    if call.count_input and sized.least.within(call.ceiling):
        sized = await sized.counted(services, call)
    if call.job.after_reset:
        request = await reset_budget.fit_to_budget(services, call, sized.request, sized.bound)
        sized = replace(sized, request=request)
    if not sum((send.amount for send in sends), sized.need).within(call.ceiling):
        return _result(sends, input_bound=sized.bound)

    # Before the row is claimed, so that a file which cannot be decoded costs nothing.
    contents = await services.attachments.contents(call.job.tenant, call.model, request.files)
    slot = SendSlot(
        call.job, call.path, len(sends) + 1, uuid4(), activity.info().workflow_run_id or ""
    )
    with services.cap_queues.place(call.job.tenant, is_paid=sized.need.micro_usd > 0) as place:
        claimed = await _claim(services, call, built, sized, sends, slot, place, this_activity)
        if place.is_first and not isinstance(claimed, _ClaimedSend):
            await services.caps.stop_waiting(slot.holder)
    if not isinstance(claimed, _ClaimedSend):
        return claimed
    if call.job.after_reset and not await reset_budget.still_fits(services, slot):
        return None
    send = await send_and_record(services, call, slot, claimed.send, claimed.sized, contents)
    await services.rate_limiter.report(claimed.permit, send.amount.tokens, send.failure)
    if send.job_stopped:
        _abandon()
    return send


class _ClaimedSend(NamedTuple):
    send: Send
    sized: SizedRequest
    permit: CallPermit


async def _claim(
    services: Services,
    call: core.CallRequest,
    built: BuiltRequest,
    full: SizedRequest,
    sends: list[Send],
    slot: SendSlot,
    place: QueuePlace,
    this_activity: str,
) -> _ClaimedSend | core.CallResult | None:
    """Commit the send's row, once the model's quota and the tenant's caps have room for it."""
    name, sized = f"{this_activity}:{activity.info().attempt}", full
    must_wait = place.has_queue
    while True:
        if must_wait:
            fitted = await caps.wait_for_room(services, call, place, slot.holder, full, sends)
            if isinstance(fitted, core.CapRefusal):
                return _result(sends, cap_refusal=fitted)
            sized = fitted
        request, need = sized.request, sized.need
        permit = await services.rate_limiter.admit(
            sized.provider, call.model, name, need.tokens, call.standing
        )
        if isinstance(permit, core.Deferral):
            return _result(sends, deferral=permit)
        send = Send(model=call.model.id, activity=this_activity, effort=request.effort, amount=need)
        outcome = await services.journal.claim(
            slot,
            call.level_id,
            send,
            request,
            sends,
            extends=built.extends is not None,
            sent_system=_system_with_schema(sized.provider, call, request),
        )
        if outcome is ClaimOutcome.CLAIMED:
            return _ClaimedSend(send, sized, permit)
        if outcome is ClaimOutcome.STALE:
            if await services.journal.is_stopped(slot):
                _abandon()
            return None
        await services.rate_limiter.release(permit)
        must_wait = True


def _system_with_schema(
    provider: Provider, call: core.CallRequest, request: ModelRequest
) -> str | None:
    system, _ = place_schema(provider, call.model, request)
    return None if system == request.system else system


def _abandon() -> NoReturn:
    """End without a result, which would delay the workflow's end. Temporal drops the activity."""
    activity.raise_complete_async()


async def prepare_model(
    services: Services, request: core.PrepareModelRequest
) -> core.PrepareModelResult:
    try:
        provider = provider_of(services, request.model)
        await ensure_model(provider, request.model, services.env, heartbeats.reporter())
    except ProviderError as error:
        return core.PrepareModelResult(failure=core.CallFailure.of(error))
    return core.PrepareModelResult()


async def _settled_sends(services: Services, call: core.CallRequest) -> list[Send]:
    """Return the path's sends, once no live worker holds a lease on any of them."""
    while True:
        sends = await services.journal.sends(call.job, call.path)
        if not any(send.leased for send in sends):
            return sends
        await asyncio.sleep(POLL_S)


async def _stored_result(
    services: Services,
    call: core.CallRequest,
    built: BuiltRequest,
    sends: list[Send],
    this_activity: str,
) -> core.CallResult | None:
    request, this_run = built.request, this_activity.partition(":")[0]
    # Newest first: an earlier reply can only be one that arrived too late to be used.
    for send in reversed(sends):
        # Another run's reply is from before a reset, or from the job that this one retries.
        if not (send.activity.startswith(this_run) or send.matches(request)):
            continue
        # Another activity may have sent a different share of the history.
        is_as_sent = not call.history or send.activity == this_activity
        cut = built.history_cut if is_as_sent else None
        if send.turn:
            reported = send.usage if is_as_sent and send.usage and not send.usage.is_bound else None
            return _result(
                sends,
                model=send.model,
                history_cut=cut,
                output=await services.blobs.pack(send.reply, call.inline_bytes),
                uses=await conversations.tool_uses(services, call, request, send.turn),
                conversation=await conversations.append_turn(
                    services, built.extends, request, send.turn, reported
                ),
            )
        if send.reply is not None:
            output, unusable = await read_reply(services, call, request, send.reply)
            return _result(
                sends, model=send.model, history_cut=cut, output=output, unusable=unusable
            )
    for send in sends:
        is_reused = send.reused and send.model == call.model.id and send.matches(request)
        if send.failure and send.failure.lowered_cap:
            continue  # It says only that the tenant's cap left too little.
        if send.failure and (send.activity == this_activity or is_reused):
            return await _failed(services, call, built, sends, send)
    return None


async def _failed(
    services: Services, call: core.CallRequest, built: BuiltRequest, sends: list[Send], send: Send
) -> core.CallResult:
    """Return a send's failure, with what the workflow needs to try another size."""
    failure, request = send.failure, built.request
    result, cap = _result(sends, failure=failure), request.max_output_tokens
    if failure is None or send.reused or call.plan_format == 1:
        return result
    if failure.fault == "reply_truncated":
        result.cut = CutRequest(
            fingerprint=fingerprint(request),
            cap=cap,
            effort=request.effort,
            reasoning_tokens=failure.reasoning_tokens,
            message=failure.message,
        )
    elif failure.fault == "context_overflow":
        bound = call.model.context_tokens
        with suppress(ProviderError):
            provider = provider_of(services, call.model)
            bound = input_bound(provider, call.model, request, built.previous_tokens)
        result.overflow = core.Overflow(
            cap=cap,
            may_exceed_context=bound + cap > call.model.context_tokens,
            next_to_cut=await asyncio.to_thread(shortening.next_to_cut, request),
        )
    return result


def repeated_cut(call: core.CallRequest, request: ModelRequest) -> core.CallResult | None:
    """Return the earlier failure, if this request was cut before at a cap no smaller."""
    digest = call.cut_requests and fingerprint(request)
    for cut in reversed(call.cut_requests):
        is_same = (cut.fingerprint, cut.effort) == (digest, request.effort)
        if is_same and request.max_output_tokens <= cut.cap:
            failure = core.CallFailure(fault="reply_truncated", message=cut.message)
            return core.CallResult(charges=[], failure=failure, cut=cut)
    return None


def _result(sends: list[Send], **fields: Any) -> core.CallResult:
    return core.CallResult(charges=[send.charge for send in sends], **fields)
