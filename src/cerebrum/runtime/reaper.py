"""The reaper: a loop that closes the records of jobs that ended without closing their own."""

import asyncio
import logging
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from temporalio.client import Client, WorkflowExecution, WorkflowHistoryEventFilterType
from temporalio.client import WorkflowExecutionStatus as RunStatus
from temporalio.service import RPCError

from cerebrum.activities.job import close_record
from cerebrum.activities.services import Services
from cerebrum.errors import ErrorCode, InputError
from cerebrum.payloads.activities.core import EndRequest, EventBatch, NewEvent
from cerebrum.payloads.budget import ZERO
from cerebrum.payloads.events import Final, ScenarioFailed
from cerebrum.payloads.job import Fault, Status
from cerebrum.payloads.memo import RESUMES_MEMO
from cerebrum.payloads.state.job import JobRef
from cerebrum.settings import TASK_QUEUE
from cerebrum.store.jobs.queries import JobQueries
from cerebrum.util.secrets import redact
from cerebrum.util.text import clip, storable

_log = logging.getLogger(__name__)
_INTERVAL_S = 3
_REASON_CHARS = 2_000
# Temporal's lists lag behind its histories.
_OVERLAP = timedelta(minutes=2)
_Errors = dict[RunStatus | None, tuple[Status, str, str]]
_ENDED_BY_TEMPORAL: _Errors = {
    RunStatus.TERMINATED: (
        "cancelled",
        ErrorCode.TERMINATED,
        "The job was terminated in Temporal.",
    ),
    RunStatus.TIMED_OUT: (
        "failed",
        ErrorCode.TIMED_OUT,
        "The job passed the timeout it was started with.",
    ),
}
# A workflow that ends like this closes its own record, unless it never got as far as opening it.
_ENDED_BY_WORKFLOW: _Errors = {
    RunStatus.CANCELED: ("cancelled", ErrorCode.CANCELLED, "The job was cancelled."),
    RunStatus.FAILED: (
        "failed",
        ErrorCode.INTERNAL_ERROR,
        "The job failed before it could record why.",
    ),
}


async def run_reaper(client: Client, services: Services) -> None:
    oldest = await services.database.rows(
        "SELECT coalesce(min(started_at), now()) AS at FROM jobs WHERE ended_at IS NULL"
    )
    since = oldest[0]["at"].astimezone(UTC) - _OVERLAP
    while True:
        began = datetime.now(UTC)
        query = (
            f"TaskQueue = '{TASK_QUEUE}' AND CloseTime > '{since:%Y-%m-%dT%H:%M:%SZ}' "
            "AND ExecutionStatus IN ('Terminated', 'TimedOut', 'Canceled', 'Failed')"
        )
        try:
            ended = defaultdict(list)
            async for run in client.list_workflows(query):
                ended[run.id].append(run)
            for job in await services.records.unfinished(list(ended)):
                with suppress(InputError):  # It has just been erased.
                    await _close(client, services, job, ended[job.job_id])
            since = began - _OVERLAP
        except RPCError as error:
            _log.warning("Could not ask Temporal for ended jobs: %s", error)
        await asyncio.sleep(_INTERVAL_S)


async def _close(
    client: Client, services: Services, job: JobRef, runs: list[WorkflowExecution]
) -> None:
    """Close the job's record if its run has ended. `runs` are its id's ended runs, newest first."""
    latest = await client.get_workflow_handle(job.job_id).describe()
    # A reset terminates one run and starts another. Another job may also have taken the id.
    is_own = job.parent_id or latest.raw_info.first_run_id == job.root_run
    is_own = is_own or await latest.memo_value(RESUMES_MEMO, False)
    errors = _ENDED_BY_TEMPORAL | _ENDED_BY_WORKFLOW if is_own else _ENDED_BY_TEMPORAL
    oldest_first = [latest] if is_own else reversed(runs)
    run = next((run for run in oldest_first if run.status in errors), None)
    if run is None:
        return
    status, code, message = errors[run.status]
    if reason := await _close_reason(client, run):
        message += f" The reason given: {reason}"
    error = Fault(code=code, message=message)
    result = await JobQueries(services.database).result(job.job_id)
    result.status, result.error, result.gates = status, error, []
    closing = {
        "end": ScenarioFailed(scenario=result.scenario, status=status, error=error),
        "final": Final(**dict(result)),
    }
    events = [NewEvent.of(key, data, datetime.now(UTC)) for key, data in closing.items()]
    batch = EventBatch(job_id=job.job_id, events=events, status=status, spent=ZERO)
    request = EndRequest(job=job, events=batch, result=result)
    await close_record(services, client, run.run_id, request)


async def _close_reason(client: Client, run: WorkflowExecution) -> str:
    """Return the reason that Temporal or the operator gave for the run's end."""
    handle = client.get_workflow_handle(run.id, run_id=run.run_id)
    close_event = WorkflowHistoryEventFilterType.CLOSE_EVENT
    end = (await handle.fetch_history(event_filter_type=close_event)).events[-1]
    reason = (
        end.workflow_execution_terminated_event_attributes.reason
        or end.workflow_execution_failed_event_attributes.failure.message
    )
    return clip(redact(storable(reason)), _REASON_CHARS)
