"""Routes that start, list, read and cancel jobs."""

from datetime import UTC, datetime
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import Header, Query, Response

from cerebrum import limits
from cerebrum.api import admission
from cerebrum.api.dependencies import BackendDep, Caller, LabelPairs, OwnJob
from cerebrum.api.json_router import create_json_router
from cerebrum.api.pagination import MAX_SEQ, PAGE_SIZE, After, Limit, encode_cursor, paginate
from cerebrum.api.schemas import JobRequested, Page
from cerebrum.errors import ErrorCode, InputError
from cerebrum.jobs.submit import Submission
from cerebrum.payloads.events import Event
from cerebrum.payloads.job import UNFINISHED, JobResult, Status
from cerebrum.payloads.job_row import JobRow
from cerebrum.store.blobs import BlobStore
from cerebrum.util.pairs import parse_pairs

router = create_json_router("jobs")
_CANCEL_WAIT_S = 4


@router.post("/jobs", status_code=201)
async def start_job(
    backend: BackendDep,
    caller: Caller,
    job: Submission,
    response: Response,
    idempotency_key: Annotated[
        str | None, Header(min_length=1, max_length=limits.MAX_NAME_CHARS)
    ] = None,
) -> JobResult:
    """Start a job. With an `Idempotency-Key`, a repeat returns the first job and starts none."""
    key = idempotency_key and f"http:{idempotency_key}"
    submitted = await admission.start_job(backend, caller, job, key)
    response.headers["Location"] = f"/v1/jobs/{quote(submitted.job_id, safe='')}"
    if submitted.repeated:
        response.headers["Idempotent-Replayed"] = "true"
    return await backend.client.result(submitted.job_id)


@router.get("/jobs")
async def list_jobs(
    backend: BackendDep,
    caller: Caller,
    after: After,
    status: Status | None = None,
    scenario: str | None = None,
    parent_id: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    label: LabelPairs = None,
    session: str | None = None,
    search: Annotated[
        str | None, Query(description="Text in a job's id, input, labels, file names or output.")
    ] = None,
    top_level: Annotated[bool, Query(description="Leave sub-jobs out.")] = False,
    limit: Limit = PAGE_SIZE,
) -> Page[JobRow]:
    """The tenant's jobs, newest first. A time with no zone is in UTC."""
    rows = await backend.queries.jobs(
        tenant=caller.tenant,
        status=status,
        scenario=scenario,
        parent_id=parent_id,
        since=_to_utc(since),
        until=_to_utc(until),
        labels=parse_pairs("`label`", label or ()),
        session=session,
        search=search,
        top_level=top_level,
        after=after,
        limit=limit + 1,
    )
    return paginate(rows, limit, lambda job: encode_cursor(job.started_at, job.job_id))


@router.get("/jobs/{job_id}")
async def get_job(backend: BackendDep, job: OwnJob) -> JobResult:
    """The job's current state, with its whole output."""
    return await backend.client.result(job.job_id)


@router.post("/jobs/{job_id}/cancel")
async def cancel_job(backend: BackendDep, job: OwnJob) -> JobResult:
    """Stop the job. Its status may still be `running` while its calls settle."""
    if job.status not in UNFINISHED:
        return await backend.client.result(job.job_id)
    return await backend.client.cancel(job.job_id, _CANCEL_WAIT_S)


@router.get("/jobs/{job_id}/input")
async def get_input(backend: BackendDep, job: OwnJob) -> JobRequested:
    """What the job was asked to do."""
    stored = await backend.queries.input(job.job_id)
    if stored is None:
        raise InputError(ErrorCode.NOT_FOUND, "No worker has accepted this job's input.")
    loaded = await BlobStore(backend.database).job_input(stored)
    files = await backend.files.of_job(job.job_id)
    return JobRequested.model_validate(loaded | {"files": files, "labels": job.labels})


@router.get("/jobs/{job_id}/events")
async def list_events(
    backend: BackendDep,
    job: OwnJob,
    cursor: Annotated[int, Query(ge=0, le=MAX_SEQ, description="The last `seq` seen.")] = 0,
    limit: Limit = 200,
) -> Page[Event]:
    """The job's audit trail, in order."""
    rows = await backend.queries.events(job.job_id, cursor, limit + 1)
    return paginate(rows, limit, lambda event: str(event.seq))


@router.get("/jobs/{job_id}/values/{ref}")
async def get_value(backend: BackendDep, job: OwnJob, ref: str) -> Any:
    """The large value behind an `output_ref` or `prompt_ref` in the job's events."""
    if not await backend.queries.refers_to(job.job_id, ref):
        raise InputError(ErrorCode.NOT_FOUND, "No event of this job has that reference.")
    return await backend.client.fetch(ref)


def _to_utc(moment: datetime | None) -> datetime | None:
    try:
        return moment and moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (OverflowError, ValueError):
        raise InputError(ErrorCode.INVALID_INPUT, "`since` or `until` is out of range.") from None
