"""The `scenario` level: a child workflow that uses its parent's budget, gates and events."""

import asyncio
from contextlib import suppress
from typing import Any

from temporalio import exceptions, workflow

from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.payloads import events, signals
from cerebrum.payloads.activities import core
from cerebrum.payloads.budget import MICRO, ZERO, Amount, Ledger
from cerebrum.payloads.job import Fault, JobResult
from cerebrum.payloads.plan import Plan
from cerebrum.payloads.search_attributes import sub_job_id
from cerebrum.payloads.state.job import JobProgress, JobState
from cerebrum.payloads.user_metadata import job_details
from cerebrum.payloads.value import FAIL, Value
from cerebrum.payloads.workspace import WorkingFiles
from cerebrum.policy.outages import is_down
from cerebrum.spec.scenario import Scenario, SubJobLevel
from cerebrum.util.values import as_text
from cerebrum.workflows.cancellation import cancel_all, result_of, run_shielded
from cerebrum.workflows.context import Job, LevelContext
from cerebrum.workflows.errors import budget_exceeded
from cerebrum.workflows.gates.gate_context import as_parents_request
from cerebrum.workflows.levels import prompts
from cerebrum.workflows.levels.results import AttemptOutput
from cerebrum.workflows.model_call import cap_waits
from cerebrum.workflows.parent_channel import send


async def run_scenario_level(job: Job, level: SubJobLevel, ctx: LevelContext) -> AttemptOutput:
    scenario = job.plan.scenarios[level.scenario].scenario
    wording, scope = prompts.prompt_for(job, ctx)
    schema = scenario.inputs
    request = core.RenderRequest(
        job=job.ref, wording=wording, scope=scope, inputs=level.inputs, inputs_schema=schema
    )
    rendered = await job.run(core.RENDER, request, ctx, f"prepare sub-job {scenario.id}")
    state = initial_state(job, scenario, ctx, rendered)
    attempt, files = await run_sub_job(job, job.plan, ctx, state)
    if ctx.files.workspace:
        ctx.files.advance(files.workspace, files.authors)
    return attempt


async def run_sub_job(
    job: Job, plan: Plan, ctx: LevelContext, state: JobState
) -> tuple[AttemptOutput, WorkingFiles]:
    child = SubJobRunner(job, plan, ctx, state)
    result = await child.run()
    if result.error:
        if result.error.code == ErrorCode.CAP_EXCEEDED:
            await cap_waits.end_job(job, result.error.message)
        if result.status == "budget_exceeded" and child.denied:
            raise budget_exceeded(job.state.ledger, child.denied, ctx.label)
        raise CerebrumError(result.error.code, f"sub-job {result.job_id}: {result.error.message}")
    returned = child.returned
    ctx.files.checks |= returned.files.checks
    # Under plan format 1, `returned.failed` is never set.
    failed = (level.id for level in result.levels if level.verdict == FAIL)
    if first := returned.failed or next(failed, None):
        ctx.counters.failed_item = f"{ctx.label}/{first}"
    output = child.output_of(result)
    if returned.verdict and not job.outcome_of(output.verdict).failed:
        output.verdict = returned.verdict
    warnings = [
        Fault(code=warning.code, message=f"In '{ctx.label}': {warning.message}")
        for warning in result.warnings
    ]
    return AttemptOutput(output, warnings=warnings), returned.files


def initial_state(
    job: Job, scenario: Scenario, ctx: LevelContext, rendered: core.RenderResult
) -> JobState:
    name = job.unique_name(ctx.label)
    ref = {
        "job_id": sub_job_id(job.ref.job_id, name),
        "scenario_id": scenario.id,
        "path": f"{ctx.path}/",
        "parent_id": job.ref.job_id,
    }
    return JobState(
        job=job.ref.model_copy(update=ref),
        prompt=rendered.prompt,
        inputs=rendered.inputs,
        compute=job.state.compute,
        budget=scenario.budget,
        ledger=Ledger(limit=ZERO),
        progress=JobProgress(),
        files=ctx.files.model_copy(),
        input_files=job.state.input_files,
        session=job.state.session,
        history=job.state.history,
        may_run_unsandboxed=job.state.may_run_unsandboxed,
        confirmed_tests=list(job.state.confirmed_tests),
        outer_visits=job.state.visits,
        name_prefix=f"{job.state.name_prefix}{name}/",
    )


class SubJobRunner:
    """The parent's side of one sub-job."""

    def __init__(
        self, job: Job, plan: Plan, ctx: LevelContext, state: JobState, held: Amount | None = None
    ) -> None:
        """`held` is money that the parent has already reserved, and put in the sub-job's ledger."""
        self._job, self._plan, self._ctx, self._state = job, plan, ctx, state
        self._id = state.job.job_id
        self._held = held
        self._spent = ZERO
        self._busy = False
        self._requests: dict[int, asyncio.Task[None]] = {}
        self._outages: list[str] = []
        self.returned = signals.SubJobReturn()
        self.denied: Amount | None = None
        """The sub-job's latest request for money, if the parent could not grant it."""
        self.waited_s = 0.0
        """How long its requests for money have waited."""
        self.met_outage = False
        """Whether it has waited for a model or a service that was down."""

    def output_of(self, result: JobResult) -> Value:
        if self.returned.output is None:
            return Value.of(None)
        data = result.output["preview"] if result.output_ref else result.output
        return self.returned.output.model_copy(update={"data": data})

    async def run(self) -> JobResult:
        self._set_busy(True)
        result = None
        try:
            while (handle := await self._start()) is None:
                await self._stop_earlier_run()
            result = await self._result(handle)
            return result
        finally:
            self._job.sub_jobs.pop(self._id, None)
            await run_shielded(self._clean_up(result))

    async def _start(self) -> asyncio.Future[object] | None:
        """Start the child workflow. Return None if a workflow with its id is already running."""
        self._job.sub_jobs[self._id] = self._receive
        scenario_id, request = self._state.job.scenario_id, as_text(self._state.prompt.data)
        async with self._job.slots:
            starting = asyncio.ensure_future(
                workflow.start_child_workflow(
                    scenario_id,
                    args=[self._job.sub_plan(self._plan, scenario_id), self._state],
                    id=self._id,
                    static_summary=self._ctx.summary(f"run {scenario_id}"),
                    static_details=job_details(scenario_id, request, {}),
                    task_timeout=workflow.info().task_timeout,
                    # So that a sub-job whose parent is terminated still closes its own record.
                    parent_close_policy=workflow.ParentClosePolicy.REQUEST_CANCEL,
                )
            )
            try:
                return await run_shielded(starting)
            except exceptions.WorkflowAlreadyStartedError:
                return None
            except asyncio.CancelledError:
                with suppress(exceptions.WorkflowAlreadyStartedError):
                    await cancel_all([starting.result()])
                raise

    async def _stop_earlier_run(self) -> None:
        """Cancel the sub-job that a reset left running. Its answers stay in the journal."""
        del self._job.sub_jobs[self._id]
        await cancel_all(self._requests.values())
        request = core.ActivityRequest(job=self._state.job)
        await self._job.run(core.CHECK_ID, request, self._ctx, "replace its earlier run")
        with suppress(exceptions.FailureError):
            await workflow.get_external_workflow_handle(self._id).cancel()
        await workflow.sleep(1, summary=self._ctx.summary("wait for its earlier run to stop"))

    async def _result(self, handle: asyncio.Future[Any]) -> JobResult:
        try:
            data = await result_of(handle, abandon=lambda: self._job.abandons_sub_jobs)
            self.returned = signals.SubJobReturn.model_validate(data[signals.RETURN_KEY])
            return JobResult.model_validate(data)
        except exceptions.ChildWorkflowError as error:
            if isinstance(error.cause, exceptions.ApplicationError) and error.cause.details:
                return JobResult.model_validate(error.cause.details[0])
            raise CerebrumError(
                ErrorCode.SUB_JOB_STOPPED, f"sub-job {self._id}: {error.cause}"
            ) from None

    async def _clean_up(self, result: JobResult | None) -> None:
        await cancel_all(self._requests.values())
        self._set_busy(False)
        self._set_outages([])
        if result:
            self._settle(Amount(micro_usd=round(result.cost_usd * MICRO), tokens=result.tokens))
            return
        if self._job.abandons_sub_jobs:
            return  # The job's final cost is read from the journal.
        request = core.JournalRequest(job=self._job.ref, path=self._state.job.path)
        self._settle((await self._job.run(core.READ_SPENT, request, self._ctx, "settle")).amount)

    def _receive(self, message: signals.SubJobMessage) -> None:
        if message.kind in ("idle", "money"):
            self._settle(message.spent)
        if message.kind in ("idle", "busy"):
            self._set_busy(message.kind == "busy")
            if slot := self._ctx.slot:
                if message.kind == "busy":
                    slot.take()
                else:
                    slot.pause()
        elif message.kind == "outages":
            self._set_outages(message.waiting_for)
        elif message.kind != "withdraw":
            self._requests[message.number] = asyncio.create_task(self._serve(message))
        elif request := self._requests.get(message.number):
            request.cancel()

    async def _serve(self, message: signals.SubJobMessage) -> None:
        reply = signals.ParentReply(number=message.number, after_reset=self._job.ref.after_reset)
        if message.gate:
            request = as_parents_request(self._job, self._ctx, message.gate)
            reply.decided = await self._job.gates.ask(request)
            if self._ctx.slot:
                await self._ctx.slot.resume()
        elif message.wait:
            position = {"level_id": self._ctx.level_id, "item": self._ctx.item_index}
            wait = message.wait.model_copy(update=position)
            reply.waited = await self._job.waits.wait(wait)
            if self._ctx.slot:
                await self._ctx.slot.resume()
        elif message.want:
            asked_at = workflow.time()
            self._held = await self._job.reservations.reserve(message.want, self._ctx.width)
            self.waited_s += workflow.time() - asked_at
            reply.granted = self._held
            self.denied = None if message.want.within(self._held) else message.want
        await send(self._id, signals.TO_SUB_JOB, reply)
        del self._requests[message.number]

    def _settle(self, spent: Amount) -> None:
        ledger = self._job.state.ledger
        if self._held is not None:
            ledger.release(self._held)
        added, self._held, self._spent = spent - self._spent, None, spent
        if added != ZERO:
            self._job.charge(self._ctx, added, events.BudgetConsumed(sub_job=self._id))

    def _set_outages(self, outages: list[str]) -> None:
        self._job.change_outages(added=outages, removed=self._outages)
        self._outages = outages
        self.met_outage |= any(map(is_down, outages))

    def _set_busy(self, busy: bool) -> None:
        self._job.timer.busy += busy - self._busy
        self._busy = busy
