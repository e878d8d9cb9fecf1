"""The route that makes a data set from past jobs."""

from datetime import datetime

from cerebrum.api.dependencies import BackendDep, Caller, LabelPairs
from cerebrum.api.json_router import create_json_router
from cerebrum.api.pagination import PAGE_SIZE, After, Limit
from cerebrum.api.routes.jobs import list_jobs
from cerebrum.experiments.past_jobs import approved_jobs
from cerebrum.payloads.datasets import ApprovedJobs

router = create_json_router("experiments")


@router.get("/dataset")
async def get_dataset(
    backend: BackendDep,
    caller: Caller,
    after: After,
    scenario: str,
    since: datetime | None = None,
    until: datetime | None = None,
    label: LabelPairs = None,
    limit: Limit = PAGE_SIZE,
) -> ApprovedJobs:
    """Rows from the scenario's jobs, with what people approved at gates as `expected`.

    `limit` counts the jobs that are looked at, so a page may have no rows and yet not be the last.
    """
    jobs = await list_jobs(
        backend,
        caller,
        after,
        scenario=scenario,
        since=since,
        until=until,
        label=label,
        limit=limit,
    )
    found = await approved_jobs(backend.database, jobs.items)
    return found.model_copy(update={"next_cursor": jobs.next_cursor})
