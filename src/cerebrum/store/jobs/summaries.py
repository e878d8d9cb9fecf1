"""Queries for what the pages show beside a job's row."""

from collections import defaultdict

from pydantic import BaseModel

from cerebrum.payloads.event import Event
from cerebrum.payloads.job import Status
from cerebrum.store.database import Repository

_RECENT_JOBS = 5_000


class JobPreview(BaseModel):
    prompt: str
    """The start of its prompt."""
    is_estimate: bool
    """Whether its cost includes the worst case of a call whose outcome is unknown."""


class SubJobRow(BaseModel):
    job_id: str
    scenario_id: str
    status: Status


class SubJobs(BaseModel):
    total: int = 0
    failed: int = 0
    first: list[SubJobRow] = []


class JobSummaries(Repository):
    async def previews(self, job_ids: list[str]) -> dict[str, JobPreview]:
        rows = await self._database.rows(
            """SELECT job_id, coalesce(left(input->'prompt'->>'data', 160), '') AS prompt,
                      coalesce((result->>'estimated_usd')::float > 0, EXISTS (
                          SELECT FROM calls
                          WHERE calls.job_id = jobs.job_id AND usage IS NULL AND calls.micro_usd > 0
                              AND coalesce(calls.ended_at, jobs.ended_at) IS NOT NULL
                      )) AS is_estimate
               FROM jobs WHERE job_id = ANY(%s)""",
            [job_ids],
        )
        return {row["job_id"]: JobPreview(**row) for row in rows}

    async def sub_jobs(self, parent_ids: list[str], limit: int) -> dict[str, SubJobs]:
        """Count each job's sub-jobs, and list `limit` of them: failed ones, then unfinished."""
        rows = await self._database.rows(
            """SELECT * FROM (
                   SELECT parent_id, job_id, scenario_id, status,
                          count(*) OVER siblings AS total,
                          count(*) FILTER (WHERE is_failed) OVER siblings AS failed,
                          row_number() OVER (siblings ORDER BY is_failed DESC, ended_at IS NOT NULL,
                                                               length(job_id), job_id) AS rank
                   FROM jobs, LATERAL (
                       SELECT status IN ('failed', 'rejected', 'budget_exceeded') AS is_failed
                   ) outcome
                   WHERE parent_id = ANY(%s)
                   WINDOW siblings AS (PARTITION BY parent_id)
               ) ranked WHERE rank <= %s ORDER BY rank""",
            [parent_ids, limit],
        )
        found: dict[str, SubJobs] = defaultdict(SubJobs)
        for row in rows:
            sub_jobs = found[row["parent_id"]]
            sub_jobs.total, sub_jobs.failed = row["total"], row["failed"]
            sub_jobs.first.append(SubJobRow(**row))
        return found

    async def forks(self, job_id: str, tenant: str) -> list[str]:
        rows = await self._database.rows(
            """SELECT job_id FROM jobs WHERE input->'fork'->>'job_id' = %s AND tenant = %s
               ORDER BY started_at""",
            [job_id, tenant],
        )
        return [row["job_id"] for row in rows]

    async def recent_scenarios(self, tenant: str) -> set[str]:
        rows = await self._database.rows(
            """SELECT DISTINCT scenario_id FROM (
                   SELECT scenario_id FROM jobs WHERE tenant = %s ORDER BY started_at DESC LIMIT %s
               ) recent""",
            [tenant, _RECENT_JOBS],
        )
        return {row["scenario_id"] for row in rows}

    async def main_events(self, job_id: str, after: int, limit: int) -> list[Event]:
        """List events, leaving out the steps between the start and the end of an item's attempt."""
        rows = await self._database.rows(
            """SELECT seq, job_id, type, ts, level_id, data FROM events
               WHERE job_id = %s AND seq > %s
                   AND (type ~ '^(level|wait)' OR data->>'item' IS NULL
                        OR data->>'status' = 'fail')
               ORDER BY seq LIMIT %s""",
            [job_id, after, limit],
        )
        return [Event(**row) for row in rows]
