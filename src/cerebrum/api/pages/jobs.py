"""A job's page."""

import asyncio
import secrets
from contextlib import suppress
from typing import Annotated
from urllib.parse import quote

from fastapi import Query, Request, Response

from cerebrum.api.backend import Backend
from cerebrum.api.dependencies import BackendDep, OwnJob
from cerebrum.api.pages.cards import level_to_fork, select_cards
from cerebrum.api.pages.files import load_changes
from cerebrum.api.pages.graph import build_graph, level_notes
from cerebrum.api.pages.input_fields import LIMIT_LABELS
from cerebrum.api.pages.renderer import create_page_router, render
from cerebrum.api.pages.timeline import build_timeline
from cerebrum.brain.store.job_feedback import JobFeedback
from cerebrum.errors import CerebrumError
from cerebrum.jobs.retry import requested_limits
from cerebrum.payloads.job import UNFINISHED
from cerebrum.spec.brain import BRAIN
from cerebrum.store.blobs import BlobStore
from cerebrum.store.jobs.cascades import cascade_reach
from cerebrum.store.jobs.queries import load_outline
from cerebrum.store.jobs.summaries import JobSummaries
from cerebrum.store.webhooks.notifications import NotificationStore

router = create_page_router()
MAX_EVENTS, MAX_MAIN_EVENTS = 20_000, 100_000
_LISTED_SUB_JOBS = 50


@router.get("/jobs/{job_id}")
async def job_page(
    request: Request, backend: BackendDep, job: OwnJob, page: Annotated[int, Query(ge=1)] = 1
) -> Response:
    summaries = JobSummaries(backend.database)
    # Read the result first, so that a job shown as ended has all of its events.
    result = await backend.client.result(job.job_id)
    ended = result.status not in UNFINISHED
    events = await backend.queries.events(job.job_id, limit=MAX_EVENTS)
    if is_abridged := len(events) == MAX_EVENTS:
        events += await summaries.main_events(job.job_id, events[-1].seq, MAX_MAIN_EVENTS)
    # The Brain chooses its levels at run time, so it has no outline.
    outline = None if job.scenario.id == BRAIN else await load_outline(backend.database, job.job_id)
    timeline = await asyncio.to_thread(build_timeline, events)
    cards = await asyncio.to_thread(select_cards, timeline, outline, ended, page)
    stored = await backend.queries.input(job.job_id)
    changes = None
    with suppress(CerebrumError):  # The page is still useful without the diff.
        changes = result.workspace and await load_changes(backend, result.workspace)
    return await render(
        request,
        "job",
        dock_job=job.job_id,
        job=job,
        result=result,
        ended=ended,
        is_estimate=(await summaries.previews([job.job_id]))[job.job_id].is_estimate,
        job_input=stored and await BlobStore(backend.database).job_input(stored),
        given_files=await backend.files.of_job(job.job_id),
        timeline=timeline,
        cascades=await cascade_reach(backend.database, job_id=job.job_id),
        cards=cards,
        level_notes=level_notes(outline),
        notifications=await NotificationStore(backend.database).of_job(job.job_id),
        seq=events[-1].seq if events else 0,
        is_abridged=is_abridged,
        graph=await asyncio.to_thread(build_graph, outline, timeline, result.status),
        can_fork=outline is not None and job.parent_id is None,
        fork_level=outline and level_to_fork(timeline, outline, result.status == "succeeded"),
        limits=dict(requested_limits(stored)) if stored else {},
        limit_labels=LIMIT_LABELS,
        forks=await summaries.forks(job.job_id, job.tenant),
        can_retry=job.parent_id is None,
        routed=job.scenario.id == BRAIN
        and await JobFeedback(backend.database).decision(job.job_id),
        nonce=secrets.token_hex(16),
        changes=changes,
        sub_jobs=(await summaries.sub_jobs([job.job_id], _LISTED_SUB_JOBS))[job.job_id],
        temporal_url=_temporal_url(backend, job.job_id),
    )


def _temporal_url(backend: Backend, job_id: str) -> str | None:
    env = backend.environment()
    if address := env.get("CEREBRUM_TEMPORAL_UI", "").rstrip("/"):
        namespace = env.get("TEMPORAL_NAMESPACE", "default")
        return f"{address}/namespaces/{namespace}/workflows/{quote(job_id, safe='')}"
    return None
