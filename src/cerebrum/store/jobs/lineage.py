"""The links between jobs: the job that a fork or a retry comes from, and chains of retries."""

from contextlib import suppress
from typing import Any

from psycopg.errors import UniqueViolation
from pydantic import BaseModel

from cerebrum.payloads.job import Status
from cerebrum.payloads.state.job import JobRef
from cerebrum.payloads.state.levels import StageRecord
from cerebrum.store.database import Database
from cerebrum.store.jobs.queries import unknown_job
from cerebrum.store.jobs.records import id_taken

_RETRY_OF = "SELECT job_id FROM jobs WHERE retry_of = %s"


class SourceJob(BaseModel):
    job: JobRef
    status: Status
    error_code: str | None = None
    input: dict[str, Any] | None
    """None if the job was rejected before it started."""
    folders: list[str]
    labels: dict[str, str] = {}
    stages: list[StageRecord]
    reached: set[str]
    """The levels that the job started or skipped, whether or not they finished."""
    in_experiment: bool = False
    """Whether it is an experiment, or one of its jobs."""
    has_pushed: bool = False
    """Whether it opened a pull request, or added to one."""


async def load_source_job(database: Database, job_id: str) -> SourceJob:
    job = await database.row(
        """SELECT *, EXISTS (SELECT FROM experiments WHERE job_id = root_id) AS in_experiment
           FROM jobs WHERE job_id = %s""",
        [job_id],
    )
    if job is None:
        raise unknown_job(job_id)
    stages: list[StageRecord] = []
    for row in await database.rows(
        "SELECT stage FROM events WHERE job_id = %s AND stage IS NOT NULL ORDER BY seq", [job_id]
    ):
        stage = StageRecord.model_validate(row["stage"])
        stages[stage.number :] = [stage]
    started_levels = await database.rows(
        """SELECT DISTINCT level_id FROM events
           WHERE job_id = %s AND type IN ('level_started', 'level_finished')""",
        [job_id],
    )
    return SourceJob(
        job=JobRef(**job),
        status=job["status"],
        error_code=((job["result"] or {}).get("error") or {}).get("code"),
        input=job["input"],
        folders=job["plugin_folders"],
        labels=job["labels"] or {},
        stages=stages,
        in_experiment=job["in_experiment"],
        has_pushed="pull_request_url" in ((job["result"] or {}).get("workspace") or {}),
        reached={row["level_id"] for row in started_levels},
    )


async def latest_retry(database: Database, job_id: str) -> str:
    """Return the last job in this job's chain of retries, or the job itself if it has none."""
    while retry_id := await database.value(_RETRY_OF, [job_id]):
        job_id = retry_id
    return job_id


async def claim_retry(database: Database, job: JobRef, retried: str) -> str | None:
    """Record `job` as the only retry of `retried`. If another job already is, return its id."""
    # With the erased retry's journal gone, another would repeat its effects.
    if erased := await database.value(
        "SELECT job_id FROM erased_jobs WHERE retry_of = %s", [retried]
    ):
        return str(erased)
    with suppress(UniqueViolation):
        await database.rows(
            """INSERT INTO jobs (job_id, root_id, root_run, path, tenant, scenario_id, scenario,
                                 retry_of)
               VALUES (%(job_id)s, %(root_id)s, %(root_run)s, %(path)s, %(tenant)s, %(scenario_id)s,
                       json_build_object('id', %(scenario_id)s::text), %(retried)s)
               ON CONFLICT (job_id) DO UPDATE SET retry_of = excluded.retry_of
                   WHERE jobs.root_run = excluded.root_run""",
            dict(job) | {"retried": retried},
        )
    if (retry_id := await database.value(_RETRY_OF, [retried])) is None:
        raise id_taken(job.job_id)
    return None if retry_id == job.job_id else str(retry_id)
