"""An `llm` level: reserve, call, settle, and move on to the next model if need be."""

from __future__ import annotations

from temporalio import workflow

from cerebrum import limits
from cerebrum.errors import CerebrumError
from cerebrum.models.entries import Model
from cerebrum.payloads import events, steps
from cerebrum.policy import ledger
from cerebrum.policy.fallback import Walk
from cerebrum.policy.ledger import NOTHING, Amount
from cerebrum.spec.scenario import LlmLevel
from cerebrum.workflows import prompts
from cerebrum.workflows.casting import cast, choose
from cerebrum.workflows.context import Job, Place
from cerebrum.workflows.endings import out_of_money
from cerebrum.workflows.produced import Produced
from cerebrum.workflows.tasks import finish

_DEFERRALS = {
    "quota": "its quota is spent for now",
    "rate_limited": "it asked to be left alone for a while",
    "unhealthy": "its provider has been failing",
}


async def ask_model(job: Job, level: LlmLevel, place: Place) -> Produced:
    casting = await cast(job, level, place)
    return await _Call(job, level, place, choose(job, level, place, casting), casting.role).answer()


class _Call:
    """One attempt's call: any number of sends, under one key of the journal."""

    def __init__(self, job: Job, level: LlmLevel, place: Place, walk: Walk, role: str) -> None:
        self._role = role
        self._walk = walk
        self._job = job
        self._level = level
        self._place = place
        self._charges: list[steps.Charge] = []
        self._unaffordable: Amount | None = None

    async def answer(self) -> Produced:
        job, place = self._job, self._place
        left: events.ModelFallback | None = None
        while model := self._walk.next() or await self._after_a_pause():
            if left and left.source != model.id:
                job.emit(place, left.model_copy(update={"to": model.id}))
            result = await self._prepare(model) or await self._afford(model)
            if result.output:
                return Produced(result.output, result.model, result.unusable)
            reason, message = self._move_on(model, result)
            left = events.ModelFallback(source=model.id, to="", reason=reason, message=message)
        if self._unaffordable:
            raise out_of_money(job.state.ledger, self._unaffordable, place.label)
        error = self._walk.error()
        raise CerebrumError(error.code, error.message)

    def _move_on(self, model: Model, result: steps.CallResult) -> tuple[str, str]:
        """Tell the walk why the model gave no answer, and return that as a code and in words."""
        if deferral := result.deferral:
            if deferral.reason == "unhealthy":
                self._walk.demote(model)
            else:
                self._walk.postpone(model, deferral.wait_s)
            return deferral.reason, _DEFERRALS[deferral.reason]
        if (failure := result.failure) is None:
            return "budget", "its worst case does not fit in what is left"
        if failure.fault == "reply_truncated":
            raise CerebrumError(failure.fault, failure.message)
        self._walk.failed(model, failure.fault, failure.message, failure.retry_after_s)
        return failure.fault, failure.message

    async def _after_a_pause(self) -> Model | None:
        if (seconds := self._walk.pause()) is not None:
            with self._job.clock.working():
                await workflow.sleep(
                    min(seconds, limits.MAX_SECONDS),
                    summary=f"{self._place.label}: wait for a model",
                )
        return self._walk.next()

    async def _prepare(self, model: Model) -> steps.CallResult | None:
        """Fetch a local model's weights, once in a job. Only a failure gives a result."""
        job = self._job
        if model.weights is None:
            return None
        async with job.preparing:
            if model.id not in job.prepared_models:
                request = steps.PrepareModelRequest(job=job.ref, model=model)
                job.prepared_models[model.id] = await job.run(
                    steps.PREPARE_MODEL, request, self._place, f"prepare {model.id}"
                )
        failure = job.prepared_models[model.id].failure
        if failure and failure.fault != "model_not_found":
            del job.prepared_models[model.id]
        return steps.CallResult(charges=[], failure=failure) if failure else None

    async def _afford(self, model: Model) -> steps.CallResult:
        """Call the model if the budget allows, with a lower output cap if it must."""
        purse = self._job.purse
        full_cap = ledger.output_cap(model, self._level.max_output_tokens)
        input_bound = 0  # Known once a step has rendered the prompt and found that it did not fit.
        while True:
            need = ledger.reservation(model, input_bound, full_cap)
            held = await purse.reserve(need, self._place.width)
            cap = ledger.affordable_cap(model, input_bound, full_cap, held) if input_bound else None
            # With no cap that fits, the step still runs: the journal may hold the answer.
            result = await self._send(model, cap or full_cap, held)
            cut_short = result.failure is not None and result.failure.fault == "reply_truncated"
            if cut_short and cap and cap < full_cap:
                raise out_of_money(purse.ledger, need, self._place.label)
            if result.output or result.failure or result.deferral:
                return result
            if input_bound and not cap:
                self._unaffordable = need
                return result
            input_bound = result.input_bound

    async def _send(self, model: Model, cap: int, held: Amount) -> steps.CallResult:
        job, level, place = self._job, self._level, self._place
        wording, scope = prompts.wording(job, place, self._role)
        request = steps.CallRequest(
            job=job.ref,
            level_id=level.id,
            path=place.path,
            wording=wording,
            system=level.system,
            scope=scope,
            model=model,
            reply_schema=level.reply_schema,
            enforce_schema=level.output_schema is not None,
            effort=level.effort,
            max_output_tokens=cap,
            ceiling=sum((charge.amount for charge in self._charges), held),
            sent_before=bool(self._charges),
            timeout_s=level.timeout_s,
            may_demote=self._walk.may_demote(model),
        )
        try:
            result = await job.run(steps.CALL_MODEL, request, place)
        except BaseException:
            await finish(self._settle_from_journal(held))
            raise
        self._settle(held, result.charges)
        return result

    async def _settle_from_journal(self, held: Amount) -> None:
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
