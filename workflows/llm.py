"""Getting one answer: try the models in turn until one gives it, and wait if none can just now."""

from __future__ import annotations

import asyncio

from temporalio import workflow

from cerebrum import limits
from cerebrum.errors import CerebrumError
from cerebrum.models.entries import Model
from cerebrum.payloads import events, steps
from cerebrum.policy.fallback import PatientWalk, Standing, Walk
from cerebrum.policy.ledger import NOTHING
from cerebrum.workflows import tools
from cerebrum.workflows.context import Job, Place
from cerebrum.workflows.endings import out_of_money
from cerebrum.workflows.outages import Wait
from cerebrum.workflows.paying import Call, Question, TooDear

_ONLY_LOOK = Standing(may_demote=False, last_resort=True, only_look=True)


async def answer(
    job: Job, place: Place, question: Question, walk: Walk
) -> tuple[Model, steps.CallResult]:
    with Wait(job, _summary(place), question.level.patience_s) as wait:
        return await _Asking(job, place, question, walk, wait).run()


class _Asking:
    """The tries for one answer."""

    def __init__(self, job: Job, place: Place, question: Question, walk: Walk, wait: Wait) -> None:
        self._job, self._place, self._level = job, place, question.level
        self._walk, self._wait = walk, wait
        self._call = Call(job, place, question)
        self._moves: list[events.ModelFallback] = []
        self._too_dear: TooDear | None = None
        self._answered_s_ago: float | None = None
        self._was_sent = self._replayed = False

    async def run(self) -> tuple[Model, steps.CallResult]:
        job, place, walk = self._job, self._place, self._walk
        left: events.ModelFallback | None = None
        while model := walk.next() or await self._after_a_pause():
            if left and left.source != model.id:
                self._announce(left.model_copy(update={"to": model.id}))
            result = await _prepare(job, place, model) or await self._try(model)
            if isinstance(result, TooDear):
                self._too_dear = result
                walk.passed_over(model, "budget")
            elif result.output:
                self._wait.answered(model.id)
                # An answer from the journal may be another model's than the one just tried.
                models = job.plan.offer.models
                return next((m for m in models if m.id == result.model), model), result
            else:
                self._take_note(model, result)
            reason, message = walk.notes[model.id]
            left = events.ModelFallback(source=model.id, to="", reason=reason, message=message)
        if left and walk.waited_s is not None and not self._was_sent:
            self._announce(left)  # The journal has no row, so a fixture learns of it from this.
        error = walk.error()
        if self._too_dear and error.code == "budget_exceeded":
            raise out_of_money(job.state.ledger, self._too_dear.need, place.label)
        raise CerebrumError(error.code, error.message)

    async def _try(self, model: Model) -> steps.CallResult | TooDear:
        """The step fails before it sends if an MCP server cannot list the tools to offer."""
        on_servers = [name for name in self._level.tools if "." in name]
        try:
            return await self._call.to(model, self._walk.standing(model))
        except CerebrumError as error:
            if error.code != "tool_unavailable" or self._job.plan.format == 1 or not on_servers:
                raise
        await tools.wait_until_listed(self._job, self._level, self._place, on_servers)
        return await self._call.to(model, self._walk.standing(model))

    def _take_note(self, model: Model, result: steps.CallResult) -> None:
        walk, self._replayed = self._walk, result.replayed
        if deferral := result.deferral:
            walk.passed_over(model, deferral.reason, deferral.wait_s)
            self._answered_s_ago = deferral.answered_s_ago
            if deferral.final and isinstance(walk, PatientWalk):
                walk.give_up(self._level.patience_s, model)
        elif failure := result.failure:
            self._was_sent = True
            is_free = not result.charges or result.charges[-1].amount == NOTHING
            walk.failed(model, failure.fault, failure.message, failure.retry_after_s, is_free)
            if failure.fault == "reply_truncated":
                walk.need_longer_reply(model, self._level.max_output_tokens)

    def _announce(self, move: events.ModelFallback) -> None:
        """An outage repeats the same moves in every round, and each is told once."""
        gist = move.model_copy(update={"message": ""})
        if self._job.plan.format == 1 or gist not in self._moves:
            self._moves.append(gist)
            self._job.emit(self._place, move)

    async def _after_a_pause(self) -> Model | None:
        walk = self._walk
        try:
            if isinstance(walk, PatientWalk):
                return await self._wait_out(walk)
            if (seconds := walk.pause()) is None:
                return None
            await self._sleep(seconds)
            return walk.next()
        except asyncio.CancelledError:
            why = walk.error().message
            self._job.stalled = f" Level '{self._place.label}' was waiting, as {why}"
            raise

    async def _wait_out(self, walk: PatientWalk) -> Model | None:
        wait, patience_s = self._wait, self._level.patience_s
        while setbacks := walk.setbacks():
            if self._replayed and patience_s:
                # A replay's own deferrals let a sibling go first. Nothing else is waited for.
                if all(setback.cause == "quota" for setback in setbacks):
                    await self._sleep(min(setback.wait_s for setback in setbacks))
                walk.resume(limits.MAX_SECONDS)
                return walk.next()
            wait.note(setbacks)
            if self._answered_s_ago is not None:
                wait.answered_another(self._answered_s_ago)
                self._answered_s_ago = None
            if wait.is_over and patience_s:
                await self._look_for_answers(walk)
            if wait.is_over:
                walk.give_up(patience_s)
            else:
                walk.resume(await wait.pause())
            if model := walk.next():
                return model
        return None

    async def _look_for_answers(self, walk: PatientWalk) -> None:
        """Before giving up on a throttled model, learn whether it has been answering other jobs."""
        for model in walk.throttled():
            seen = await self._call.to(model, _ONLY_LOOK)
            deferral = None if isinstance(seen, TooDear) else seen.deferral
            if deferral and deferral.answered_s_ago is not None:
                self._wait.answered_another(deferral.answered_s_ago)

    async def _sleep(self, seconds: float) -> None:
        with self._job.clock.working():
            await workflow.sleep(min(seconds, limits.MAX_SECONDS), summary=_summary(self._place))


def _summary(place: Place) -> str:
    return f"{place.label}: wait for a model"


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
