"""The job behind a chat completion. A client's automatic retry reuses the same job."""

import asyncio
import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import anyio

from cerebrum.api.protocols.chat_request import ChatRequest
from cerebrum.api.protocols.report import JobReport
from cerebrum.api.protocols.served_jobs import ServedJobs
from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.jobs.client import new_job_id
from cerebrum.jobs.planning import validate_input
from cerebrum.jobs.submit import Submission
from cerebrum.payloads.job import Fault
from cerebrum.spec.json_schema.validator import violations
from cerebrum.store.jobs.chat_requests import ChatRequestClaim, RequestState

_JOB_FIELDS = {"inputs", "session", "labels", "compute", "budget"}


@dataclass(frozen=True)
class ChatJob:
    id: str
    jobs: ServedJobs
    request: ChatRequest
    claim: ChatRequestClaim

    async def answer(self) -> JobReport:
        """Wait until the job ends or waits."""
        report = await self.jobs.follow(self.id, self.claim.renew)
        schema = self.request.output_schema()
        if schema is not None and report.status == "succeeded":
            await asyncio.to_thread(_check_format, report, schema)
        return report

    async def release(self, *, answered: bool) -> None:
        """Call this before sending an answer, so that the client's next request finds it done."""
        with anyio.CancelScope(shield=True), suppress(CerebrumError):  # The lease ends anyway.
            await self.claim.release(answered=answered)


async def start_chat_job(
    jobs: ServedJobs, request: ChatRequest, headers: Mapping[str, str]
) -> ChatJob:
    await jobs.scenario(request.model)
    job = await _read_submission(jobs, request)
    fingerprint = await asyncio.to_thread(_fingerprint, jobs.caller.token_id, request)
    claim = ChatRequestClaim(jobs.backend.database, jobs.caller.tenant, fingerprint)
    if key := headers.get("idempotency-key"):
        job_id = await jobs.start(job, f"chat-key:{hashlib.sha256(key.encode()).hexdigest()}")
        return ChatJob(job_id, jobs, request, claim)
    job_id = await claim.acquire(_joinable_states(headers), new_job_id(request.model))
    chat_job = ChatJob(job_id, jobs, request, claim)
    try:
        await jobs.start(job.model_copy(update={"job_id": job_id}), f"chat:{job_id}")
    except BaseException:
        await chat_job.release(answered=False)
        raise
    return chat_job


def _joinable_states(headers: Mapping[str, str]) -> tuple[RequestState, ...]:
    """Return the states in which an identical request is taken to be this one's first try."""
    match headers.get("x-stainless-retry-count"):
        case "0":  # An SDK's first try. Its caller may be retrying, but only after hanging up.
            return ("abandoned",)
        case None:  # It may be a retry, and a proxy may have kept the first try's connection.
            return ("abandoned", "connected")
        case _:  # Surely a retry, so an answer that was sent never arrived.
            return ("abandoned", "connected", "answered")


async def _read_submission(jobs: ServedJobs, request: ChatRequest) -> Submission:
    request.check_supported()
    prompt, history = request.conversation()
    fields = request.model_dump(include=_JOB_FIELDS)
    job = validate_input(
        Submission, fields | {"scenario": request.model, "prompt": prompt, "history": history}
    )
    store, tenant, ids = jobs.backend.files, jobs.caller.tenant, []
    for file in await asyncio.to_thread(request.files):
        if not isinstance(file, str):
            file = (await store.add(tenant, file.name, file.content, file.media_type)).id
        ids.append(file)
    return job.model_copy(update={"files": ids})


def _fingerprint(token_id: str, request: ChatRequest) -> str:
    # Some clients retry a broken stream without streaming.
    body = request.model_dump(mode="json", exclude={"stream", "stream_options"}, exclude_none=True)
    return hashlib.sha256(json.dumps([token_id, body], sort_keys=True).encode()).hexdigest()


def _check_format(report: JobReport, schema: dict[str, object]) -> None:
    try:
        problems = violations(schema, json.loads(report.text()))
    except (ValueError, RecursionError):
        problems = ["it is not JSON"]
    if problems:
        causes = "; ".join([*problems, *(warning.message for warning in report.warnings)])
        message = f"The scenario's output does not fit `response_format`: {causes}."
        report.error = Fault(code=ErrorCode.UNUSABLE_REPLY, message=message)
