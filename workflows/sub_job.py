"""A `scenario` level: a child workflow, which draws on its parent's money and gates."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from typing import Any

from temporalio import workflow
from temporalio.exceptions import (
    ApplicationError,
    ChildWorkflowError,
    FailureError,
    WorkflowAlreadyStartedError,
)

from cerebrum.errors import CerebrumError
from cerebrum.payloads import events, links, steps
from cerebrum.payloads.attributes import sub_job_id
from cerebrum.payloads.files import Files
from cerebrum.payloads.job import Fault, JobResult
from cerebrum.payloads.plan import Plan
from cerebrum.payloads.state import JobState
from cerebrum.payloads.value import Value
from cerebrum.policy.ledger import MICRO, NOTHING, Amount, Ledger
from cerebrum.policy.progress import Progress
from cerebrum.policy.verdicts import FAIL
from cerebrum.spec.scenario import Scenario, SubJobLevel
from cerebrum.workflows import prompts
from cerebrum.workflows.context import Job, Place
from cerebrum.workflows.endings import out_of_money
from cerebrum.workflows.produced import Produced
from cerebrum.workflows.tasks import finish, result_of, stop
from cerebrum.workflows.uplink import send


async def run_sub_job(job: Job, level: SubJobLevel, place: Place) -> Produced:
    scenario = job.plan.scenarios[level.scenario].scenario
    wording, scope = prompts.wording(job, place)
    request = steps.RenderRequest(
        job=job.ref,
        wording=wording,
        scope=scope,
        inputs=level.inputs,
        inputs_schema=scenario.inputs,
    )
    rendered = await job.run(steps.RENDER, request, place, f"prepare sub-job {scenario.id}")
    state = first_state(job, scenario, place, rendered)
    produced, files = await run_child(job, job.plan, place, state)
    if place.files.workspace:
        place.files.take(files.workspace, files.authors)
    return produced


async def run_child(job: Job, plan: Plan, place: Place, state: JobState) -> tuple[Produced, Files]:
    child = _Child(job, plan, place, state)
    result = await child.run()
    if result.error:
        if result.status == "budget_exceeded" and child.denied:
            raise out_of_money(job.state.ledger, child.denied, place.label)
        raise CerebrumError(result.error.code, f"sub-job {result.job_id}: {result.error.message}")
    back = child.handback
    failed = (level.id for level in result.levels if level.verdict == FAIL)
    if first := back.failed or next(failed, None):
        place.tally.failed_item = f"{place.label}/{first}"
    output = Value.of(None)
    if back.output:
        data = result.output["preview"] if result.output_ref else result.output
        output = back.output.model_copy(update={"data": data})
    if back.verdict and not job.fails(output.verdict):
        output.verdict = back.verdict
    warnings = [
        Fault(code=warning.code, message=f"In '{place.label}': {warning.message}")
        for warning in result.warnings
    ]
    return Produced(output, warnings=warnings), back.files


def first_state(job: Job, scenario: Scenario, place: Place, rendered: steps.Rendered) -> JobState:
    name = job.unique_name(place.label)
    ref = {
        "job_id": sub_job_id(job.ref.job_id, name),
        "scenario_id": scenario.id,
        "path": f"{place.path}/",
        "parent_id": job.ref.job_id,
    }
    return JobState(
        job=job.ref.model_copy(update=ref),
        prompt=rendered.prompt,
        inputs=rendered.inputs,
        compute=job.state.compute,
        budget=scenario.budget,
        ledger=Ledger(limit=NOTHING),
        progress=Progress(),
        files=place.files.model_copy(),
        may_run_unsandboxed=job.state.may_run_unsandboxed,
        confirmed_tests=list(job.state.confirmed_tests),
        name_prefix=f"{job.state.name_prefix}{name}/",
    )


class _Child:
    """The parent's side of one sub-job."""

    def __init__(self, job: Job, plan: Plan, place: Place, state: JobState) -> None:
        self._job = job
        self._plan = plan
        self._place = place
        self._state = state
        self._id = state.job.job_id
        self._held: Amount | None = None
        self._spent = NOTHING
        self._busy = False
        self._requests: dict[int, asyncio.Task[None]] = {}
        self._outages: list[str] = []
        self.handback = links.Handback()
        self.denied: Amount | None = None
        """Its latest request for money, if the parent could not meet it."""

    async def run(self) -> JobResult:
        self._set_busy(True)
        result = None
        try:
            while (handle := await self._start()) is None:
                await self._stop_earlier_run()
            result = await self._outcome(handle)
            return result
        finally:
            self._job.sub_jobs.pop(self._id, None)
            await finish(self._wind_up(result))

    async def _start(self) -> asyncio.Future[object] | None:
        """None if a workflow with its id is running."""
        self._job.sub_jobs[self._id] = self._receive
        async with self._job.slots:
            starting = asyncio.ensure_future(
                workflow.start_child_workflow(
                    self._state.job.scenario_id,
                    args=[self._job.sub_plan(self._plan, self._state.job.scenario_id), self._state],
                    id=self._id,
                    static_summary=self._place.label,
                    task_timeout=workflow.info().task_timeout,
                    # So that a sub-job whose parent is terminated still closes its own record.
                    parent_close_policy=workflow.ParentClosePolicy.REQUEST_CANCEL,
                )
            )
            try:
                return await finish(starting)
            except WorkflowAlreadyStartedError:
                return None
            except asyncio.CancelledError:
                with suppress(WorkflowAlreadyStartedError):
                    await stop([starting.result()])
                raise

    async def _stop_earlier_run(self) -> None:
        """A reset leaves the abandoned run's sub-job alive. Its answers stay in the journal."""
        del self._job.sub_jobs[self._id]
        await stop(self._requests.values())
        request = steps.StepRequest(job=self._state.job)
        await self._job.run(steps.CHECK_ID, request, self._place, "replace its earlier run")
        with suppress(FailureError):
            await workflow.get_external_workflow_handle(self._id).cancel()
        await workflow.sleep(1)

    async def _outcome(self, handle: asyncio.Future[Any]) -> JobResult:
        try:
            returned = await result_of(handle, abandon=lambda: self._job.leaves_sub_jobs)
            self.handback = links.Handback.model_validate(returned[links.HANDBACK])
            return JobResult.model_validate(returned)
        except ChildWorkflowError as error:
            if isinstance(error.cause, ApplicationError) and error.cause.details:
                return JobResult.model_validate(error.cause.details[0])
            raise CerebrumError("sub_job_stopped", f"sub-job {self._id}: {error.cause}") from None

    async def _wind_up(self, result: JobResult | None) -> None:
        await stop(self._requests.values())
        self._set_busy(False)
        self._set_outages([])
        if result:
            self._settle(Amount(micro_usd=round(result.cost_usd * MICRO), tokens=result.tokens))
            return
        if self._job.leaves_sub_jobs:
            return  # The job's end takes its whole cost from the journal.
        request = steps.JournalRequest(job=self._job.ref, path=self._state.job.path)
        self._settle((await self._job.run(steps.READ_SPENT, request, self._place, "settle")).amount)

    def _receive(self, message: links.Message) -> None:
        if message.kind in ("idle", "money"):
            self._settle(message.spent)
        if message.kind in ("idle", "busy"):
            self._set_busy(message.kind == "busy")
            if slot := self._place.slot:
                slot.take() if message.kind == "busy" else slot.pause()
        elif message.kind == "outages":
            self._set_outages(message.waiting_for)
        elif message.kind != "withdraw":
            self._requests[message.number] = asyncio.create_task(self._serve(message))
        elif request := self._requests.get(message.number):
            request.cancel()

    async def _serve(self, message: links.Message) -> None:
        reply = links.Reply(number=message.number, after_reset=self._job.ref.after_reset)
        if message.gate:
            request = message.gate.model_copy(update={"level_id": self._place.level_id})
            reply.decided = await self._job.gates.ask(request)
            if self._place.slot:
                await self._place.slot.resume()
        elif message.want:
            reply.granted = self._held = await self._job.purse.reserve(
                message.want, self._place.width
            )
            self.denied = None if message.want.within(self._held) else message.want
        await send(self._id, links.TO_SUB_JOB, reply)
        del self._requests[message.number]

    def _settle(self, spent: Amount) -> None:
        ledger = self._job.state.ledger
        if self._held is not None:
            ledger.release(self._held)
        more, self._held, self._spent = spent - self._spent, None, spent
        if more != NOTHING:
            self._job.charge(self._place, more, events.BudgetConsumed(sub_job=self._id))

    def _set_outages(self, outages: list[str]) -> None:
        self._job.change_outages(added=outages, removed=self._outages)
        self._outages = outages

    def _set_busy(self, busy: bool) -> None:
        self._job.clock.busy += busy - self._busy
        self._busy = busy
