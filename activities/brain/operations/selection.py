"""Finding the one job that a request means."""

from collections.abc import Sequence

from cerebrum.activities.brain.operations.base import (
    Data,
    OperationContext,
    UnclearArgument,
    bounds,
    job_filters,
    period_filter,
    unsupported,
)
from cerebrum.errors import ErrorCode, InputError
from cerebrum.payloads.job import UNFINISHED
from cerebrum.payloads.job_row import JobRow
from cerebrum.spec.brain import BRAIN
from cerebrum.spec.problems import quoted
from cerebrum.store.jobs.queries import unknown_job

UNSUCCESSFUL = ("failed", "budget_exceeded", "rejected", "cancelled")
_GROUPS: dict[str, Sequence[str]] = {"unfinished": UNFINISHED, "unsuccessful": UNSUCCESSFUL}
# Of a single job, people say "running" if it waits, and "failed" if it ran out of budget.
_LOOSE = _GROUPS | {"running": UNFINISHED, "failed": UNSUCCESSFUL[:2]}
_CANDIDATES = 11


def statuses_of(status: str | None) -> list[str]:
    return list(_GROUPS.get(status, [status])) if status else []


async def own_job(ctx: OperationContext, job_id: str) -> JobRow:
    """Return the job. Another tenant's job gives the same error as one that does not exist."""
    for job in await ctx.client.queries.jobs(job_id=job_id, tenant=ctx.tenant, limit=1):
        return job
    raise unknown_job(job_id)


async def other_job(ctx: OperationContext, job_id: str) -> JobRow:
    """Return the job, unless it is the one that asks or one of its sub-jobs."""
    job = await own_job(ctx, job_id)
    if ctx.job.job_id in (job.job_id, job.parent_id):
        raise unsupported(f"{quoted(job_id)} is the job of this very request.")
    return job


async def select_job(ctx: OperationContext, given: Data, likely: Sequence[str] = ()) -> JobRow:
    """Return the job with the id, or the only one that fits. `likely` are the default statuses."""
    if job_id := given.get("job_id"):
        return await other_job(ctx, job_id)
    status, is_latest = given.get("status"), given.get("latest")
    statuses = _LOOSE.get(status, [status]) if status else () if is_latest else likely
    filters, words = await job_filters(ctx, given)
    period, when = period_filter(given)
    jobs = await ctx.client.queries.jobs(
        tenant=ctx.tenant,
        top_level=True,
        statuses=list(statuses) or None,
        # Each earlier question to the Brain is a job too, but not one that a person means.
        without_questions=filters.get("scenario") != BRAIN,
        limit=_CANDIDATES + 1,
        **filters,
        **bounds(period),
    )
    jobs = [job for job in jobs if job.job_id != ctx.job.job_id]
    if not jobs:
        state = f" with the status {' or '.join(statuses)}" if statuses else ""
        raise InputError(ErrorCode.UNKNOWN_JOB, f"There is no job{words}{state}{when}.")
    if len(jobs) > 1 and not is_latest:
        raise UnclearArgument("job_id", "Which job? Give its id:", [*map(describe, jobs)])
    return jobs[0]


def describe(job: JobRow) -> str:
    return f"'{job.job_id}' ({job.scenario.id}, {job.status})"
