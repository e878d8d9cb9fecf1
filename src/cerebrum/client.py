"""Starting, following and deciding jobs. Every path ends in a plain workflow start or update."""

from __future__ import annotations

import asyncio
import json
import math
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import date, timedelta
from typing import TYPE_CHECKING, Any, TypeVar

from cerebrum import limits
from cerebrum.errors import CerebrumError, InputError
from cerebrum.payloads.job import (
    UNFINISHED,
    Decision,
    Fault,
    Fork,
    Gate,
    JobInput,
    JobResult,
    Receipt,
    ScenarioStamp,
)
from cerebrum.payloads.value import INLINE_BYTES, encode
from cerebrum.payloads.workspace import Workspace
from cerebrum.settings import TASK_QUEUE, TASK_TIMEOUT, Environment
from cerebrum.spec.bundle import Bundle
from cerebrum.store.blobs import Blobs
from cerebrum.store.costs import Costs, costs
from cerebrum.store.database import Database
from cerebrum.store.journal import Journal
from cerebrum.store.queries import Queries
from cerebrum.store.records import id_taken
from cerebrum.text import printable

if TYPE_CHECKING:
    from temporalio.client import Client as Temporal
    from temporalio.client import WorkflowExecutionDescription, WorkflowHandle

_G = TypeVar("_G", bound=Gate)
_ACCEPT_S = 15
_TICKET = "cerebrum_ticket"
_CALL_TIMEOUT = timedelta(seconds=15)
_DECISION_TIMEOUT = timedelta(seconds=60)
_DECISION_TRIES = 5


@asynccontextmanager
async def connect(env: Environment) -> AsyncIterator[Client]:
    async with Database(env["DATABASE_URL"], patient=False) as database:
        yield Client(database, env)


def new_job_id(scenario_id: str) -> str:
    return f"{scenario_id[:100]}-{secrets.token_hex(5)}"


def check_job_id(job_id: str) -> None:
    plain = job_id.strip() and " ".join(printable(job_id).split()) == job_id
    if not plain or len(job_id) > limits.MAX_NAME_CHARS:
        message = f"A job's id is one line of up to {limits.MAX_NAME_CHARS} printable characters."
        raise InputError("invalid_input", message)


class Client:
    """Temporal is imported only on first use, as reading a job does not need it."""

    def __init__(self, database: Database, env: Environment) -> None:
        self.queries = Queries(database)
        self.database = database
        self._blobs = Blobs(database)
        self._env = env
        self._connection: Temporal | None = None

    async def start(
        self,
        job_id: str,
        scenario_id: str,
        given: JobInput,
        bundle: Bundle | None = None,
        *,
        ticket: str | None = None,
        fork: Fork | None = None,
        retry: str | None = None,
    ) -> str:
        """Start a job, and give its first run's id.

        With a `bundle`, that is what runs, whatever files the worker can see. A second start with
        the same `ticket` finds the job of the first, where any other is refused.
        """
        from temporalio.common import WorkflowIDReusePolicy
        from temporalio.exceptions import WorkflowAlreadyStartedError

        if not await self.queries.status(job_id):
            body = await self.handover(given, bundle, fork, retry)
            with suppress(WorkflowAlreadyStartedError):
                async with self._temporal() as temporal:
                    handle = await temporal.start_workflow(
                        scenario_id,
                        body,
                        id=job_id,
                        task_queue=TASK_QUEUE,
                        task_timeout=TASK_TIMEOUT,
                        id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                        memo={_TICKET: ticket} if ticket else None,
                        rpc_timeout=_CALL_TIMEOUT,
                    )
                return handle.first_execution_run_id or ""
        found = await self._describe(job_id) if ticket else None
        if found is None or await found.memo_value(_TICKET, None) != ticket:
            raise id_taken(job_id)
        return found.raw_info.first_run_id

    async def handover(
        self,
        given: JobInput,
        bundle: Bundle | None,
        fork: Fork | None = None,
        retry: str | None = None,
    ) -> dict[str, Any]:
        """The workflow's argument, with whatever is too large for it put in Postgres."""
        body = given.model_dump(mode="json", exclude_defaults=True)
        if len(content := encode(body)) > INLINE_BYTES:
            body = {"input_ref": await self._blobs.put(content)}
        elif bundle or fork or retry:
            body = {"input": body}
        if fork:
            body["fork"] = fork.model_dump()
        if retry:
            body["retry"] = retry
        if bundle:
            body["bundle_ref"] = await self._blobs.put_bundle(bundle)
        return body

    async def result(self, job_id: str) -> JobResult:
        """The job as it stands, with large values fetched."""
        result = await self.queries.result(job_id)
        if result.output_ref:
            result.output, result.output_ref = await self.fetch(result.output_ref), None
        result.gates = [await self.in_full(gate) for gate in result.gates]
        return result

    async def workspace(self, job_id: str) -> Workspace | None:
        """The job's files as they stand. Until it ends, only its worker may know them."""
        result = await self.queries.result(job_id)
        if result.workspace or result.status not in UNFINISHED:
            return result.workspace
        async with self._temporal() as temporal:
            handle = temporal.get_workflow_handle(job_id)
            status = await handle.query("status", rpc_timeout=_CALL_TIMEOUT)
        return JobResult.model_validate(status).workspace

    async def costs(self, since: date | None, tenant: str | None) -> Costs:
        return await costs(self.database, since, tenant)

    async def in_full(self, gate: _G) -> _G:
        if gate.prompt_ref is None:
            return gate
        prompt = await self.fetch(gate.prompt_ref)
        return gate.model_copy(update={"prompt": prompt, "prompt_ref": None})

    async def decide(self, job_id: str, decision: Decision) -> Receipt:
        from temporalio.client import (
            WorkflowUpdateFailedError,
            WorkflowUpdateRPCTimeoutOrCancelledError,
        )

        ended = Receipt(
            accepted=False,
            refusal=Fault(code="no_open_gate", message=f"Job '{job_id}' has already ended."),
        )
        try:
            async with self._temporal() as temporal:
                receipt = await _update(temporal.get_workflow_handle(job_id), decision)
        except WorkflowUpdateFailedError:
            return ended
        except WorkflowUpdateRPCTimeoutOrCancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise asyncio.CancelledError from None  # The SDK reports that as a timeout.
            message = "No worker took the decision in time. Check the job, and send it again."
            raise CerebrumError("service_unreachable", message) from None
        except _NotRunning:
            await self.queries.result(job_id)  # Raises for a job that never was.
            return ended
        return Receipt.model_validate(receipt)

    async def cancel(self, job_id: str, wait_s: float) -> JobResult:
        """Ask the job to stop, and wait for it to settle its calls."""
        try:
            async with self._temporal() as temporal:
                await temporal.get_workflow_handle(job_id).cancel(rpc_timeout=_CALL_TIMEOUT)
        except _NotRunning:
            return await self.result(job_id)
        await Journal(self.database).stop(job_id)  # A busy worker may be slow to hear of it.
        await self._await_status(job_id, (None, *UNFINISHED), wait_s)
        return await self.result(job_id)

    async def accepted(self, job_id: str, scenario_id: str) -> JobResult:
        """A job just started, once a worker has recorded it, so that other commands find it."""
        if await self._await_status(job_id, (None,), _ACCEPT_S):
            return await self.result(job_id)
        return JobResult(job_id=job_id, status="running", scenario=ScenarioStamp(id=scenario_id))

    async def settled(self, job_id: str) -> JobResult:
        """The job once it has ended, or waits for a person."""
        await self._await_status(job_id, (None, "running"), math.inf)
        return await self.result(job_id)

    async def _await_status(
        self, job_id: str, passing: tuple[str | None, ...], wait_s: float
    ) -> bool:
        deadline = time.monotonic() + wait_s
        while await self.queries.status(job_id) in passing:
            if time.monotonic() > deadline:
                return False
            await asyncio.sleep(0.03)
        return True

    async def activity(self, job_id: str) -> list[str] | None:
        """What the job's steps say that they are doing, or None once Temporal has closed it."""
        described = await self._describe(job_id)
        if described is None or described.close_time:
            return None
        pending = described.raw_description.pending_activities
        return [json.loads(p.data) for step in pending for p in step.heartbeat_details.payloads]

    async def fetch(self, ref: str) -> Any:
        return json.loads(await self._blobs.get(ref))

    async def first_run(self, job_id: str) -> str:
        async with self._temporal() as temporal:
            found = await temporal.get_workflow_handle(job_id).describe(rpc_timeout=_CALL_TIMEOUT)
        return found.raw_info.first_run_id

    async def arguments(self, job_id: str, run: str) -> list[str | None]:
        """The JSON texts that the job was started with, while Temporal has its history."""
        try:
            async with self._temporal() as temporal:
                handle = temporal.get_workflow_handle(job_id, run_id=run)
                events = handle.fetch_history_events(page_size=1, rpc_timeout=_CALL_TIMEOUT)
                started = (await anext(events)).workflow_execution_started_event_attributes
        except _NotRunning:
            message = f"'{job_id}' never began, and Temporal no longer has its input."
            raise InputError("invalid_input", message) from None
        return [payload.data.decode(errors="replace") for payload in started.input.payloads]

    async def check_temporal(self) -> None:
        async with self._temporal() as temporal:
            await temporal.service_client.check_health(timeout=_CALL_TIMEOUT)

    async def _describe(self, job_id: str) -> WorkflowExecutionDescription | None:
        try:
            async with self._temporal() as temporal:
                handle = temporal.get_workflow_handle(job_id)
                return await handle.describe(rpc_timeout=_CALL_TIMEOUT)
        except _NotRunning:
            return None

    @asynccontextmanager
    async def _temporal(self) -> AsyncIterator[Temporal]:
        from temporalio.service import RPCError, RPCStatusCode

        from cerebrum.connections import connect_temporal

        self._connection = self._connection or await connect_temporal(self._env)
        try:
            yield self._connection
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND:
                raise _NotRunning("not_running", f"Temporal says: {error}") from None
            if error.status == RPCStatusCode.INVALID_ARGUMENT:
                raise InputError("invalid_input", f"Temporal says: {error}") from None
            raise CerebrumError("service_unreachable", f"Temporal says: {error}") from None


async def _update(handle: WorkflowHandle[Any, Any], decision: Decision) -> Any:
    """Temporal drops an update whose workflow task fails, as one may when the job closes."""
    from temporalio.service import RPCError, RPCStatusCode

    body, tries_left = decision.model_dump(exclude_none=True), _DECISION_TRIES
    while True:
        try:
            return await handle.execute_update("decide", body, rpc_timeout=_DECISION_TIMEOUT)
        except RPCError as error:
            tries_left -= 1
            if error.status != RPCStatusCode.FAILED_PRECONDITION or not tries_left:
                raise
        await asyncio.sleep(0.2)


class _NotRunning(CerebrumError):
    pass
