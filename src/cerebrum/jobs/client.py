"""The job client: it starts, reads, decides and cancels jobs through Temporal and Postgres."""

from __future__ import annotations

import asyncio
import json
import math
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from cerebrum import limits
from cerebrum.errors import CerebrumError, ErrorCode, InputError
from cerebrum.jobs.workflow_client import (
    CALL_TIMEOUT,
    TICKET_MEMO,
    WorkflowClient,
    WorkflowNotFound,
    fits_inline,
    input_argument,
)
from cerebrum.payloads.asker import NO_RIGHTS, Asker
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
from cerebrum.payloads.value import encode
from cerebrum.payloads.workspace import Workspace
from cerebrum.settings import Environment
from cerebrum.util.text import printable

if TYPE_CHECKING:
    from temporalio.client import Client as Temporal
    from temporalio.client import WorkflowHandle

    from cerebrum.payloads.experiments import ExperimentStart
    from cerebrum.spec.bundle import Bundle
    from cerebrum.store.blobs import BlobStore
    from cerebrum.store.database import Database
    from cerebrum.store.files import FileStore

_GateT = TypeVar("_GateT", bound=Gate)
_RECORD_WAIT_S = 15
_DECISION_TIMEOUT = timedelta(seconds=60)
_DECISION_TRIES = 5


@asynccontextmanager
async def connect(env: Environment) -> AsyncIterator[JobClient]:
    from cerebrum.store.database import Database

    async with Database(env["DATABASE_URL"], retry_forever=False) as database:
        yield JobClient(database, env)


def new_job_id(scenario_id: str) -> str:
    return f"{scenario_id[:100]}-{secrets.token_hex(5)}"


def check_job_id(job_id: str) -> None:
    plain = job_id.strip() and " ".join(printable(job_id).split()) == job_id
    if not plain or len(job_id) > limits.MAX_NAME_CHARS:
        message = f"A job's id is one line of up to {limits.MAX_NAME_CHARS} printable characters."
        raise InputError(ErrorCode.INVALID_INPUT, message)


class JobClient(WorkflowClient):
    """Stores are imported on first use, since a command needs few of them."""

    def __init__(
        self, database: Database, env: Environment, temporal: Temporal | None = None
    ) -> None:
        from cerebrum.store.jobs.queries import JobQueries

        super().__init__(env, temporal)
        self.queries = JobQueries(database)
        self.database = database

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
        from cerebrum.store.holds import HoldStore, file_ref, held_by, job_ref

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
            origin = {
                "Fork of": f"{fork.job_id}, from {fork.level}" if fork else None,
                "Retry of": retry,
            }
            try:
                run = await self.start_workflow(
                    job_id,
                    scenario_id,
                    job_input,
                    body,
                    started_by=started_by,
                    asker=asker,
                    ticket=ticket,
                    resumes=resumes,
                    origin=origin,
                )
            except CerebrumError:
                await holds.mark_failed_start(job_id)
                raise
            if run is not None:
                return run
        existing = await self._describe(job_id) if ticket else None
        if existing is None or await existing.memo_value(TICKET_MEMO, None) != ticket:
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
        body = input_argument(job_input)
        if not fits_inline(job_input):
            body = {"input_ref": await self._blobs.put(encode(body))}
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
            status = await handle.query("status", rpc_timeout=CALL_TIMEOUT)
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
        except WorkflowNotFound:
            await self.queries.result(job_id)  # Raises if there is no such job.
        error = Fault(code=ErrorCode.NO_OPEN_GATE, message=f"Job '{job_id}' has already ended.")
        return Receipt(accepted=False, refusal=error)

    async def cancel(self, job_id: str, wait_s: float) -> JobResult:
        """Ask the job to stop, and wait for it to settle its calls."""
        from cerebrum.store.journal.calls import CallJournal

        try:
            async with self._handle(job_id) as handle:
                await handle.cancel(rpc_timeout=CALL_TIMEOUT)
        except WorkflowNotFound:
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

    async def fetch(self, ref: str) -> Any:
        return json.loads(await self._blobs.get(ref))


async def _send_decision(handle: WorkflowHandle[Any, Any], decision: GateDecision) -> Any:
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
