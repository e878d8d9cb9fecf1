"""Puts a session's turns in its queue, in the order in which Temporal started them.

Workers open jobs in any order, and a plain Temporal client writes nothing to Postgres. So a turn
asks Temporal for the earlier jobs that no worker has opened, and queues those too.
"""

import asyncio
import logging
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from cerebrum.activities.job_input import load_input
from cerebrum.activities.services import Services
from cerebrum.errors import CerebrumError
from cerebrum.payloads.search_attributes import SCENARIO
from cerebrum.payloads.state.job import JobRef
from cerebrum.settings import TASK_QUEUE
from cerebrum.util.text import storable

_log = logging.getLogger(__name__)
_RUNNING = f"TaskQueue = '{TASK_QUEUE}' AND ExecutionStatus = 'Running'"
_MAX_LAG_S = 10
# Temporal lists jobs that started together in any order.
_SETTLE_S = 0.1
_REFUSED = (RPCStatusCode.PERMISSION_DENIED, RPCStatusCode.INVALID_ARGUMENT)


async def join_queue(services: Services, client: Client, job: JobRef, session: str) -> None:
    """Queue the job, and every turn that arrived before it."""
    if (arrived_at := await services.turns.arrival(job.job_id)) is None:
        arrived_at = _arrival(await _first_event(client, job.job_id, job.root_run))
        await services.turns.add_arrival(job, session, arrived_at)
    try:
        await _wait_until_listed(client, job.root_run)
        runs = await _started_before(client, arrived_at, only_unopened=services.searchable)
    except RPCError as error:
        if error.status not in _REFUSED:
            raise
        _log.warning("Turns may run out of order, as Temporal will not list jobs: %s", error)
        runs = {}
    missing = await services.turns.not_queued(job.tenant, session, runs)
    for job_id, run_id in missing.items():
        await _queue_if_turn(services, client, job_id, run_id)


async def _wait_until_listed(client: Client, run_id: str) -> None:
    """Wait until Temporal's lists, which lag, have this run and so the earlier ones."""
    deadline, pause_s = time.monotonic() + _MAX_LAG_S, 0.02
    while time.monotonic() < deadline:
        if (await client.count_workflows(f"RunId = '{run_id}'")).count:
            break
        await asyncio.sleep(pause_s := min(2 * pause_s, 0.5))
    await asyncio.sleep(_SETTLE_S)


async def _started_before(client: Client, at: datetime, *, only_unopened: bool) -> dict[str, str]:
    """Return the run ids of the top-level jobs that had started by then, and still run."""
    until = at.astimezone(UTC) + timedelta(milliseconds=1)
    query = f"{_RUNNING} AND StartTime <= '{until:%Y-%m-%dT%H:%M:%S.%fZ}'"
    if only_unopened:
        query += f" AND {SCENARIO.name} IS NULL"
    return {
        run.id: run.run_id
        async for run in client.list_workflows(query)
        if run.parent_id is None and storable(run.id) == run.id
    }


async def _queue_if_turn(services: Services, client: Client, job_id: str, run_id: str) -> None:
    try:
        event = await _first_event(client, job_id, run_id)
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        return
    started = event.workflow_execution_started_event_attributes
    arguments: list[str | None] = [p.data.decode(errors="replace") for p in started.input.payloads]
    with suppress(CerebrumError):  # It will be refused.
        given, envelope = await load_input(services.blobs, arguments)
        # A fork is no turn. Nor is a retry of one, so a retry queues itself once it is opened.
        if given.session and not (envelope.fork or envelope.retry):
            job = JobRef(
                job_id=job_id,
                scenario_id=storable(started.workflow_type.name),
                tenant=given.tenant,
                root_id=job_id,
                root_run=started.first_execution_run_id,
            )
            await services.turns.add_arrival(job, given.session, _arrival(event))


async def _first_event(client: Client, job_id: str, run_id: str) -> HistoryEvent:
    handle = client.get_workflow_handle(job_id, run_id=run_id)
    return await anext(handle.fetch_history_events(page_size=1))


def _arrival(event: HistoryEvent) -> datetime:
    """Return when the job started. One with a start delay arrives at the end of it."""
    delay = event.workflow_execution_started_event_attributes.first_workflow_task_backoff
    return event.event_time.ToDatetime(UTC) + delay.ToTimedelta()
