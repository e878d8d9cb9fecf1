"""The Python clients of the HTTP API. Every failure is a CerebrumError with the server's code."""

import asyncio
import time
import uuid
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from contextlib import aclosing, closing
from pathlib import Path
from typing import Any, Self, TypeVar, Unpack

import httpx2
from pydantic import BaseModel

from cerebrum.api import client_calls
from cerebrum.api.client_calls import (
    ApiCall,
    DatasetFilters,
    DecisionFields,
    EventStream,
    GivenFile,
    JobFields,
    JobFilters,
    RequestRetrier,
)
from cerebrum.api.decision_schemas import JobReceipt
from cerebrum.api.experiment_client import AsyncExperimentMethods, ExperimentMethods
from cerebrum.api.schemas import JobRequested, StreamedToken
from cerebrum.payloads.calls import CallRecord
from cerebrum.payloads.datasets import ApprovedJobs
from cerebrum.payloads.erasure import Erasure, ErasurePlan
from cerebrum.payloads.events import Event
from cerebrum.payloads.files import JobFile
from cerebrum.payloads.job import UNFINISHED, Choice, JobResult, Receipt
from cerebrum.payloads.job_row import JobRow
from cerebrum.payloads.notifications import Notification
from cerebrum.payloads.sent_event import EventReceipt

T = TypeVar("T", bound=BaseModel)


class CerebrumClient(ExperimentMethods):
    """The blocking client. It retries for `retry_s` while the server is down or rate limits it."""

    def __init__(self, url: str, token: str, *, retry_s: float = 30) -> None:
        self._http = httpx2.Client(**client_calls.connection_options(url, token))
        self._retry_s = retry_s

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def start(
        self,
        prompt: str,
        *,
        files: Sequence[GivenFile] = (),
        idempotency_key: str | None = None,
        **fields: Unpack[JobFields],
    ) -> JobResult:
        """Start a job. It starts once, however often the request has to be sent.

        Each of `files` is a stored file, its id, or a `Path` to add first.
        """
        stored = [self.add_file(file) if isinstance(file, Path) else file for file in files]
        key = idempotency_key or uuid.uuid4().hex
        return self._send(client_calls.start(prompt, key, stored, fields))

    def add_file(self, file: str | Path | bytes, name: str | None = None) -> JobFile:
        """Store a file for the tenant's jobs, given its path or its content."""
        return self._send(client_calls.add_file(file, name))

    def read_file(self, file: str | JobFile) -> bytes:
        """Download a stored file, given it or its id."""
        return self._send(client_calls.read_file(file)).content

    def jobs(self, *, limit: int = 50, **filters: Unpack[JobFilters]) -> list[JobRow]:
        """List the tenant's jobs, newest first."""
        page = self._send(client_calls.jobs(filters, limit, None))
        rows = page.items
        while page.next_cursor and len(rows) < limit:
            page = self._send(client_calls.jobs(filters, limit - len(rows), page.next_cursor))
            rows += page.items
        return rows

    def dataset(self, scenario: str, **filters: Unpack[DatasetFilters]) -> ApprovedJobs:
        """Return rows from the scenario's jobs, with what people approved as `expected`."""
        found = self._send(client_calls.dataset(scenario, filters, None))
        while found.next_cursor:
            found.add(self._send(client_calls.dataset(scenario, filters, found.next_cursor)))
        return found

    def get_input(self, job_id: str) -> JobRequested:
        """Return what the job was asked to do, with its files, session and labels."""
        return self._send(client_calls.get_input(job_id))

    def get(self, job_id: str) -> JobResult:
        return self._send(client_calls.get(job_id))

    def wait(
        self, job_id: str, *, until_gate: bool = False, timeout_s: float | None = None
    ) -> JobResult:
        """Return the job once it has ended or, with `until_gate`, waits for a person."""
        for pause_s in client_calls.poll_intervals(job_id, timeout_s):
            if _is_done_waiting(result := self.get(job_id), until_gate):
                break
            time.sleep(pause_s)
        return result

    def stream(self, job_id: str, *, after: int = 0) -> Iterator[Event | StreamedToken]:
        """Yield each of the job's events once until it ends, and models' text as it is written."""
        stream, retrier = EventStream(job_id, after), RequestRetrier(self._retry_s)
        while not stream.ended:
            try:
                with closing(self._http.send(stream.request(self._http), stream=True)) as reply:
                    if not reply.is_success:
                        reply.read()
                        reply.raise_for_status()
                    retrier = RequestRetrier(self._retry_s)
                    for line in reply.iter_lines():
                        yield from stream.read(line)
                if not stream.ended:
                    time.sleep(stream.on_disconnect(self.get(job_id)))
            except httpx2.HTTPError as error:
                time.sleep(retrier.pause_s(error))

    def decide(self, job_id: str, decision: Choice, **fields: Unpack[DecisionFields]) -> Receipt:
        return self._send(client_calls.decide(job_id, decision, fields))

    def calls(self, job_id: str, *, level: str | None = None) -> list[CallRecord]:
        """Return the model calls of the job and its sub-jobs, as sent and received."""
        pages = [self._send(client_calls.calls(job_id, level, "0"))]
        while cursor := pages[-1].next_cursor:
            pages.append(self._send(client_calls.calls(job_id, level, cursor)))
        return [call for page in pages for call in page.items]

    def send(
        self, job_id: str, name: str, data: Any = None, *, id: str | None = None
    ) -> EventReceipt:
        """Send an event to the job's `wait` levels. A later one with the same `id` is ignored."""
        return self._send(client_calls.send_event(job_id, name, data, id))

    def decide_many(self, decisions: Iterable[Mapping[str, Any]]) -> list[JobReceipt]:
        """Send decisions, each with its `job_id` and `gate_id`. A refused one does not raise."""
        return self._send(client_calls.decide_many(decisions)).receipts

    def cancel(self, job_id: str) -> JobResult:
        return self._send(client_calls.cancel(job_id))

    def erase(
        self,
        job_id: str | None = None,
        *,
        labels: Mapping[str, str] | None = None,
        session: str | None = None,
    ) -> Erasure:
        """Erase jobs, with their copies. The server goes on with whatever is still `pending`."""
        return self._send(client_calls.erase(job_id, labels, session, Erasure))

    def plan_erasure(
        self,
        job_id: str | None = None,
        *,
        labels: Mapping[str, str] | None = None,
        session: str | None = None,
    ) -> ErasurePlan:
        """Return what `erase` would remove."""
        return self._send(client_calls.erase(job_id, labels, session, ErasurePlan))

    def erasures(self, *, limit: int = 50) -> list[Erasure]:
        return self._send(client_calls.erasures(limit)).items

    def retry(
        self, job_id: str, *, new_id: str | None = None, max_cost_usd: float | None = None
    ) -> JobResult:
        """Start a job that resumes where an ended one stopped, or redoes its failed items."""
        return self._send(client_calls.retry(job_id, new_id, max_cost_usd))

    def notifications(self, job_id: str) -> list[Notification]:
        """Return what the scenario's `notify` has sent or will send about the job."""
        return self._send(client_calls.notifications(job_id)).items

    def resend_notifications(self, job_id: str) -> list[Notification]:
        """Try the job's pending and failed notifications again now."""
        return self._send(client_calls.resend_notifications(job_id)).items

    def _send(self, call: ApiCall[T]) -> T:
        retrier = RequestRetrier(self._retry_s, repeatable=call.repeatable)
        while True:
            try:
                return call.read(self._http.send(call.request(self._http)))
            except httpx2.HTTPError as error:
                time.sleep(retrier.pause_s(error))


class AsyncCerebrumClient(AsyncExperimentMethods):
    """The asyncio version of CerebrumClient."""

    def __init__(self, url: str, token: str, *, retry_s: float = 30) -> None:
        self._http = httpx2.AsyncClient(**client_calls.connection_options(url, token))
        self._retry_s = retry_s

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        await self._http.aclose()

    async def start(
        self,
        prompt: str,
        *,
        files: Sequence[GivenFile] = (),
        idempotency_key: str | None = None,
        **fields: Unpack[JobFields],
    ) -> JobResult:
        stored = [await self.add_file(file) if isinstance(file, Path) else file for file in files]
        key = idempotency_key or uuid.uuid4().hex
        return await self._send(client_calls.start(prompt, key, stored, fields))

    async def add_file(self, file: str | Path | bytes, name: str | None = None) -> JobFile:
        return await self._send(await asyncio.to_thread(client_calls.add_file, file, name))

    async def read_file(self, file: str | JobFile) -> bytes:
        return (await self._send(client_calls.read_file(file))).content

    async def jobs(self, *, limit: int = 50, **filters: Unpack[JobFilters]) -> list[JobRow]:
        page = await self._send(client_calls.jobs(filters, limit, None))
        rows = page.items
        while page.next_cursor and len(rows) < limit:
            page = await self._send(client_calls.jobs(filters, limit - len(rows), page.next_cursor))
            rows += page.items
        return rows

    async def dataset(self, scenario: str, **filters: Unpack[DatasetFilters]) -> ApprovedJobs:
        found = await self._send(client_calls.dataset(scenario, filters, None))
        while found.next_cursor:
            found.add(await self._send(client_calls.dataset(scenario, filters, found.next_cursor)))
        return found

    async def get_input(self, job_id: str) -> JobRequested:
        return await self._send(client_calls.get_input(job_id))

    async def get(self, job_id: str) -> JobResult:
        return await self._send(client_calls.get(job_id))

    async def wait(
        self, job_id: str, *, until_gate: bool = False, timeout_s: float | None = None
    ) -> JobResult:
        for pause_s in client_calls.poll_intervals(job_id, timeout_s):
            if _is_done_waiting(result := await self.get(job_id), until_gate):
                break
            await asyncio.sleep(pause_s)
        return result

    async def stream(self, job_id: str, *, after: int = 0) -> AsyncIterator[Event | StreamedToken]:
        stream, retrier = EventStream(job_id, after), RequestRetrier(self._retry_s)
        while not stream.ended:
            try:
                reply = await self._http.send(stream.request(self._http), stream=True)
                async with aclosing(reply):
                    if not reply.is_success:
                        await reply.aread()
                        reply.raise_for_status()
                    retrier = RequestRetrier(self._retry_s)
                    async for line in reply.aiter_lines():
                        for item in stream.read(line):
                            yield item
                if not stream.ended:
                    await asyncio.sleep(stream.on_disconnect(await self.get(job_id)))
            except httpx2.HTTPError as error:
                await asyncio.sleep(retrier.pause_s(error))

    async def decide(
        self, job_id: str, decision: Choice, **fields: Unpack[DecisionFields]
    ) -> Receipt:
        return await self._send(client_calls.decide(job_id, decision, fields))

    async def calls(self, job_id: str, *, level: str | None = None) -> list[CallRecord]:
        pages = [await self._send(client_calls.calls(job_id, level, "0"))]
        while cursor := pages[-1].next_cursor:
            pages.append(await self._send(client_calls.calls(job_id, level, cursor)))
        return [call for page in pages for call in page.items]

    async def send(
        self, job_id: str, name: str, data: Any = None, *, id: str | None = None
    ) -> EventReceipt:
        return await self._send(client_calls.send_event(job_id, name, data, id))

    async def decide_many(self, decisions: Iterable[Mapping[str, Any]]) -> list[JobReceipt]:
        return (await self._send(client_calls.decide_many(decisions))).receipts

    async def cancel(self, job_id: str) -> JobResult:
        return await self._send(client_calls.cancel(job_id))

    async def erase(
        self,
        job_id: str | None = None,
        *,
        labels: Mapping[str, str] | None = None,
        session: str | None = None,
    ) -> Erasure:
        return await self._send(client_calls.erase(job_id, labels, session, Erasure))

    async def plan_erasure(
        self,
        job_id: str | None = None,
        *,
        labels: Mapping[str, str] | None = None,
        session: str | None = None,
    ) -> ErasurePlan:
        return await self._send(client_calls.erase(job_id, labels, session, ErasurePlan))

    async def erasures(self, *, limit: int = 50) -> list[Erasure]:
        return (await self._send(client_calls.erasures(limit))).items

    async def retry(
        self, job_id: str, *, new_id: str | None = None, max_cost_usd: float | None = None
    ) -> JobResult:
        return await self._send(client_calls.retry(job_id, new_id, max_cost_usd))

    async def notifications(self, job_id: str) -> list[Notification]:
        return (await self._send(client_calls.notifications(job_id))).items

    async def resend_notifications(self, job_id: str) -> list[Notification]:
        return (await self._send(client_calls.resend_notifications(job_id))).items

    async def _send(self, call: ApiCall[T]) -> T:
        retrier = RequestRetrier(self._retry_s, repeatable=call.repeatable)
        while True:
            try:
                return call.read(await self._http.send(call.request(self._http)))
            except httpx2.HTTPError as error:
                await asyncio.sleep(retrier.pause_s(error))


def _is_done_waiting(job: JobResult, until_gate: bool) -> bool:
    return job.status not in UNFINISHED or (until_gate and bool(job.gates))
