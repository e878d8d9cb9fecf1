"""Routes that fork a job from one of its levels, or retry it from where it stopped."""

from urllib.parse import quote

from fastapi import Response

from cerebrum.api.admission import check_chosen_id
from cerebrum.api.backend import Backend
from cerebrum.api.dependencies import BackendDep, Caller, OwnJob
from cerebrum.api.json_router import create_json_router
from cerebrum.api.schemas import ForkRequest, RetryRequest
from cerebrum.errors import ErrorCode, InputError
from cerebrum.jobs.client import new_job_id
from cerebrum.jobs.fork import ForkOptions, start_fork
from cerebrum.jobs.repo_hosts import check_repo
from cerebrum.jobs.retry import RetryOptions, start_retry
from cerebrum.payloads.asker import Asker
from cerebrum.payloads.job import Fork, JobInput, JobResult
from cerebrum.payloads.job_row import JobRow
from cerebrum.store.auth.start_limits import counted_start
from cerebrum.store.jobs.idempotency import IdempotencyKeys
from cerebrum.store.jobs.records import JobTags

router = create_json_router("jobs")


@router.post("/jobs/{job_id}/fork", status_code=201)
async def fork_job(
    backend: BackendDep,
    job: OwnJob,
    body: ForkRequest,
    response: Response,
    caller: Caller,
) -> JobResult:
    """Start a job that reuses this job's work before `level`."""
    check_chosen_id(body.job_id)
    job_input = await backend.queries.input(job.job_id)
    if job_input is None:  # It could begin before the fork does, with its repository unchecked.
        raise InputError(
            ErrorCode.FORK_REFUSED, "The job has not begun, so there is nothing to reuse."
        )
    # An operator may have started the job on a repository that a token could not name.
    project = job_input.get("project") or {}
    if project.get("repo") is not None:
        check_repo(project["repo"], backend.controls().repo_hosts)
    job_id = body.job_id or new_job_id(job.scenario.id)
    fork = Fork(job_id=job.job_id, level=body.level)
    options = ForkOptions(fork, backend.scenarios_dir, budget=body.budget, started_by=caller.owner)
    async with counted_start(backend.database, caller, job_id):
        scenario_id = await start_fork(backend.client, job_id, options)
    return await _record_start(backend, job, job_id, scenario_id, response, caller.owner)


@router.post("/jobs/{job_id}/retry", status_code=201)
async def retry_job(
    backend: BackendDep,
    job: OwnJob,
    response: Response,
    caller: Caller,
    body: RetryRequest | None = None,
) -> JobResult:
    """Start a job that resumes where this one stopped, and pays only for what is missing."""
    body = body or RetryRequest()
    check_chosen_id(body.job_id)

    def admit(job_input: JobInput) -> None:
        if job_input.tenant != job.tenant:
            raise InputError(ErrorCode.WRONG_TENANT, "The job's input names another tenant.")
        if job_input.project and job_input.project.repo is not None:
            check_repo(job_input.project.repo, backend.controls().repo_hosts)

    job_id = body.job_id or new_job_id(job.scenario.id)
    options = RetryOptions(
        backend.scenarios_dir,
        budget=body.budget,
        admit=admit,
        started_by=caller.owner,
        asker=Asker(token_id=caller.token_id),
    )
    async with counted_start(backend.database, caller, job_id):
        scenario_id = await start_retry(backend.client, job_id, job.job_id, options)
    return await _record_start(backend, job, job_id, scenario_id, response, caller.owner)


async def _record_start(
    backend: Backend,
    job: JobRow,
    job_id: str,
    scenario_id: str,
    response: Response,
    started_by: str | None,
) -> JobResult:
    run = await backend.client.first_run(job_id)
    tags = JobTags(job.labels, job.session, started_by)
    await IdempotencyKeys(backend.database).record(job_id, scenario_id, job.tenant, run, tags=tags)
    response.headers["Location"] = f"/v1/jobs/{quote(job_id, safe='')}"
    return await backend.client.result(job_id)
