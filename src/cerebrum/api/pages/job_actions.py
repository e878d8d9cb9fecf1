"""The forms on a job's page that cancel, fork, retry and rate it."""

import hashlib
import secrets
from collections.abc import Awaitable

from fastapi import Response

from cerebrum.api.backend import Backend
from cerebrum.api.dependencies import BackendDep, Caller, OwnJob
from cerebrum.api.pages.cookies import PostedForm
from cerebrum.api.pages.filters import job_url
from cerebrum.api.pages.input_fields import read_limits
from cerebrum.api.pages.renderer import create_page_router, redirect
from cerebrum.api.routes import forks, jobs
from cerebrum.api.schemas import ForkRequest, RetryRequest
from cerebrum.brain.store.job_feedback import JobFeedback
from cerebrum.errors import CerebrumError, ErrorCode, InputError
from cerebrum.jobs.planning import validate_input
from cerebrum.jobs.retry import requested_limits
from cerebrum.payloads.job import JobResult
from cerebrum.payloads.job_row import JobRow

router = create_page_router()


@router.post("/jobs/{job_id}/cancel")
async def cancel(backend: BackendDep, job: OwnJob, _: PostedForm) -> Response:
    await jobs.cancel_job(backend, job)
    return redirect(job_url(job.job_id))


@router.post("/jobs/{job_id}/fork")
async def fork(backend: BackendDep, caller: Caller, job: OwnJob, form: PostedForm) -> Response:
    """Start a fork with the job's own limits, except for those that the form changes."""
    stored = await backend.queries.input(job.job_id)
    kept = dict(requested_limits(stored)) if stored else {}
    fields = {"level": form.get("level"), "budget": kept | read_limits(form)}
    job_id = _derive_job_id(job, form.get("nonce"), fields)
    body = validate_input(ForkRequest, fields | {"job_id": job_id})
    starting = forks.fork_job(backend, job, body, Response(), caller)
    return await _start_and_redirect(backend, job, job_id, starting)


@router.post("/jobs/{job_id}/retry")
async def retry(backend: BackendDep, caller: Caller, job: OwnJob, form: PostedForm) -> Response:
    job_id = _derive_job_id(job, form.get("nonce"), None)
    starting = forks.retry_job(backend, job, Response(), caller, RetryRequest(job_id=job_id))
    return await _start_and_redirect(backend, job, job_id, starting)


@router.post("/jobs/{job_id}/thumb")
async def thumb(backend: BackendDep, job: OwnJob, form: PostedForm) -> Response:
    if (given := form.get("thumb")) not in ("up", "down"):
        raise InputError(ErrorCode.INVALID_INPUT, "A thumb is up or down.")
    await JobFeedback(backend.database).give(job.job_id, job.tenant, is_right=given == "up")
    return redirect(job_url(job.job_id))


def _derive_job_id(job: JobRow, nonce: object, fields: object) -> str:
    """Derive the new job's id from the form, so that a second click finds the same job."""
    identity = repr((nonce or secrets.token_hex(), job.job_id, fields))
    return f"{job.scenario.id[:100]}-{hashlib.sha256(identity.encode()).hexdigest()[:10]}"


async def _start_and_redirect(
    backend: Backend, job: JobRow, job_id: str, starting: Awaitable[JobResult]
) -> Response:
    try:
        await starting
    except CerebrumError as error:
        if error.code != ErrorCode.JOB_ID_TAKEN:
            raise
        await backend.client.wait_until_recorded(job_id, job.scenario.id)
    return redirect(job_url(job_id))
