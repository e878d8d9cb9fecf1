"""The part of the job client that needs only Temporal."""

from __future__ import annotations

import asyncio
import json
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from cerebrum.errors import CerebrumError, ErrorCode, InputError
from cerebrum.payloads.asker import ASKER_MEMO, Asker
from cerebrum.payloads.fairness import fairness_key
from cerebrum.payloads.job import JobInput
from cerebrum.payloads.memo import RESUMES_MEMO, STARTED_BY_MEMO
from cerebrum.payloads.value import INLINE_BYTES, encode
from cerebrum.settings import Environment

if TYPE_CHECKING:
    from temporalio.client import Client as Temporal
    from temporalio.client import WorkflowExecutionDescription, WorkflowHandle
    from temporalio.service import ServiceClient

    _Handle = WorkflowHandle[Any, Any]

CALL_TIMEOUT = timedelta(seconds=15)
TICKET_MEMO = "cerebrum_ticket"
_POLL_S = 0.05


class WorkflowNotFound(CerebrumError):
    """Temporal has no such workflow, or it has closed."""


def input_argument(job_input: JobInput) -> dict[str, Any]:
    return job_input.model_dump(mode="json", exclude_defaults=True)


def fits_inline(job_input: JobInput) -> bool:
    """Whether the input is small enough for Temporal's history. A larger one goes to Postgres."""
    return len(encode(input_argument(job_input))) <= INLINE_BYTES


class WorkflowClient:
    """Starts, signals and describes jobs' workflows. Temporal's SDK is imported on first use."""

    def __init__(self, env: Environment, temporal: Temporal | None = None) -> None:
        self._env = env
        self._client = temporal
        self._connection = temporal.service_client if temporal else None

    async def start_workflow(
        self,
        job_id: str,
        scenario_id: str,
        job_input: JobInput,
        argument: dict[str, Any],
        *,
        started_by: str | None,
        asker: Asker,
        ticket: str | None = None,
        resumes: bool = False,
        origin: Mapping[str, str | None] | None = None,
    ) -> str | None:
        """Return the first run's id, or None if Temporal already has the job's id.

        `origin` has further rows for the job's details in Temporal's Web UI.
        """
        from cerebrum.payloads.user_metadata import input_facts, job_details, job_summary
        from cerebrum.spec.brain import BRAIN
        from cerebrum.store.temporal_client import temporal_namespace
        from cerebrum.store.workflow_start import start_workflow

        memo: dict[str, object] = {
            TICKET_MEMO: ticket,
            STARTED_BY_MEMO: started_by,
            RESUMES_MEMO: resumes,
        }
        if scenario_id == BRAIN:
            memo[ASKER_MEMO] = asker.model_dump()
        facts = {**input_facts(job_input), "Started by": started_by, **(origin or {})}
        async with self._service() as service:
            return await start_workflow(
                service,
                self._client.namespace if self._client else temporal_namespace(self._env),
                scenario_id,
                argument,
                workflow_id=job_id,
                may_reuse_id=resumes,
                fairness_key=fairness_key(job_input.tenant),
                memo={name: value for name, value in memo.items() if value},
                summary=job_summary(scenario_id, job_input.prompt),
                details=job_details(scenario_id, job_input.prompt, facts),
                timeout=CALL_TIMEOUT,
            )

    async def signal(self, job_id: str, name: str, body: object) -> bool:
        """Send a signal. Return False if Temporal has no such job running."""
        with suppress(WorkflowNotFound):
            async with self._handle(job_id) as handle:
                await handle.signal(name, body, rpc_timeout=CALL_TIMEOUT)
            return True
        return False

    async def heartbeat_messages(self, job_id: str) -> list[str] | None:
        """Return the heartbeat messages of the job's activities, or None if it is not running."""
        described = await self._describe(job_id)
        if described is None or described.close_time:
            return None
        pending = described.raw_description.pending_activities
        return [json.loads(p.data) for each in pending for p in each.heartbeat_details.payloads]

    async def wait_until_closed(self, job_id: str, run: str | None) -> None:
        """Wait briefly for a run whose end is stored. Until it closes, its id is still in use."""
        deadline = time.monotonic() + CALL_TIMEOUT.total_seconds()
        while time.monotonic() < deadline:
            described = await self._describe(job_id)
            if described is None or described.close_time or described.run_id != run:
                return
            await asyncio.sleep(_POLL_S)

    async def first_run(self, job_id: str) -> str:
        async with self._handle(job_id) as handle:
            return (await handle.describe(rpc_timeout=CALL_TIMEOUT)).raw_info.first_run_id

    async def arguments(self, job_id: str, run: str) -> list[str | None]:
        """Return the JSON arguments that the job was started with, from Temporal's history."""
        try:
            async with self._handle(job_id, run) as handle:
                events = handle.fetch_history_events(page_size=1, rpc_timeout=CALL_TIMEOUT)
                started = (await anext(events)).workflow_execution_started_event_attributes
        except WorkflowNotFound:
            message = f"'{job_id}' never began, and Temporal no longer has its input."
            raise InputError(ErrorCode.INVALID_INPUT, message) from None
        return [payload.data.decode(errors="replace") for payload in started.input.payloads]

    async def check_temporal(self) -> None:
        async with self._service() as service:
            await service.check_health(timeout=CALL_TIMEOUT)

    async def _describe(self, job_id: str) -> WorkflowExecutionDescription | None:
        with suppress(WorkflowNotFound):
            async with self._handle(job_id) as handle:
                return await handle.describe(rpc_timeout=CALL_TIMEOUT)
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
                raise WorkflowNotFound("not_running", f"Temporal says: {error}") from None
            if error.status == RPCStatusCode.INVALID_ARGUMENT:
                raise InputError(ErrorCode.INVALID_INPUT, f"Temporal says: {error}") from None
            raise CerebrumError(ErrorCode.SERVICE_UNREACHABLE, f"Temporal says: {error}") from None
