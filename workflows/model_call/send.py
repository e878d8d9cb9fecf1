"""Sending one model call: reserving its cost, running the activity, and settling the charges."""

from collections import Counter
from dataclasses import dataclass

from cerebrum.catalog.entries import Model
from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.payloads import events
from cerebrum.payloads.activities import core
from cerebrum.payloads.activities.core import FallbackOptions
from cerebrum.payloads.budget import ZERO, Amount
from cerebrum.payloads.messages import FilePart
from cerebrum.payloads.plan import PromptSpec
from cerebrum.payloads.scope import Scope
from cerebrum.payloads.state.levels import CutHistory
from cerebrum.policy import call_budget
from cerebrum.policy.call_size import CallSize, CallSizer, prefers_lower_cap
from cerebrum.policy.fallback import FallbackChain
from cerebrum.spec.names import required_tools
from cerebrum.spec.scenario import LlmLevel
from cerebrum.workflows.cancellation import run_shielded
from cerebrum.workflows.context import Job, LevelContext
from cerebrum.workflows.errors import FatalJobError
from cerebrum.workflows.model_call import cap_waits

_MAX_OVERFLOWS = 12
_MAX_CUTS = 8


@dataclass(frozen=True)
class OverBudget:
    need: Amount
    cap_message: str | None = None
    """Set if it is the tenant's cap that the call does not fit, and not the job's budget."""


@dataclass(frozen=True)
class CallInput:
    level: LlmLevel
    wording: PromptSpec
    scope: Scope
    conversation: core.Conversation | None = None
    abandoned: tuple[core.Conversation, ...] = ()
    next_path: str | None = None
    files: tuple[FilePart, ...] = ()


class CallSender:
    """All the sends under one journal key."""

    def __init__(self, job: Job, ctx: LevelContext, call: CallInput, chain: FallbackChain) -> None:
        self._job, self._ctx, self._input, self._chain = job, ctx, call, chain
        self._adapts = job.plan.format >= 2
        self._charges: list[core.Charge] = []
        self._sizers: dict[str, CallSizer] = {}
        self._overflows: Counter[str] = Counter()
        self._shortenings = 0
        self._waited_for_cap = False

    async def run(self, model: Model, options: FallbackOptions) -> core.CallResult | OverBudget:
        """Call the model, and again at another size if that could mend a cut or an overflow."""
        sizer = self._sizer(model)
        while True:
            full = sizer.full
            result, size, need = await self._send_within_budget(model, options)
            if result.cap_refusal:
                return OverBudget(need, result.cap_refusal.message)
            if size is None:
                return OverBudget(need)
            fault = result.failure and result.failure.fault
            if fault == "context_overflow" and self._adapts and self._shrink(model, result):
                continue
            if fault == "reply_truncated" and self._adapts and self._grow(model, result, size):
                continue
            if fault == "reply_truncated" and size != full:
                return OverBudget(need)
            return result

    def narrow_chain(self, model: Model, result: core.CallResult) -> None:
        """After a cut reply, keep only the candidates that could do better."""
        sizer, cut = self._sizer(model), result.cut
        if cut and sizer.blames_reasoning(CallSize(cut.cap, cut.effort), cut.reasoning_tokens):
            return  # Any other model may reason less.
        if sizer.is_limited_by_context:
            self._chain.require_larger_context(model)
        else:
            self._chain.require_larger_cap(model, self._input.level.max_output_tokens)

    def _sizer(self, model: Model) -> CallSizer:
        if model.id not in self._sizers:
            history = self._history(model) if self._adapts else None
            self._sizers[model.id] = CallSizer(model, self._input.level, history)
        return self._sizers[model.id]

    def _history(self, model: Model) -> CutHistory:
        return self._ctx.counters.cuts.get(model.id) or CutHistory()

    async def _send_within_budget(
        self, model: Model, options: FallbackOptions
    ) -> tuple[core.CallResult, CallSize | None, Amount]:
        """Return the result, its size (None if none fits), and the cost of the full size."""
        sizer, count_input = self._sizer(model), False
        input_bound = 0  # Known once the activity has rendered the prompt and found it too costly.
        await cap_waits.before_call(self._job)
        while True:
            need = call_budget.reservation(model, input_bound, sizer.full.cap)
            reserved = await self._job.reservations.reserve(need, self._ctx.width)
            size: CallSize | None = sizer.full
            if input_bound and not need.within(reserved):
                if self._adapts and not count_input:
                    count_input = True  # Before giving anything up, try a tighter bound.
                else:
                    is_last = options.last_resort or self._job.is_short_of_experiments_money(need)
                    size = sizer.fitted(input_bound, reserved, is_last)
            # Even if no size fits, run the activity: the journal may hold the answer.
            result = await self._send(model, size or sizer.full, reserved, options, count_input)
            if (refusal := result.cap_refusal) and refusal.message is None:
                self._waited_for_cap = True
                await cap_waits.wait_for_turn(self._job, refusal.wait_s)
                continue
            cap_waits.after_call(self._job)
            if (
                result.output
                or result.failure
                or result.deferral
                or result.restarted_here
                or refusal
            ):
                return result, size or sizer.full, need
            if size is None:
                return result, None, need
            input_bound = result.input_bound

    def _grow(self, model: Model, result: core.CallResult, size: CallSize) -> bool:
        """Remember a cut reply, and return whether another size could do better."""
        if (cut := result.cut) is None:
            return False
        sizer, sent = self._sizer(model), CallSize(cut.cap, cut.effort)
        history = self._ctx.counters.cuts.setdefault(model.id, sizer.history or CutHistory())
        if cut not in history.requests:
            history.requests = [*history.requests, cut][-_MAX_CUTS:]
        if cut.cap < size.cap:
            sizer.limit_cap(cut.cap)
        usage = result.charges[-1].usage if result.charges else None
        if usage and sizer.use_whole_context(sent, usage.prompt):
            return True
        return sizer.blames_reasoning(sent, cut.reasoning_tokens) and sizer.make_room(sent)

    def _shrink(self, model: Model, result: core.CallResult) -> bool:
        """After an overflow, lower the cap or shorten the conversation. False if neither helps."""
        overflow = result.overflow
        fitting_cap = result.failure.fitting_cap if result.failure else None
        self._overflows[model.id] += 1
        if overflow is None or self._overflows[model.id] > _MAX_OVERFLOWS:
            return False
        # If it was billed, the prompt was taken and the reply ran out of context.
        was_refused = bool(result.charges) and result.charges[-1].amount == ZERO
        if overflow.next_to_cut and not (was_refused and prefers_lower_cap(overflow, fitting_cap)):
            self._shortenings += 1
            return True
        # With no sign that the cap is the cause, a larger context is the likelier cure.
        suspects_cap = fitting_cap is not None or overflow.may_exceed_context
        if was_refused and (suspects_cap or not self._chain.has_larger_context(model)):
            return self._sizer(model).lower_cap(overflow.cap, fitting_cap)
        return False

    async def _send(
        self, model: Model, size: CallSize, reserved: Amount, options: FallbackOptions, count: bool
    ) -> core.CallResult:
        job, ctx, call = self._job, self._ctx, self._input
        level = call.level
        history = job.state.history if level.history else None
        request = core.CallRequest(
            job=job.ref,
            level_id=level.id,
            path=ctx.path,
            wording=call.wording,
            system=level.system,
            scope=call.scope,
            model=model,
            reply_schema=level.reply_schema,
            enforce_schema=level.output_schema is not None,
            verdict_tested=level.id in job.planned.tested_verdicts,
            effort=size.effort,
            max_output_tokens=size.cap,
            temperature=level.temperature,
            top_p=level.top_p,
            stop=level.stop_sequences,
            ceiling=sum((charge.amount for charge in self._charges), reserved),
            sent_before=bool(self._charges),
            timeout_s=level.timeout_s,
            standing=options,
            tools=required_tools(level.tools, level.approve_tools),
            files=list(call.files),
            history=history,
            history_budget=reserved if history else None,
            conversation=call.conversation,
            abandoned=list(call.abandoned),
            next_path=call.next_path,
            shortenings=self._shortenings,
            count_input=count,
            level_cap=level.max_output_tokens,
            waited_for_cap=self._waited_for_cap,
            cut_requests=self._history(model).requests,
        )
        job.calls_in_flight[ctx.path] = None
        try:
            result = await job.run(core.CALL_MODEL, request, ctx, f"call {model.id}")
        except BaseException as error:
            await run_shielded(self._settle_from_journal(reserved))
            if isinstance(error, CerebrumError) and error.code == ErrorCode.BUDGET_EXCEEDED:
                raise FatalJobError.of(error) from None
            raise
        finally:
            del job.calls_in_flight[ctx.path]
        if result.history_cut:
            job.emit(ctx, result.history_cut)
        self._settle(reserved, result.charges)
        return result

    async def _settle_from_journal(self, reserved: Amount) -> None:
        if stopping := self._job.stopping:
            self._settle(reserved, (await stopping).charges.get(self._ctx.path, []))
            return
        request = core.JournalRequest(job=self._job.ref, path=self._ctx.path)
        journal = await self._job.run(core.READ_CHARGES, request, self._ctx, "settle")
        self._settle(reserved, journal.charges)

    def _settle(self, reserved: Amount, charges: list[core.Charge]) -> None:
        self._job.state.ledger.release(reserved)
        for charge in charges[len(self._charges) :]:
            self._charges.append(charge)
            if charge.amount != ZERO:
                consumed = events.BudgetConsumed(
                    model=charge.model,
                    effort=charge.effort,
                    usage=charge.usage,
                    reasoning_tokens=charge.usage.reasoning if charge.usage else None,
                    estimated=charge.usage is None or charge.usage.is_bound,
                )
                self._job.charge(self._ctx, charge.amount, consumed)
