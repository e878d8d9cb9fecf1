"""Read-only queries for jobs, events and approvals. They need neither Temporal nor a worker."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING, Any, Unpack

from cerebrum.errors import ErrorCode, InputError
from cerebrum.payloads.event import Event
from cerebrum.payloads.job import Gate, GateContext, JobResult, LevelSummary, Status
from cerebrum.payloads.job_row import JobRow
from cerebrum.store.database import Database, Repository
from cerebrum.store.jobs.listing import JobListFilters, PagePosition, list_jobs, where_clause
from cerebrum.util.text import clip

if TYPE_CHECKING:
    from cerebrum.spec.outline import Outline


class Approval(Gate):
    job_id: str
    tenant: str
    level_id: str | None
    opened_at: datetime
    context: GateContext | None = None


class JobQueries(Repository):
    async def status(self, job_id: str) -> Status | None:
        """Return None if the job has no row yet. Raises if it is erased, so that waits end."""
        row = await self._database.row(
            """SELECT status FROM jobs WHERE job_id = %(id)s
               UNION ALL SELECT NULL FROM erased_jobs WHERE job_id = %(id)s AND is_deleted""",
            {"id": job_id},
        )
        if row and row["status"] is None:
            raise InputError(ErrorCode.UNKNOWN_JOB, f"Job '{job_id}' has been erased.")
        return row["status"] if row else None

    async def jobs(self, **filters: Unpack[JobListFilters]) -> list[JobRow]:
        return [JobRow(**row) for row in await list_jobs(self._database, **filters)]

    async def input(self, job_id: str) -> dict[str, Any] | None:
        """Return the job's input: None until a worker opens the job, or if it was rejected."""
        return await self._database.value("SELECT input FROM jobs WHERE job_id = %s", [job_id])

    async def refers_to(self, job_id: str, ref: str) -> bool:
        """Whether one of the job's own events refers to this blob."""
        sql = """SELECT 1 FROM events WHERE job_id = %s
                 AND %s IN (data->>'output_ref', data->>'prompt_ref', data->>'values_ref')
                 LIMIT 1"""
        return bool(await self._database.rows(sql, [job_id, ref]))

    async def result(self, job_id: str) -> JobResult:
        row = await self._database.row(
            "SELECT status, scenario, micro_usd, tokens, result FROM jobs WHERE job_id = %s",
            [job_id],
        )
        if row is None:
            raise unknown_job(job_id)
        if row["result"]:
            return JobResult.model_validate(row["result"])
        from cerebrum.payloads.budget import Amount
        from cerebrum.store.jobs.waits import open_waits  # Slow to import, as is Amount.

        waits = await open_waits(self._database, job_id) if row["status"] == "waiting" else []
        return JobResult(
            job_id=job_id,
            status=row["status"],
            cost_usd=Amount.model_validate(row).usd,
            tokens=row["tokens"],
            scenario=row["scenario"],
            waiting_for=await self._waiting_for(job_id) + waits,
            levels=await self._levels(job_id),
            gates=[Gate(**dict(approval)) for approval in await self.approvals(job_id=job_id)],
        )

    async def events(self, job_id: str, after: int = 0, limit: int = 1_000) -> list[Event]:
        rows = await self._database.rows(
            """SELECT seq, job_id, type, ts, level_id, data FROM events
               WHERE job_id = %s AND seq > %s ORDER BY seq LIMIT %s""",
            [job_id, after, limit],
        )
        return [Event(**row) for row in rows]

    async def approvals(
        self,
        *,
        job_id: str | None = None,
        tenant: str | None = None,
        roles: list[str] | None = None,
        after: PagePosition | None = None,
        limit: int | None = None,
    ) -> list[Approval]:
        """List open gates, oldest first. With `roles`, only the gates that they may decide."""
        where, values = where_clause(
            ("job_id = %s", job_id),
            ("jobs.tenant = %s", tenant),
            ("(approver_role IS NULL OR approver_role = ANY(%s))", roles),
            ("(opened_at, job_id, gate_id) > (%s, %s, %s)", after),
        )
        rows = await self._database.rows(
            f"""SELECT a.*, proposed_values AS values, proposed_ref AS values_ref, jobs.tenant
                FROM approvals a JOIN jobs USING (job_id)
                WHERE a.status = 'open' AND {where}
                ORDER BY opened_at, job_id, gate_id LIMIT %s""",
            [*values, limit],
        )
        return [Approval(**row) for row in rows]

    async def _waiting_for(self, job_id: str) -> list[str]:
        sql = """SELECT data->'waiting_for' FROM events
                 WHERE job_id = %s AND type IN ('outage_wait', 'turn_waiting', 'turn_started')
                 ORDER BY seq DESC LIMIT 1"""
        return await self._database.value(sql, [job_id]) or []

    async def _levels(self, job_id: str) -> list[LevelSummary]:
        rows = await self._database.rows(
            """SELECT * FROM (
                   SELECT DISTINCT ON (level_id) level_id AS id, data->>'verdict' AS verdict,
                          data->'attempt' AS attempts, data->'visit' AS visits,
                          data->>'model' AS model, data->'children' AS children,
                          min(seq) OVER (PARTITION BY level_id) AS first
                   FROM events
                   WHERE job_id = %s AND type = 'level_finished' AND data->>'item' IS NULL
                   ORDER BY level_id, seq DESC
               ) latest ORDER BY first""",
            [job_id],
        )
        return [LevelSummary(**row) for row in rows]


async def load_outline(database: Database, job_id: str) -> Outline | None:
    """Return the outline of the scenario as the job ran it. Its root job stores a sub-job's."""
    from cerebrum.spec.outline import Outline

    outline = await database.value(
        """SELECT root.outlines->job.scenario_id
           FROM jobs job JOIN jobs root ON root.job_id = coalesce(job.trial_id, job.root_id)
           WHERE job.job_id = %s""",
        [job_id],
    )
    return Outline(**outline) if outline else None


def unknown_job(job_id: str) -> InputError:
    message = f"There is no job '{clip(job_id, 300)}'. `cerebrum jobs` lists them."
    return InputError(ErrorCode.UNKNOWN_JOB, message)
