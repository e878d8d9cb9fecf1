"""The job workflow. It is dynamic: a scenario's id is its type, so a new one needs no deploy."""

import asyncio
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ActivityError, ApplicationError

from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.payloads import events, signals
from cerebrum.payloads.activities import core
from cerebrum.payloads.activities.stop import STOP_CALLS, StopRequest
from cerebrum.payloads.budget import ZERO, Amount
from cerebrum.payloads.job import UNFINISHED, Fault, JobResult, ScenarioStamp, Status
from cerebrum.payloads.memo import STARTED_BY_MEMO
from cerebrum.payloads.plan import Plan
from cerebrum.payloads.state.job import JobRef, JobState
from cerebrum.payloads.value import FAIL, Value
from cerebrum.spec.skipped import SKIPPED
from cerebrum.workflows import watchers
from cerebrum.workflows.brain.runner import run_brain
from cerebrum.workflows.cancellation import cancel_all, run_shielded
from cerebrum.workflows.context import Job
from cerebrum.workflows.current_details import describe_job, serve_details
from cerebrum.workflows.errors import ContinueAsNew, FatalJobError, to_cerebrum_error
from cerebrum.workflows.gates.manager import GateManager
from cerebrum.workflows.inbox import Inbox
from cerebrum.workflows.interpreter import interpret
from cerebrum.workflows.recorder import UNTIL_STORED, EventRecorder
from cerebrum.workflows.turns import wait_for_turn

# Temporal takes about 0.1 s to end each, and their calls have already been stopped.
_MAX_AWAITED_SUB_JOBS = 10
_LIMIT = re.compile(r"(max_cost_usd|max_tokens|max_duration_s): the job has")
_STATUS_CODES: tuple[Status, ...] = ("rejected", "budget_exceeded", "cancelled")


@workflow.defn(dynamic=True)
class JobWorkflow:
    def __init__(self) -> None:
        self._recorder = EventRecorder(self._status_and_spend)
        self._gates = GateManager(self._recorder)
        self._inbox = Inbox(self._recorder)
        self._ref: JobRef | None = None
        self._job: Job | None = None
        self._result: JobResult | None = None
        serve_details(lambda: describe_job(self._job, self._result))

    @property
    def tenant(self) -> str | None:
        return self._ref.tenant if self._ref else None

    @workflow.run
    async def run(self, args: Sequence[RawValue]) -> dict[str, Any]:
        output = None
        try:
            output = await self._run_with_timer(await run_shielded(self._open(args)))
            result = self._snapshot("succeeded")
            if output:
                result.output, result.output_ref = output.public(), output.ref
        except ContinueAsNew:
            assert self._job is not None
            self._job.state.duration_s = self._job.timer.used_s
            workflow.continue_as_new(args=[self._job.plan, self._job.state])
        except asyncio.CancelledError:
            result = self._failed("cancelled", "The job was cancelled.")
        except (FatalJobError, CerebrumError) as error:
            result = self._failed(error.code, error.message)
        except Exception as error:
            # Left to Temporal, a bug here would be retried for ever while the job looks alive.
            workflow.logger.exception("The job failed on an internal error")
            result = self._failed(ErrorCode.INTERNAL_ERROR, f"{type(error).__name__}: {error}")

        self._result = result
        with suppress(asyncio.CancelledError):  # The result is already final.
            await run_shielded(self._end(result))
        result = self._result
        if result.status == "cancelled":
            raise asyncio.CancelledError
        if result.error:
            code, message = result.error.code, result.error.message
            raise ApplicationError(message, result.model_dump(), type=code, non_retryable=True)
        return result.model_dump() | self._return_to_parent(output)

    @workflow.query
    def status(self) -> dict[str, Any]:
        return (self._result or self._snapshot(self._status_and_spend()[0])).model_dump()

    # Dynamic and raw, because Temporal silently drops a signal that it cannot decode.
    @workflow.signal(dynamic=True)
    def signal(self, name: str, args: Sequence[RawValue]) -> None:
        job = self._job
        if name == signals.EVENT and not (job and job.plan.format == 1):
            self._inbox.receive(_json_texts(args))
            return
        if name == signals.CHECK_TURN and not (job and job.plan.format == 1):
            if job:  # Otherwise it has yet to check for the first time.
                job.should_check_turn = True
            return
        if name not in (signals.TO_PARENT, signals.TO_SUB_JOB, signals.FORWARDED_EVENTS):
            self._gates.submit(name, _json_texts(args))
            return
        with suppress(ValueError):
            body = "".join(text or "" for text in _json_texts(args))
            if name == signals.FORWARDED_EVENTS:
                self._inbox.state.unread += signals.ForwardedEvents.model_validate_json(body).texts
            elif job and job.parent and name == signals.TO_SUB_JOB:
                job.parent.receive(signals.ParentReply.model_validate_json(body))
            elif job:
                message = signals.SubJobMessage.model_validate_json(body)
                if receive := job.sub_jobs.get(message.job_id):
                    receive(message)

    @workflow.update(dynamic=True)
    async def update(self, name: str, args: Sequence[RawValue]) -> dict[str, Any]:
        return (await self._gates.receipt(self._gates.submit(None, _json_texts(args)))).model_dump()

    @update.validator
    def _validate_update(self, name: str, args: Sequence[RawValue]) -> None:
        if name != "decide":
            raise ValueError("A job takes one update: `decide`.")

    async def _open(self, args: Sequence[RawValue]) -> Job:
        info = workflow.info()
        if len(args) == 2 and (info.parent or info.continued_run_id):
            convert = workflow.payload_converter().from_payload
            plan, state = convert(args[0].payload, Plan), convert(args[1].payload, JobState)
            if not state.started:
                stamp = plan.scenarios[state.job.scenario_id].stamp
                opening = core.OpenSubJobRequest(state=state, scenario=stamp)
                state.stock = await _run_local(core.OPEN_SUB_JOB, opening, "open the job")
        else:
            request = core.OpenRequest(
                job_id=info.workflow_id,
                scenario_id=info.workflow_type,
                root_run=info.first_execution_run_id,
                arguments=_json_texts(args),
                cron=bool(info.cron_schedule),
                started_by=_started_by(),
            )
            opened = await _run_local(core.OPEN_JOB, request, "compile the scenario")
            self._ref = opened.job
            if opened.refusal:
                raise FatalJobError.of(opened.refusal)
            assert opened.plan is not None and opened.state is not None
            plan, state = opened.plan, opened.state

        self._ref = state.job
        state.job.after_reset |= info.run_id != info.original_execution_run_id
        job = self._job = Job(plan, state, self._recorder, self._gates, self._inbox)
        if not state.started:
            state.started = True
            started = events.ScenarioStarted(
                scenario=job.planned.stamp,
                tenant=job.ref.tenant,
                compute=state.compute,
                budget=state.budget,
                forked_from=state.fork,
                retry_of=state.retry_of,
            )
            self._recorder.emit(started, first=True)
        return job

    async def _run_with_timer(self, job: Job) -> Value | None:
        limit_s = job.state.budget.max_duration_s
        body = asyncio.create_task(_interpret(job))
        timer = asyncio.create_task(_wait_until_spent(job, limit_s))
        helpers = [asyncio.create_task(work) for work in watchers.for_job(job)]
        try:
            done, _ = await workflow.wait([body, timer, *helpers], return_when="FIRST_COMPLETED")
        finally:
            if job.plan.format >= 2 and not body.done() and (job.calls_in_flight or job.sub_jobs):
                # One write stops every call. Cancelling each would wait for its heartbeat.
                request = StopRequest(job=job.ref, paths=list(job.calls_in_flight))
                job.stopping = asyncio.create_task(
                    _run_local(STOP_CALLS, request, "stop its calls")
                )
                job.abandons_sub_jobs = len(job.sub_jobs) > _MAX_AWAITED_SUB_JOBS
            try:
                await cancel_all([body, timer])
                if job.stopping:
                    await run_shielded(job.stopping)
            finally:
                await cancel_all(helpers)
        first = done[0].result()  # A helper ends only by raising.
        if done[0] is timer:
            message = f"max_duration_s: the job has worked for {limit_s:g} s.{job.wait_reason}"
            raise FatalJobError(ErrorCode.BUDGET_EXCEEDED, message)
        return first

    async def _end(self, result: JobResult) -> None:
        if self._ref is None:
            return  # The id belongs to another job, whose record must not change.
        stamp, status = result.scenario, result.status
        self._recorder.emit(
            events.ScenarioFailed(scenario=stamp, status=status, error=result.error)
            if result.error
            else events.ScenarioFinished(scenario=stamp, status=status)
        )
        self._recorder.emit(events.Final(**dict(result)))
        with self._recorder.batch(limit=None) as batch:
            reply = self._job and self._job.reply
            request = core.EndRequest(job=self._ref, events=batch, result=result, reply=reply)
        try:
            self._result = (await _run_local(core.END_JOB, request, "record the end")).result
        except CerebrumError as error:
            # Whatever Postgres refused must not keep the job open.
            self._result = self._failed(ErrorCode.INTERNAL_ERROR, f"Storing the end: {error}")
            request.result, request.events.events = self._result, []
            with suppress(CerebrumError):
                await _run_local(core.END_JOB, request, "record the end")

    def _return_to_parent(self, output: Value | None) -> dict[str, Any]:
        if (job := self._job) is None or job.parent is None:
            return {}
        bare = output and output.model_copy(update={"data": None})
        returned = signals.SubJobReturn(output=bare, files=job.state.files)
        if job.ref.is_trial:
            returned.passages = job.state.passages
        if job.plan.format >= 2:
            progress = job.state.progress
            returned.failed = next(iter(progress.failures()), None)
            if progress.ended_in_failure(job.scenario):
                returned.verdict = FAIL
            elif progress.records and all(r.outcome.skipped for r in progress.records.values()):
                returned.verdict = SKIPPED
        return {signals.RETURN_KEY: returned.model_dump()}

    def _status_and_spend(self) -> tuple[Status, Amount]:
        spent = self._job.state.ledger.spent if self._job else ZERO
        return "waiting" if self._job and self._job.paused else "running", spent

    def _snapshot(self, status: Status) -> JobResult:
        info, job, spent = workflow.info(), self._job, self._status_and_spend()[1]
        records = job.state.progress.records.values() if job else ()
        is_open = status in UNFINISHED
        return JobResult(
            job_id=info.workflow_id,
            status=status,
            warnings=job.state.progress.warnings() if job else [],
            waiting_for=job.waiting_for + job.waits.describe() if job and is_open else [],
            cost_usd=spent.usd,
            tokens=spent.tokens,
            scenario=job.planned.stamp if job else ScenarioStamp(id=info.workflow_type),
            levels=[record.summary() for record in records],
            gates=self._gates.snapshot(),
            workspace=job.state.files.workspace if job else None,
        )

    def _failed(self, code: str, message: str) -> JobResult:
        # The limit is read from the message, which is all that a sub-job passes up.
        if code == ErrorCode.BUDGET_EXCEEDED and (named := _LIMIT.findall(message)):
            self._recorder.emit(events.BudgetExceeded(limit=named[-1], message=message))
        status: Status = code if code in _STATUS_CODES else "failed"
        if code == ErrorCode.CAP_EXCEEDED:
            status = "budget_exceeded"
            self._recorder.emit(events.BudgetExceeded(limit="cap", message=message))
        result = self._snapshot(status)
        result.error = Fault(code=code, message=message)
        if self._job:
            result.outputs = self._job.state.progress.finished_outputs()
        return result


async def _wait_until_spent(job: Job, limit_s: float) -> None:
    if job.awaits_turn:
        await workflow.wait_condition(lambda: not job.awaits_turn)
    await job.timer.wait_until_spent(limit_s)


async def _interpret(job: Job) -> Value | None:
    if job.awaits_turn:
        await wait_for_turn(job)
    try:
        if job.state.experiment:
            from cerebrum.workflows.experiment import run_experiment

            return await run_experiment(job, job.state.experiment)
        return await (run_brain(job, job.state.brain) if job.state.brain else interpret(job))
    except ContinueAsNew:
        await workflow.wait_condition(
            lambda: (
                job.inbox.all_read
                and job.recorder.all_stored
                and (job.parent is None or job.parent.all_sent)
            )
        )
        raise


async def _run_local(
    activity: core.ActivityDef[core.Request, core.Result], request: core.Request, summary: str
) -> core.Result:
    try:
        result: core.Result = await workflow.execute_local_activity(
            activity.name,
            request,
            result_type=activity.result,
            start_to_close_timeout=timedelta(seconds=60),
            retry_policy=UNTIL_STORED,
            summary=summary,
        )
    except (ActivityError, ApplicationError) as error:
        raise to_cerebrum_error(error) from None
    return result


def _started_by() -> str | None:
    name = workflow.memo_value(STARTED_BY_MEMO, None)
    return name if isinstance(name, str) else None


def _json_texts(args: Sequence[RawValue]) -> list[str | None]:
    """Return each argument's JSON text, or None if it is not JSON."""
    texts: list[str | None] = []
    for arg in args:
        encoding, data = arg.payload.metadata.get("encoding"), arg.payload.data
        if encoding == b"binary/null":
            texts.append("null")
        else:
            texts.append(data.decode(errors="replace") if encoding == b"json/plain" else None)
    return texts
