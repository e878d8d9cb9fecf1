"""The job list, a job's page, and what can be done to a job from it."""

from __future__ import annotations

import asyncio
import hashlib
import secrets
from collections.abc import Awaitable
from contextlib import suppress
from typing import Literal, get_args
from urllib.parse import quote

from fastapi import Request, Response

from cerebrum.api import forks, jobs
from cerebrum.api.access import Back, Caller, OwnJob
from cerebrum.api.backend import Backend
from cerebrum.api.pages.cookies import Posted
from cerebrum.api.pages.files import changes_in
from cerebrum.api.pages.graph import graph_of
from cerebrum.api.pages.rendering import page_router, redirect, render
from cerebrum.api.pages.showing import job_url
from cerebrum.api.pages.story import story_of
from cerebrum.api.paging import After
from cerebrum.api.shapes import ForkRequest, RetryRequest
from cerebrum.errors import CerebrumError, InputError
from cerebrum.payloads.job import UNFINISHED, JobResult, Status
from cerebrum.planning import validated
from cerebrum.spec.brain import BRAIN
from cerebrum.store.outlines import outline_of, prompts_of
from cerebrum.store.queries import JobRow

router = page_router()
MAX_EVENTS = 20_000


@router.get("/")
async def home() -> Response:
    return redirect("/jobs")


@router.get("/jobs")
async def jobs_page(
    request: Request, backend: Back, caller: Caller, after: After, status: Status | Literal[""] = ""
) -> Response:
    found = await jobs.list_jobs(backend, caller, after, status or None)
    prompts = await prompts_of(backend.database, [job.job_id for job in found.items])
    return await render(
        request, "jobs", found=found, prompts=prompts, chosen=status, statuses=get_args(Status)
    )


@router.get("/jobs/{job_id}")
async def job_page(request: Request, backend: Back, job: OwnJob) -> Response:
    # Before the events, so that a job shown as ended is shown with all of them.
    result = await backend.client.result(job.job_id)
    events = await backend.queries.events(job.job_id, limit=MAX_EVENTS)
    # The Brain chooses its levels as it goes.
    outline = None if job.scenario.id == BRAIN else await outline_of(backend.database, job.job_id)
    story = await asyncio.to_thread(story_of, events)
    asked = changes = None
    with suppress(InputError):  # No worker has opened the job yet, or one refused it.
        asked = await jobs.get_input(backend, job)
    with suppress(CerebrumError):  # The rest of the page does not need them.
        changes = result.workspace and await changes_in(backend, result.workspace)
    return await render(
        request,
        "job",
        of_job=job.job_id,
        job=job,
        result=result,
        ended=result.status not in UNFINISHED,
        asked=asked,
        story=story,
        seq=events[-1].seq if events else 0,
        is_cut=len(events) == MAX_EVENTS,
        graph=await asyncio.to_thread(graph_of, outline, story, result.status),
        can_fork=outline is not None and job.parent_id is None,
        can_retry=job.parent_id is None and job.scenario.id != BRAIN,
        nonce=secrets.token_hex(16),
        changes=changes,
        sub_jobs=await backend.queries.jobs(tenant=job.tenant, parent_id=job.job_id),
        temporal_url=_temporal_url(backend, job.job_id),
    )


@router.post("/jobs/{job_id}/cancel")
async def cancel(backend: Back, job: OwnJob, _: Posted) -> Response:
    await jobs.cancel_job(backend, job)
    return redirect(job_url(job.job_id))


@router.post("/jobs/{job_id}/fork")
async def fork(backend: Back, job: OwnJob, form: Posted) -> Response:
    job_id = _new_id(job, form.get("nonce"), form.get("level"))
    asked = validated(ForkRequest, {"level": form.get("level"), "job_id": job_id})
    return await _go_to(backend, job, job_id, forks.fork_job(backend, job, asked, Response()))


@router.post("/jobs/{job_id}/retry")
async def retry(backend: Back, job: OwnJob, form: Posted) -> Response:
    job_id = _new_id(job, form.get("nonce"), None)
    starting = forks.retry_job(backend, job, Response(), RetryRequest(job_id=job_id))
    return await _go_to(backend, job, job_id, starting)


def _new_id(job: JobRow, nonce: object, level: object) -> str:
    """The form names the new job, so a second click finds the job of the first."""
    sent = repr((nonce or secrets.token_hex(), job.job_id, level))
    return f"{job.scenario.id[:100]}-{hashlib.sha256(sent.encode()).hexdigest()[:10]}"


async def _go_to(
    backend: Backend, job: JobRow, job_id: str, starting: Awaitable[JobResult]
) -> Response:
    try:
        await starting
    except CerebrumError as error:
        if error.code != "job_id_taken":
            raise
        await backend.client.accepted(job_id, job.scenario.id)
    return redirect(job_url(job_id))


def _temporal_url(backend: Backend, job_id: str) -> str | None:
    env = backend.environment()
    if address := env.get("CEREBRUM_TEMPORAL_UI", "").rstrip("/"):
        namespace = env.get("TEMPORAL_NAMESPACE", "default")
        return f"{address}/namespaces/{namespace}/workflows/{quote(job_id, safe='')}"
    return None
