"""Sending one model call: reserving its cost, running the activity, and settling the charges."""

from dataclasses import dataclass

from cerebrum.catalog.entries import Model
from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.payloads import events
from cerebrum.payloads.activities import core
from cerebrum.payloads.activities.core import FallbackOptions
from cerebrum.payloads.budget import ZERO, Amount
from cerebrum.payloads.plan import PromptSpec
from cerebrum.payloads.scope import Scope
from cerebrum.policy import call_budget
from cerebrum.spec.scenario import LlmLevel
from cerebrum.workflows.cancellation import run_shielded
from cerebrum.workflows.context import Job, LevelContext
from cerebrum.workflows.errors import FatalJobError


@dataclass(frozen=True)
class OverBudget:
    need: Amount


@dataclass(frozen=True)
class CallInput:
    level: LlmLevel
    wording: PromptSpec
    scope: Scope
    conversation: core.Conversation | None = None


class CallSender:
    """All the sends under one journal key."""

    def __init__(self, job: Job, ctx: LevelContext, call: CallInput) -> None:
        self._job, self._ctx, self._input = job, ctx, call
        self._charges: list[core.Charge] = []

    async def run(self, model: Model, options: FallbackOptions) -> core.CallResult | OverBudget:
        """Call the model if the budget allows, lowering the output cap if necessary."""
        wanted = self._input.level.max_output_tokens
        full_cap = call_budget.output_cap(model, wanted)
        input_bound = 0  # Known once the activity has rendered the prompt and found it too costly.
        while True:
            need = call_budget.reservation(model, input_bound, full_cap)
            held = await self._job.reservations.reserve(need, self._ctx.width)
            cap = None
            if input_bound:
                cap = call_budget.fitted_cap(model, input_bound, wanted, held, options.last_resort)
            # Even if no cap fits, run the activity: the journal may hold the answer.
            result = await self._send(model, cap or full_cap, held, options)
            truncated = result.failure is not None and result.failure.fault == "reply_truncated"
            if truncated and cap and cap < full_cap:
                return OverBudget(need)
            if result.output or result.failure or result.deferral:
                return result
            if input_bound and not cap:
                return OverBudget(need)
            input_bound = result.input_bound

    async def _send(
        self, model: Model, cap: int, held: Amount, options: FallbackOptions
    ) -> core.CallResult:
        job, ctx, call = self._job, self._ctx, self._input
        level = call.level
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
            effort=level.effort,
            max_output_tokens=cap,
            ceiling=sum((charge.amount for charge in self._charges), held),
            sent_before=bool(self._charges),
            timeout_s=level.timeout_s,
            standing=options,
            tools=level.tools,
            conversation=call.conversation,
        )
        job.calls_in_flight[ctx.path] = None
        try:
            result = await job.run(core.CALL_MODEL, request, ctx)
        except BaseException as error:
            await run_shielded(self._settle_from_journal(held))
            if isinstance(error, CerebrumError) and error.code == ErrorCode.BUDGET_EXCEEDED:
                raise FatalJobError.of(error) from None
            raise
        finally:
            del job.calls_in_flight[ctx.path]
        self._settle(held, result.charges)
        return result

    async def _settle_from_journal(self, held: Amount) -> None:
        if stopping := self._job.stopping:
            self._settle(held, (await stopping).charges.get(self._ctx.path, []))
            return
        request = core.JournalRequest(job=self._job.ref, path=self._ctx.path)
        journal = await self._job.run(core.READ_CHARGES, request, self._ctx, "settle")
        self._settle(held, journal.charges)

    def _settle(self, held: Amount, charges: list[core.Charge]) -> None:
        self._job.state.ledger.release(held)
        for charge in charges[len(self._charges) :]:
            self._charges.append(charge)
            if charge.amount != ZERO:
                consumed = events.BudgetConsumed(
                    model=charge.model,
                    effort=charge.effort,
                    usage=charge.usage,
                    reasoning_tokens=charge.usage.reasoning if charge.usage else None,
                    estimated=charge.usage is None,
                )
                self._job.charge(self._ctx, charge.amount, consumed)
