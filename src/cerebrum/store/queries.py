"""Reading jobs, events and approvals. None of it needs Temporal or a worker."""

from __future__ import annotations

from datetime import datetime

from pydantic import BaseModel

from cerebrum.errors import InputError
from cerebrum.payloads.events import Event
from cerebrum.payloads.job import Gate, JobResult, LevelSummary, ScenarioStamp, Status
from cerebrum.policy.ledger import Amount
from cerebrum.store.database import Database


class JobRow(BaseModel):
    job_id: str
    status: Status
    scenario: ScenarioStamp
    tenant: str
    parent_id: str | None
    cost_usd: float
    tokens: int
    started_at: datetime
    ended_at: datetime | None


class Approval(Gate):
    job_id: str
    tenant: str
    level_id: str | None
    opened_at: datetime


class Queries:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def status(self, job_id: str) -> Status | None:
        row = await self._database.row("SELECT status FROM jobs WHERE job_id = %s", [job_id])
        return row["status"] if row else None

    async def jobs(
        self,
        *,
        status: str | None = None,
        scenario: str | None = None,
        tenant: str | None = None,
        limit: int = 50,
    ) -> list[JobRow]:
        """The newest first."""
        rows = await self._database.rows(
            """SELECT job_id, status, scenario, tenant, parent_id, micro_usd / 1e6 AS cost_usd,
                      tokens, started_at, ended_at
               FROM jobs
               WHERE (%(status)s::text IS NULL OR status = %(status)s)
                 AND (%(scenario)s::text IS NULL OR scenario_id = %(scenario)s)
                 AND (%(tenant)s::text IS NULL OR tenant = %(tenant)s)
               ORDER BY started_at DESC LIMIT %(limit)s""",
            {"status": status, "scenario": scenario, "tenant": tenant, "limit": limit},
        )
        return [JobRow(**row) for row in rows]

    async def result(self, job_id: str) -> JobResult:
        row = await self._database.row(
            "SELECT status, scenario, micro_usd, tokens, result FROM jobs WHERE job_id = %s",
            [job_id],
        )
        if row is None:
            raise unknown_job(job_id)
        if row["result"]:
            return JobResult.model_validate(row["result"])
        return JobResult(
            job_id=job_id,
            status=row["status"],
            cost_usd=Amount.model_validate(row).usd,
            tokens=row["tokens"],
            scenario=row["scenario"],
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

    async def approvals(self, *, job_id: str | None = None) -> list[Approval]:
        """The open gates, longest waiting first."""
        rows = await self._database.rows(
            """SELECT a.*, jobs.tenant FROM approvals a JOIN jobs USING (job_id)
               WHERE a.status = 'open' AND (%(job)s::text IS NULL OR job_id = %(job)s)
               ORDER BY opened_at, gate_id""",
            {"job": job_id},
        )
        return [Approval(**row) for row in rows]

    async def _levels(self, job_id: str) -> list[LevelSummary]:
        rows = await self._database.rows(
            """SELECT * FROM (
                   SELECT DISTINCT ON (level_id) level_id AS id, data->>'verdict' AS verdict,
                          data->'attempt' AS attempts, data->'visit' AS visits,
                          data->>'model' AS model, min(seq) OVER (PARTITION BY level_id) AS first
                   FROM events
                   WHERE job_id = %s AND type = 'level_finished' AND data->>'item' IS NULL
                   ORDER BY level_id, seq DESC
               ) latest ORDER BY first""",
            [job_id],
        )
        return [LevelSummary(**row) for row in rows]


def unknown_job(job_id: str) -> InputError:
    return InputError("unknown_job", f"There is no job '{job_id}'. `cerebrum jobs` lists them.")
