"""One call: its sends, under one key of the journal, each reserved in advance."""

from __future__ import annotations

from dataclasses import dataclass

from cerebrum.errors import CerebrumError
from cerebrum.models.entries import Model
from cerebrum.payloads import events, steps
from cerebrum.payloads.plan import Wording
from cerebrum.payloads.scope import Scope
from cerebrum.policy import ledger
from cerebrum.policy.fallback import Standing
from cerebrum.policy.ledger import NOTHING, Amount
from cerebrum.spec.scenario import LlmLevel
from cerebrum.workflows.context import Job, Place
from cerebrum.workflows.endings import JobEnd
from cerebrum.workflows.tasks import finish


@dataclass(frozen=True)
class TooDear:
    need: Amount


@dataclass(frozen=True)
class Question:
    level: LlmLevel
    wording: Wording
    scope: Scope
    conversation: steps.Conversation | None = None


class Call:
    def __init__(self, job: Job, place: Place, question: Question) -> None:
        self._job = job
        self._place = place
        self._question = question
        self._charges: list[steps.Charge] = []

    async def to(self, model: Model, standing: Standing) -> steps.CallResult | TooDear:
        """Call the model if the budget allows, with a lower output cap if it must."""
        wanted = self._question.level.max_output_tokens
        full_cap = ledger.output_cap(model, wanted)
        input_bound = 0  # Known once a step has rendered the prompt and found that it did not fit.
        while True:
            need = ledger.reservation(model, input_bound, full_cap)
            held = await self._job.purse.reserve(need, self._place.width)
            cap = None
            if input_bound:
                cap = ledger.fitted_cap(model, input_bound, wanted, held, standing.last_resort)
            # With no cap that fits, the step still runs: the journal may hold the answer.
            result = await self._send(model, cap or full_cap, held, standing)
            cut_short = result.failure is not None and result.failure.fault == "reply_truncated"
            if cut_short and cap and cap < full_cap:
                return TooDear(need)
            if result.output or result.failure or result.deferral:
                return result
            if input_bound and not cap:
                return TooDear(need)
            input_bound = result.input_bound

    async def _send(
        self, model: Model, cap: int, held: Amount, standing: Standing
    ) -> steps.CallResult:
        job, place, question = self._job, self._place, self._question
        level = question.level
        request = steps.CallRequest(
            job=job.ref,
            level_id=level.id,
            path=place.path,
            wording=question.wording,
            system=level.system,
            scope=question.scope,
            model=model,
            reply_schema=level.reply_schema,
            enforce_schema=level.output_schema is not None,
            verdict_tested=level.id in job.planned.tested_verdicts,
            effort=level.effort,
            max_output_tokens=cap,
            ceiling=sum((charge.amount for charge in self._charges), held),
            sent_before=bool(self._charges),
            timeout_s=level.timeout_s,
            standing=standing,
            tools=level.tools,
            conversation=question.conversation,
        )
        job.calls_in_flight[place.path] = None
        try:
            result = await job.run(steps.CALL_MODEL, request, place)
        except BaseException as error:
            await finish(self._settle_from_journal(held))
            if isinstance(error, CerebrumError) and error.code == "budget_exceeded":
                raise JobEnd(error.code, error.message) from None
            raise
        finally:
            del job.calls_in_flight[place.path]
        self._settle(held, result.charges)
        return result

    async def _settle_from_journal(self, held: Amount) -> None:
        if stopping := self._job.stopping:
            self._settle(held, (await stopping).charges.get(self._place.path, []))
            return
        request = steps.JournalRequest(job=self._job.ref, path=self._place.path)
        found = await self._job.run(steps.READ_CHARGES, request, self._place, "settle")
        self._settle(held, found.charges)

    def _settle(self, held: Amount, charges: list[steps.Charge]) -> None:
        self._job.state.ledger.release(held)
        for charge in charges[len(self._charges) :]:
            self._charges.append(charge)
            if charge.amount != NOTHING:
                consumed = events.BudgetConsumed(
                    model=charge.model,
                    effort=charge.effort,
                    usage=charge.usage,
                    reasoning_tokens=charge.usage.reasoning if charge.usage else None,
                    estimated=charge.usage is None,
                )
                self._job.charge(self._place, charge.amount, consumed)
