"""Closes the records of jobs that Temporal ended from outside, which run no code of their own."""

from __future__ import annotations

import asyncio
import logging
from datetime import UTC, datetime, timedelta

from temporalio.client import Client, WorkflowExecution, WorkflowExecutionStatus
from temporalio.service import RPCError

from cerebrum.activities.recording import close_record
from cerebrum.activities.services import Services
from cerebrum.payloads.events import Final, ScenarioFailed
from cerebrum.payloads.job import Fault, Status
from cerebrum.payloads.state import JobRef
from cerebrum.payloads.steps import EndRequest, EventBatch, NewEvent
from cerebrum.policy.ledger import NOTHING
from cerebrum.settings import TASK_QUEUE
from cerebrum.store.queries import Queries

_log = logging.getLogger(__name__)
_EVERY_S = 3
# Temporal's lists lag behind its histories.
_OVERLAP = timedelta(minutes=2)
_ENDINGS: dict[WorkflowExecutionStatus | None, tuple[Status, Fault]] = {
    WorkflowExecutionStatus.TERMINATED: (
        "cancelled",
        Fault(code="terminated", message="The job was terminated in Temporal."),
    ),
    WorkflowExecutionStatus.TIMED_OUT: (
        "failed",
        Fault(code="timed_out", message="The job passed the timeout it was started with."),
    ),
}


async def reap(client: Client, services: Services) -> None:
    since = datetime.fromtimestamp(0, UTC)
    while True:
        began = datetime.now(UTC)
        query = (
            f"TaskQueue = '{TASK_QUEUE}' AND ExecutionStatus IN ('Terminated', 'TimedOut') "
            f"AND CloseTime > '{since:%Y-%m-%dT%H:%M:%SZ}'"
        )
        try:
            ended = {run.id: run async for run in client.list_workflows(query)}
            for job in await services.records.unfinished(list(ended)):
                await _close(client, services, job, ended[job.job_id])
            since = began - _OVERLAP
        except RPCError as error:
            _log.warning("Could not ask Temporal for terminated jobs: %s", error)
        await asyncio.sleep(_EVERY_S)


async def _close(client: Client, services: Services, job: JobRef, run: WorkflowExecution) -> None:
    latest = await client.get_workflow_handle(job.job_id).describe()
    # A reset terminates one run and starts another. A stranger may also have taken the id.
    if job.parent_id or latest.raw_info.first_run_id == job.root_run:
        run = latest
    if run.status not in _ENDINGS:
        return
    status, error = _ENDINGS[run.status]
    result = await Queries(services.database).result(job.job_id)
    result.status, result.error, result.gates = status, error, []
    closing = {
        "end": ScenarioFailed(scenario=result.scenario, status=status, error=error),
        "final": Final(**dict(result)),
    }
    events = [NewEvent.of(key, data, datetime.now(UTC)) for key, data in closing.items()]
    batch = EventBatch(job_id=job.job_id, events=events, status=status, spent=NOTHING)
    await close_record(services, run.run_id, EndRequest(job=job, events=batch, result=result))
