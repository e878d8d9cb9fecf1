"""A session shown as a thread of turns, and the form that sends its next message."""

import secrets
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import unquote

from fastapi import Depends, Request, Response

from cerebrum.api.backend import Backend
from cerebrum.api.dependencies import BackendDep, Caller
from cerebrum.api.errors import response_for, with_retry_after
from cerebrum.api.pages.cookies import PostedForm
from cerebrum.api.pages.filters import session_url
from cerebrum.api.pages.new_job import start_once
from cerebrum.api.pages.renderer import create_page_router, error_message, redirect, render
from cerebrum.api.pagination import PAGE_SIZE, After, encode_cursor, paginate
from cerebrum.errors import CerebrumError, ErrorCode, InputError
from cerebrum.jobs.planning import validate_input
from cerebrum.jobs.retry import requested_limits
from cerebrum.jobs.submit import Submission
from cerebrum.payloads.job import JobResult
from cerebrum.payloads.job_row import JobRow
from cerebrum.payloads.value import Value
from cerebrum.store.blobs import BlobStore
from cerebrum.store.jobs.listing import PagePosition
from cerebrum.store.jobs.turns import TurnStore

router = create_page_router()


@dataclass(frozen=True)
class ThreadTurn:
    job: JobRow
    prompt: str | None
    """None until a worker accepts the job's input."""
    result: JobResult
    """Its `output` is the reply, as later turns see it."""
    is_fork: bool
    """Whether it is a fork or a retry of one, which no later turn sees."""

    @property
    def state(self) -> str:
        is_queued = self.job.turn is None and not self.is_fork
        return "queued" if is_queued and self.result.status == "running" else self.result.status


async def _session_key(path: str, key: str = "") -> str:
    return unquote(path) or key


_Key = Annotated[str, Depends(_session_key)]


@router.get("/sessions/{path:path}")
async def thread_page(
    request: Request, backend: BackendDep, caller: Caller, key: _Key, after: After
) -> Response:
    return await _render_thread(request, backend, caller.tenant, key, after)


@router.post("/sessions/{path:path}")
async def send(
    request: Request, backend: BackendDep, caller: Caller, key: _Key, form: PostedForm
) -> Response:
    """Start the next turn. On an error, show the thread again with what was typed."""
    prompt = form.get("prompt", "")
    try:
        job = await _next_turn(backend, caller.tenant, key, prompt)
        await start_once(backend, caller, job, form.get("nonce"))
    except CerebrumError as error:
        refusal = response_for(request, error)
        page = await _render_thread(request, backend, caller.tenant, key, None, prompt, refusal)
        return with_retry_after(page, refusal)
    return redirect(f"{session_url(key)}#next")


async def _next_turn(backend: Backend, tenant: str, key: str, prompt: str) -> Submission:
    """Return a job like the latest turn that began, with a new prompt and no files."""
    if not prompt.strip():
        raise InputError(ErrorCode.INVALID_INPUT, "Write a message first.")
    for job in await _latest_jobs(backend, tenant, key, None):
        if (stored := await backend.queries.input(job.job_id)) and stored.get("turn"):
            earlier = await BlobStore(backend.database).job_input(stored)
            fields = {name: earlier.get(name) for name in ("inputs", "compute", "project")}
            fields |= {"scenario": job.scenario.id, "budget": requested_limits(stored)}
            fields |= {"prompt": prompt, "session": key, "labels": job.labels}
            return validate_input(Submission, fields)
    raise InputError(ErrorCode.INVALID_INPUT, "No turn has begun yet. Send it again once one has.")


async def _latest_jobs(
    backend: Backend, tenant: str, key: str, after: PagePosition | None
) -> list[JobRow]:
    jobs = await backend.queries.jobs(
        tenant=tenant, session=key, top_level=True, after=after, limit=PAGE_SIZE + 1
    )
    if not jobs:
        raise InputError(ErrorCode.NOT_FOUND, "No job has that session key.")
    return jobs


async def _render_thread(
    request: Request,
    backend: Backend,
    tenant: str,
    key: str,
    after: PagePosition | None,
    draft: str = "",
    refusal: Response | None = None,
) -> Response:
    jobs = await _latest_jobs(backend, tenant, key, after)
    page = paginate(jobs, PAGE_SIZE, lambda job: encode_cursor(job.started_at, job.job_id))
    blobs, turns = BlobStore(backend.database), []
    replies = await TurnStore(backend.database).replies([job.job_id for job in page.items])
    for job in reversed(page.items):
        stored, result = (
            await backend.queries.input(job.job_id),
            await backend.client.result(job.job_id),
        )
        if reply := replies.get(job.job_id):
            result.output = await blobs.load(reply)
        prompt = await blobs.load(Value(**stored["prompt"])) if stored else None
        turns.append(
            ThreadTurn(job, prompt, result, is_fork=bool(stored and not stored.get("turn")))
        )
    return await render(
        request,
        "thread",
        refusal.status_code if refusal else 200,
        dock_job=next((turn.job.job_id for turn in turns if turn.result.gates), None),
        key=key,
        turns=turns,
        earlier=page.next_cursor,
        is_latest=after is None,
        draft=draft,
        problem=refusal and error_message(refusal),
        nonce=secrets.token_hex(16),
    )
