"""What a fork reads of the job that it comes from."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel

from cerebrum.payloads.stages import Stage
from cerebrum.payloads.state import JobRef
from cerebrum.store.database import Database
from cerebrum.store.queries import unknown_job


class Origin(BaseModel):
    job: JobRef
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
        input=job["input"],
        folders=job["plugin_folders"],
        stages=stages,
        reached={row["level_id"] for row in begun},
    )


async def inherit_effects(
    database: Database, source: JobRef, job: JobRef, stages: Sequence[Stage]
) -> None:
    """So that what the reused levels retrieved can still be cited."""
    attempts = [
        f"{stage.record.id}.{stage.record.visits}.{attempt}"
        for stage in stages
        for attempt in range(1, stage.record.attempts + 1)
    ]
    await database.rows(
        r"""INSERT INTO effects
            SELECT %s, path, %s, level_id, name, request, holder, lease_until, outcome,
                   started_at, ended_at
            FROM effects
            WHERE root_run = %s AND substring(path FROM '^[^.]+\.\d+\.\d+') = ANY(%s)
            ON CONFLICT DO NOTHING""",
        [job.root_run, job.job_id, source.root_run, attempts],
    )
