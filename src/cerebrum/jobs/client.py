"""The job client: it starts, reads, decides and cancels jobs through Temporal and Postgres."""

from __future__ import annotations

import asyncio
import json
import math
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from cerebrum import limits
from cerebrum.errors import CerebrumError, ErrorCode, InputError
from cerebrum.payloads.asker import ASKER_MEMO, NO_RIGHTS, Asker
from cerebrum.payloads.fairness import fairness_key
from cerebrum.payloads.job import (
    UNFINISHED,
    Fault,
    Fork,
    Gate,
    GateDecision,
    JobInput,
    JobResult,
    Receipt,
    ScenarioStamp,
)
from cerebrum.payloads.memo import RESUMES_MEMO, STARTED_BY_MEMO
from cerebrum.payloads.value import INLINE_BYTES, encode
from cerebrum.payloads.workspace import Workspace
from cerebrum.settings import Environment
from cerebrum.store.database import Database
from cerebrum.store.holds import HoldStore, file_ref, held_by, job_ref
from cerebrum.store.jobs.queries import JobQueries
from cerebrum.util.text import printable

if TYPE_CHECKING:
    from temporalio.client import Client as Temporal
    from temporalio.client import WorkflowExecutionDescription, WorkflowHandle
    from temporalio.service import ServiceClient

    from cerebrum.payloads.experiments import ExperimentStart
    from cerebrum.spec.bundle import Bundle
    from cerebrum.store.blobs import BlobStore
    from cerebrum.store.files import FileStore

    _Handle = WorkflowHandle[Any, Any]

_GateT = TypeVar("_GateT", bound=Gate)
_RECORD_WAIT_S = 15
_TICKET = "cerebrum_ticket"
_CALL_TIMEOUT = timedelta(seconds=15)
_DECISION_TIMEOUT = timedelta(seconds=60)
_DECISION_TRIES = 5


@asynccontextmanager
async def connect(env: Environment) -> AsyncIterator[JobClient]:
    async with Database(env["DATABASE_URL"], retry_forever=False) as database:
        yield JobClient(database, env)


def new_job_id(scenario_id: str) -> str:
    return f"{scenario_id[:100]}-{secrets.token_hex(5)}"


def check_job_id(job_id: str) -> None:
    plain = job_id.strip() and " ".join(printable(job_id).split()) == job_id
    if not plain or len(job_id) > limits.MAX_NAME_CHARS:
        message = f"A job's id is one line of up to {limits.MAX_NAME_CHARS} printable characters."
        raise InputError(ErrorCode.INVALID_INPUT, message)


class JobClient:
    """Temporal's SDK and most stores are imported on first use: listing jobs needs none of them."""

    def __init__(
        self, database: Database, env: Environment, temporal: Temporal | None = None
    ) -> None:
        self.queries = JobQueries(database)
        self.database = database
        self._env = env
        self._client = temporal
        self._connection = temporal.service_client if temporal else None

    @cached_property
    def files(self) -> FileStore:
        from cerebrum.store.files import FileStore

        return FileStore(self.database)

    @cached_property
    def _blobs(self) -> BlobStore:
        from cerebrum.store.blobs import BlobStore

        return BlobStore(self.database)

    async def start(
        self,
        job_id: str,
        scenario_id: str,
        job_input: JobInput,
        bundle: Bundle | None = None,
        *,
        ticket: str | None = None,
        fork: Fork | None = None,
        retry: str | None = None,
        started_by: str | None = None,
        experiment: ExperimentStart | None = None,
        asker: Asker = NO_RIGHTS,
    ) -> str:
        """Start a job, and return its first run's id.

        A `bundle` runs in place of the files that the worker can see. Starting an id again raises,
        unless both starts have the same `ticket`: then the first one's run is returned.
        """
        from cerebrum.payloads.user_metadata import input_facts, job_details, job_summary
        from cerebrum.spec.brain import BRAIN
        from cerebrum.store.temporal_client import temporal_namespace
        from cerebrum.store.workflow_start import start_workflow

        refs = [file_ref(job_input.tenant, file_id) for file_id in job_input.files]
        refs += [job_ref(source) for source in (fork and fork.job_id, retry) if source]
        holds = HoldStore(self.database)
        resumes = experiment is not None and experiment.resumes
        if resumes or await holds.hold_for_start(job_id, refs):
            with held_by(job_id):
                body = await self.build_argument(job_input, bundle, fork, retry)
            if experiment:
                body = body if "input_ref" in body else {"input": body}
                body["experiment"] = experiment.model_dump()
            memo: dict[str, object] = {
                _TICKET: ticket,
                STARTED_BY_MEMO: started_by,
                RESUMES_MEMO: resumes,
            }
            if scenario_id == BRAIN:
                memo[ASKER_MEMO] = asker.model_dump()
            facts = input_facts(job_input) | {
                "Started by": started_by,
                "Fork of": f"{fork.job_id}, from {fork.level}" if fork else None,
                "Retry of": retry,
            }
            try:
                async with self._service() as service:
                    run = await start_workflow(
                        service,
                        self._client.namespace if self._client else temporal_namespace(self._env),
                        scenario_id,
                        body,
                        workflow_id=job_id,
                        may_reuse_id=resumes,
                        fairness_key=fairness_key(job_input.tenant),
                        memo={name: value for name, value in memo.items() if value},
                        summary=job_summary(scenario_id, job_input.prompt),
                        details=job_details(scenario_id, job_input.prompt, facts),
                        timeout=_CALL_TIMEOUT,
                    )
            except CerebrumError:
                await holds.mark_failed_start(job_id)
                raise
            if run is not None:
                return run
        existing = await self._describe(job_id) if ticket else None
        if existing is None or await existing.memo_value(_TICKET, None) != ticket:
            from cerebrum.store.jobs.records import id_taken

            raise id_taken(job_id)
        return existing.raw_info.first_run_id

    async def build_argument(
        self,
        job_input: JobInput,
        bundle: Bundle | None,
        fork: Fork | None = None,
        retry: str | None = None,
    ) -> dict[str, Any]:
        """Build the workflow's argument. The bundle and a large input are stored in Postgres."""
        body = job_input.model_dump(mode="json", exclude_defaults=True)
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
        """Return the job's current result, with large values fetched."""
        result = await self.queries.result(job_id)
        if result.output_ref:
            result.output, result.output_ref = await self.fetch(result.output_ref), None
        result.gates = [await self.with_full_prompt(gate) for gate in result.gates]
        return result

    async def workspace(self, job_id: str) -> Workspace | None:
        """Return the job's current workspace. Until the job ends, only its workflow may have it."""
        result = await self.queries.result(job_id)
        if result.workspace or result.status not in UNFINISHED:
            return result.workspace
        async with self._handle(job_id) as handle:
            status = await handle.query("status", rpc_timeout=_CALL_TIMEOUT)
        return JobResult.model_validate(status).workspace

    async def with_full_prompt(self, gate: _GateT) -> _GateT:
        """Return the gate with its whole prompt, and its form's values."""
        for name in ("prompt", "values"):
            if ref := getattr(gate, f"{name}_ref"):
                gate = gate.model_copy(update={name: await self.fetch(ref), f"{name}_ref": None})
        return gate

    async def decide(self, job_id: str, decision: GateDecision) -> Receipt:
        from temporalio.client import (
            WorkflowUpdateFailedError,
            WorkflowUpdateRPCTimeoutOrCancelledError,
        )

        try:
            async with self._handle(job_id) as handle:
                return Receipt.model_validate(await _send_decision(handle, decision))
        except WorkflowUpdateFailedError:
            pass
        except WorkflowUpdateRPCTimeoutOrCancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise asyncio.CancelledError from None  # The SDK reports that as a timeout.
            message = "No worker took the decision in time. Check the job, and send it again."
            raise CerebrumError(ErrorCode.SERVICE_UNREACHABLE, message) from None
        except _WorkflowNotFound:
            await self.queries.result(job_id)  # Raises if there is no such job.
        error = Fault(code=ErrorCode.NO_OPEN_GATE, message=f"Job '{job_id}' has already ended.")
        return Receipt(accepted=False, refusal=error)

    async def signal(self, job_id: str, name: str, body: object) -> bool:
        """Send a signal. Return False if Temporal has no such job running."""
        with suppress(_WorkflowNotFound):
            async with self._handle(job_id) as handle:
                await handle.signal(name, body, rpc_timeout=_CALL_TIMEOUT)
            return True
        return False

    async def cancel(self, job_id: str, wait_s: float) -> JobResult:
        """Ask the job to stop, and wait for it to settle its calls."""
        from cerebrum.store.journal.calls import CallJournal

        try:
            async with self._handle(job_id) as handle:
                await handle.cancel(rpc_timeout=_CALL_TIMEOUT)
        except _WorkflowNotFound:
            return await self.result(job_id)
        # A busy worker may see the cancellation late.
        await CallJournal(self.database).stop(job_id)
        await self._wait_while(job_id, (None, *UNFINISHED), wait_s)
        return await self.result(job_id)

    async def wait_until_recorded(self, job_id: str, scenario_id: str) -> JobResult:
        """Wait until a worker has recorded a new job, so that other commands can find it."""
        if await self._wait_while(job_id, (None,), _RECORD_WAIT_S):
            return await self.result(job_id)
        return JobResult(job_id=job_id, status="running", scenario=ScenarioStamp(id=scenario_id))

    async def wait_until_settled(self, job_id: str) -> JobResult:
        """Wait until the job has ended or is waiting for a person."""
        await self._wait_while(job_id, (None, "running"), math.inf)
        return await self.result(job_id)

    async def _wait_while(
        self, job_id: str, statuses: tuple[str | None, ...], wait_s: float
    ) -> bool:
        deadline = time.monotonic() + wait_s
        while await self.queries.status(job_id) in statuses:
            if time.monotonic() > deadline:
                return False
            await asyncio.sleep(0.03)
        return True

    async def heartbeat_messages(self, job_id: str) -> list[str] | None:
        """Return the heartbeat messages of the job's activities, or None if it is not running."""
        described = await self._describe(job_id)
        if described is None or described.close_time:
            return None
        pending = described.raw_description.pending_activities
        return [json.loads(p.data) for each in pending for p in each.heartbeat_details.payloads]

    async def fetch(self, ref: str) -> Any:
        return json.loads(await self._blobs.get(ref))

    async def first_run(self, job_id: str) -> str:
        async with self._handle(job_id) as handle:
            return (await handle.describe(rpc_timeout=_CALL_TIMEOUT)).raw_info.first_run_id

    async def arguments(self, job_id: str, run: str) -> list[str | None]:
        """Return the JSON arguments that the job was started with, from Temporal's history."""
        try:
            async with self._handle(job_id, run) as handle:
                events = handle.fetch_history_events(page_size=1, rpc_timeout=_CALL_TIMEOUT)
                started = (await anext(events)).workflow_execution_started_event_attributes
        except _WorkflowNotFound:
            message = f"'{job_id}' never began, and Temporal no longer has its input."
            raise InputError(ErrorCode.INVALID_INPUT, message) from None
        return [payload.data.decode(errors="replace") for payload in started.input.payloads]

    async def check_temporal(self) -> None:
        async with self._service() as service:
            await service.check_health(timeout=_CALL_TIMEOUT)

    async def _describe(self, job_id: str) -> WorkflowExecutionDescription | None:
        with suppress(_WorkflowNotFound):
            async with self._handle(job_id) as handle:
                return await handle.describe(rpc_timeout=_CALL_TIMEOUT)
        return None

    @asynccontextmanager
    async def _handle(self, job_id: str, run: str | None = None) -> AsyncIterator[_Handle]:
        async with self._temporal() as temporal:
            yield temporal.get_workflow_handle(job_id, run_id=run)

    @asynccontextmanager
    async def _temporal(self) -> AsyncIterator[Temporal]:
        from temporalio.client import Client

        from cerebrum.store.temporal_client import temporal_namespace

        async with self._service() as service:
            self._client = self._client or Client(service, namespace=temporal_namespace(self._env))
            yield self._client

    @asynccontextmanager
    async def _service(self) -> AsyncIterator[ServiceClient]:
        from temporalio.service import RPCError, RPCStatusCode

        from cerebrum.store.temporal_client import connect_service

        self._connection = self._connection or await connect_service(self._env)
        try:
            yield self._connection
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND:
                raise _WorkflowNotFound("not_running", f"Temporal says: {error}") from None
            if error.status == RPCStatusCode.INVALID_ARGUMENT:
                raise InputError(ErrorCode.INVALID_INPUT, f"Temporal says: {error}") from None
            raise CerebrumError(ErrorCode.SERVICE_UNREACHABLE, f"Temporal says: {error}") from None


async def _send_decision(handle: _Handle, decision: GateDecision) -> Any:
    """Send the update, with retries: Temporal drops one whose workflow task fails at closing."""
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


class _WorkflowNotFound(CerebrumError):
    """Temporal has no such workflow, or it has closed."""
