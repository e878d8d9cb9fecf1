"""Getting one answer: try the models in turn until one gives it."""

from __future__ import annotations

import asyncio

from temporalio import workflow

from cerebrum import limits
from cerebrum.errors import CerebrumError
from cerebrum.models.entries import Model
from cerebrum.payloads import events, steps
from cerebrum.policy.fallback import Walk
from cerebrum.workflows.context import Job, Place
from cerebrum.workflows.endings import out_of_money
from cerebrum.workflows.paying import Call, Question, TooDear


async def answer(
    job: Job, place: Place, question: Question, walk: Walk
) -> tuple[Model, steps.CallResult]:
    call = Call(job, place, question)
    left: events.ModelFallback | None = None
    too_dear = None
    while model := walk.next() or await _after_a_pause(job, place, walk):
        if left and left.source != model.id:
            job.emit(place, left.model_copy(update={"to": model.id}))
        result = await _prepare(job, place, model) or await call.to(model, walk.standing(model))
        if isinstance(result, TooDear):
            too_dear = result
            walk.passed_over(model, "budget")
        elif result.output:
            # An answer from the journal may be another model's than the one just tried.
            return next((m for m in job.plan.offer.models if m.id == result.model), model), result
        elif result.deferral:
            walk.passed_over(model, result.deferral.reason, result.deferral.wait_s)
        elif failure := result.failure:
            walk.failed(model, failure.fault, failure.message, failure.retry_after_s)
            if failure.fault == "reply_truncated":
                walk.need_longer_reply(model, question.level.max_output_tokens)
        reason, message = walk.notes[model.id]
        left = events.ModelFallback(source=model.id, to="", reason=reason, message=message)
    error = walk.error()
    if too_dear and error.code == "budget_exceeded":
        raise out_of_money(job.state.ledger, too_dear.need, place.label)
    raise CerebrumError(error.code, error.message)


async def _after_a_pause(job: Job, place: Place, walk: Walk) -> Model | None:
    if (seconds := walk.pause()) is None:
        return None
    try:
        with job.clock.working():
            summary = f"{place.label}: wait for a model"
            await workflow.sleep(min(seconds, limits.MAX_SECONDS), summary=summary)
    except asyncio.CancelledError:
        job.stalled = f" Level '{place.label}' was waiting, as {walk.error().message}"
        raise
    return walk.next()


async def _prepare(job: Job, place: Place, model: Model) -> steps.CallResult | None:
    """Fetch a local model's weights, once in a job. Only a failure gives a result."""
    if model.weights is None:
        return None
    async with job.preparing:
        if model.id not in job.prepared_models:
            request = steps.PrepareModelRequest(job=job.ref, model=model)
            job.prepared_models[model.id] = await job.run(
                steps.PREPARE_MODEL, request, place, f"prepare {model.id}"
            )
    failure = job.prepared_models[model.id].failure
    if failure and failure.fault != "model_not_found":
        del job.prepared_models[model.id]
    return steps.CallResult(charges=[], failure=failure) if failure else None
