"""What a fork or a retry reads of the job that it comes from."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from psycopg.errors import UniqueViolation
from pydantic import BaseModel

from cerebrum.payloads.job import Status
from cerebrum.payloads.stages import Stage
from cerebrum.payloads.state import JobRef
from cerebrum.store.database import Database
from cerebrum.store.queries import unknown_job
from cerebrum.store.records import id_taken


class Origin(BaseModel):
    job: JobRef
    status: Status
    input: dict[str, Any] | None
    """None if the job was refused at its start."""
    folders: list[str]
    stages: list[Stage]
    reached: set[str]
    """The levels that it began, finished or not."""


async def origin(database: Database, job_id: str) -> Origin:
    job = await database.row("SELECT * FROM jobs WHERE job_id = %s", [job_id])
    if job is None:
        raise unknown_job(job_id)
    stages: list[Stage] = []
    for row in await database.rows(
        "SELECT stage FROM events WHERE job_id = %s AND stage IS NOT NULL ORDER BY seq", [job_id]
    ):
        stage = Stage.model_validate(row["stage"])
        stages[stage.number :] = [stage]
    begun = await database.rows(
        "SELECT DISTINCT level_id FROM events WHERE job_id = %s AND type = 'level_started'",
        [job_id],
    )
    return Origin(
        job=JobRef(**job),
        status=job["status"],
        input=job["input"],
        folders=job["plugin_folders"],
        stages=stages,
        reached={row["level_id"] for row in begun},
    )


async def latest_retry(database: Database, job_id: str) -> str:
    """The last in the job's line of retries, or the job itself if it has none."""
    while row := await database.row("SELECT job_id FROM jobs WHERE retry_of = %s", [job_id]):
        job_id = row["job_id"]
    return job_id


async def claim_retry(database: Database, job: JobRef, retried: str) -> str | None:
    """Record `job` as the one retry of that job. If it has another, give that one's id."""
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
    row = await database.row("SELECT job_id FROM jobs WHERE retry_of = %s", [retried])
    if row is None:
        raise id_taken(job.job_id)
    return None if row["job_id"] == job.job_id else str(row["job_id"])
