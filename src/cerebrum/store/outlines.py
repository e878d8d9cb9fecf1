"""What the pages read of a job besides its events."""

from __future__ import annotations

from cerebrum.spec.outline import Outline
from cerebrum.store.database import Database


async def outline_of(database: Database, job_id: str) -> Outline | None:
    """Its scenario as it ran. A sub-job's was fixed with its root's."""
    row = await database.row(
        """SELECT root.outlines->job.scenario_id AS outline
           FROM jobs job JOIN jobs root ON root.job_id = job.root_id WHERE job.job_id = %s""",
        [job_id],
    )
    return Outline(**row["outline"]) if row and row["outline"] else None


async def prompts_of(database: Database, job_ids: list[str]) -> dict[str, str]:
    """How each job's prompt begins."""
    rows = await database.rows(
        "SELECT job_id, left(input->'prompt'->>'data', 160) FROM jobs WHERE job_id = ANY(%s)",
        [job_ids],
    )
    return {row["job_id"]: row["left"] or "" for row in rows}
