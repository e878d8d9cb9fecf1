"""Getting one answer: trying a fallback chain's models in turn, and waiting out outages."""

import asyncio

from cerebrum import limits
from cerebrum.catalog.entries import Model
from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.payloads import events
from cerebrum.payloads.activities import core
from cerebrum.payloads.budget import ZERO
from cerebrum.policy.fallback import CascadeChain, FallbackChain, WaitingChain
from cerebrum.spec.names import required_tools
from cerebrum.workflows.context import Job, LevelContext
from cerebrum.workflows.errors import budget_exceeded
from cerebrum.workflows.levels.tool import wait_until_listed
from cerebrum.workflows.model_call import cap_waits
from cerebrum.workflows.model_call.send import CallInput, CallSender, OverBudget
from cerebrum.workflows.outages import OutageWaiter

_BRIEF_PATIENCE_S = 5.0
_PROBE = core.FallbackOptions(may_demote=False, last_resort=True, only_look=True)


async def get_answer(
    job: Job,
    ctx: LevelContext,
    call: CallInput,
    chain: FallbackChain,
    fallback: events.ModelFallback | None = None,
) -> tuple[Model, core.CallResult]:
    """Return the first answer. `fallback` says why an earlier call left the chain's last model."""
    loop = _FallbackLoop(job, ctx, call, chain)
    if isinstance(chain, CascadeChain):
        ctx.counters.model = None  # If this fails, no model of the cascade is left.
    with loop.waiter:
        model, result = await loop.run(fallback)
    ctx.counters.model = model.id
    return model, result


def _patience_s(ctx: LevelContext, call: CallInput) -> float:
    """In the middle of a tool loop, wait only briefly if a cascade has another model."""
    has_next = call.conversation and ctx.counters.untried[-1:] not in ([], [ctx.counters.model])
    return min(call.level.patience_s, _BRIEF_PATIENCE_S) if has_next else call.level.patience_s


class _FallbackLoop:
    def __init__(self, job: Job, ctx: LevelContext, call: CallInput, chain: FallbackChain) -> None:
        self._job, self._ctx, self._level, self._chain = job, ctx, call.level, chain
        self._summary = ctx.summary("wait for a model")
        self._patience_s = _patience_s(ctx, call)
        measured = job.ref.trial or ctx.scored
        down_patience_s = measured.down_patience_s if measured else None
        self.waiter = OutageWaiter(job, self._summary, self._patience_s, down_patience_s)
        self._call = CallSender(job, ctx, call, chain)
        self._fallbacks: list[events.ModelFallback] = []
        self._over_budget: OverBudget | None = None
        self._cap_message = ""
        self._answered_s_ago: float | None = None
        self._was_sent = self._skip_wait = False

    async def run(self, fallback: events.ModelFallback | None) -> tuple[Model, core.CallResult]:
        job, ctx, chain = self._job, self._ctx, self._chain
        inherited = fallback
        while model := chain.next() or await self._next_after_pause():
            if fallback and fallback.source != model.id:
                self._emit_fallback(fallback.model_copy(update={"to": model.id}))
            result = await _prepare_model(job, ctx, model) or await self._try(model)
            if isinstance(result, OverBudget) and result.cap_message:
                self._cap_message = result.cap_message
                chain.defer(model, "cap")
            elif isinstance(result, OverBudget):
                if job.is_short_of_experiments_money(result.need):
                    raise budget_exceeded(job.state.ledger, result.need, ctx.label)
                self._over_budget = result
                chain.defer(model, "budget")
            elif result.restarted_here:
                return model, result
            elif result.output:
                self.waiter.record_answer(model.id)
                # An answer from the journal may come from another model than the one just tried.
                models = job.plan.offer.models
                return next((m for m in models if m.id == result.model), model), result
            else:
                self._record_result(model, result)
                if isinstance(chain, CascadeChain) and self._patience_s:
                    await self._pause_briefly(chain, model)
            reason, message = chain.notes[model.id]
            fallback = events.ModelFallback(source=model.id, to="", reason=reason, message=message)
        gave_up = chain.waited_s is not None and not self._was_sent
        if fallback and fallback is not inherited and gave_up:
            self._emit_fallback(fallback)  # With no journal row, fixtures need this event.
        if any(reason == "cap" for reason, _ in chain.notes.values()):
            await cap_waits.end_job(job, self._cap_message)
        error = chain.error()
        if self._over_budget and error.code == ErrorCode.BUDGET_EXCEEDED:
            raise budget_exceeded(job.state.ledger, self._over_budget.need, ctx.label)
        raise CerebrumError(error.code, error.message)

    async def _try(self, model: Model) -> core.CallResult | OverBudget:
        """Call the model. If an MCP server cannot list its tools, wait for it and call again."""
        required = required_tools(self._level.tools, self._level.approve_tools)
        mcp_tools = [name for name in required if "." in name]
        try:
            return await self._call.run(model, self._chain.options_for(model))
        except CerebrumError as error:
            if (
                error.code != ErrorCode.TOOL_UNAVAILABLE
                or self._job.plan.format == 1
                or not mcp_tools
            ):
                raise
        await wait_until_listed(self._job, self._level, self._ctx, mcp_tools)
        return await self._call.run(model, self._chain.options_for(model))

    def _record_result(self, model: Model, result: core.CallResult) -> None:
        chain, self._skip_wait = self._chain, result.skip_wait
        if deferral := result.deferral:
            chain.defer(model, deferral.reason, deferral.wait_s)
            self._answered_s_ago = deferral.answered_s_ago
            if deferral.final and isinstance(chain, WaitingChain):
                chain.give_up(self._patience_s, model)
        elif failure := result.failure:
            self._was_sent = True
            is_free = not result.charges or result.charges[-1].amount == ZERO
            chain.record_failure(model, failure, is_free)
            if failure.fault == "reply_truncated":
                self._call.narrow_chain(model, result)

    async def _pause_briefly(self, chain: CascadeChain, model: Model) -> None:
        if (seconds := chain.brief_pause(model)) and not self._skip_wait:
            await self._job.sleep(seconds, self._summary)

    def _emit_fallback(self, event: events.ModelFallback) -> None:
        """Emit each distinct fallback once, since an outage repeats them in every round."""
        key = event.model_copy(update={"message": ""})
        if self._job.plan.format == 1 or key not in self._fallbacks:
            self._fallbacks.append(key)
            self._job.emit(self._ctx, event)

    async def _next_after_pause(self) -> Model | None:
        chain = self._chain
        try:
            if isinstance(chain, WaitingChain):
                return await self._wait_out(chain)
            if (seconds := chain.pause()) is None:
                return None
            await self._job.sleep(seconds, self._summary)
            return chain.next()
        except asyncio.CancelledError:
            why = chain.error().message
            self._job.wait_reason = f" Level '{self._ctx.label}' was waiting, as {why}"
            raise

    async def _wait_out(self, chain: WaitingChain) -> Model | None:
        waiter, patience_s = self.waiter, self._patience_s
        while pending := chain.pending_retries():
            if self._skip_wait and patience_s:
                # Wait only for deferrals, which let a sibling go first.
                if all(retry.cause == "quota" for retry in pending):
                    await self._job.sleep(min(retry.wait_s for retry in pending), self._summary)
                chain.resume(limits.MAX_SECONDS)
                return chain.next()
            waiter.record_failure(pending)
            if self._answered_s_ago is not None:
                waiter.record_other_answer(self._answered_s_ago)
                self._answered_s_ago = None
            if waiter.is_expired and patience_s:
                await self._probe_throttled(chain)
            if waiter.is_expired:
                chain.give_up(waiter.patience_s)
            else:
                chain.resume(await waiter.pause())
            if model := chain.next():
                return model
        return None

    async def _probe_throttled(self, chain: WaitingChain) -> None:
        """Before giving up on a throttled model, check whether it is answering other jobs."""
        for model in chain.throttled():
            result = await self._call.run(model, _PROBE)
            deferral = None if isinstance(result, OverBudget) else result.deferral
            if deferral and deferral.answered_s_ago is not None:
                self.waiter.record_other_answer(deferral.answered_s_ago)


async def _prepare_model(job: Job, ctx: LevelContext, model: Model) -> core.CallResult | None:
    """Download a local model's weights, once per job. Return a result only if that fails."""
    if model.weights is None:
        return None
    async with job.prepare_lock:
        if model.id not in job.prepared_models:
            request = core.PrepareModelRequest(job=job.ref, model=model)
            result = await job.run(core.PREPARE_MODEL, request, ctx, f"prepare {model.id}")
            job.prepared_models[model.id] = result
    failure = job.prepared_models[model.id].failure
    if failure and failure.fault != "model_not_found":
        del job.prepared_models[model.id]
    return core.CallResult(charges=[], failure=failure) if failure else None
