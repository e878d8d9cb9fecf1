"""Read-only queries for jobs, events and approvals. They need neither Temporal nor a worker."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, LiteralString, NamedTuple

from psycopg.types.json import Jsonb

from cerebrum.errors import ErrorCode, InputError
from cerebrum.payloads.budget import Amount
from cerebrum.payloads.events import Event
from cerebrum.payloads.job import Gate, GateContext, JobResult, LevelSummary, Status
from cerebrum.payloads.job_row import JobRow as JobRow
from cerebrum.spec.outline import Outline
from cerebrum.store.database import Database, Repository
from cerebrum.store.jobs.waits import open_waits
from cerebrum.util.text import clip

_RETRIABLE: LiteralString = """
    AND ended_at IS NOT NULL AND parent_id IS NULL
    AND (status <> 'succeeded' OR json_array_length(result->'warnings') > 0)
    AND job_id NOT IN (SELECT job_id FROM experiments)
    AND coalesce(result->'error'->>'code', '') <> 'retry_refused'
    AND NOT EXISTS (SELECT FROM jobs later WHERE later.retry_of = jobs.job_id)"""
_IS_NO_QUESTION: LiteralString = """(scenario_id <> 'brain' OR EXISTS (
    SELECT FROM jobs sub WHERE sub.root_id = jobs.job_id AND sub.parent_id IS NOT NULL))"""

_HAS_TEXT: LiteralString = """(
    strpos(lower({job}.job_id), needle) > 0 OR strpos(lower({job}.session), needle) > 0
    OR EXISTS (SELECT FROM jsonb_each_text({job}.labels)
               WHERE strpos(lower(key || '=' || value), needle) > 0)
    OR EXISTS (SELECT FROM job_files j JOIN files f ON (f.tenant, f.id) = (j.tenant, j.file_id)
               WHERE j.job_id = {job}.job_id AND strpos(lower(f.name), needle) > 0)
    OR job_has_text({job}.input, {job}.result, needle))"""
_SEARCH: LiteralString = f"""EXISTS (
    SELECT FROM lower(%s) needle WHERE {_HAS_TEXT.format(job="jobs")} OR EXISTS (
        SELECT FROM jobs sub WHERE sub.root_id = jobs.job_id AND sub.parent_id IS NOT NULL
            AND {_HAS_TEXT.format(job="sub")}))"""


class PagePosition(NamedTuple):
    """A row's sort key. A page starts after one, so new rows do not shift later pages."""

    at: datetime
    job_id: str
    gate_id: str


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

    async def jobs(
        self,
        *,
        job_id: str | None = None,
        status: str | None = None,
        scenario: str | None = None,
        tenant: str | None = None,
        parent_id: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        labels: Mapping[str, str] | None = None,
        search: str | None = None,
        session: str | None = None,
        top_level: bool = False,
        without_trials: bool = False,
        retriable: bool = False,
        statuses: list[str] | None = None,
        without_questions: bool = False,
        after: PagePosition | None = None,
        limit: int = 50,
    ) -> list[JobRow]:
        """List jobs, newest first. A `retriable` job ended with work left, and has no retry yet.

        A job must have all of `labels`. Text in a sub-job finds its root, unless the query names
        a job or a parent. A question is a `brain` job that ran no scenario.
        """
        search = (search or "").strip() or None
        top_level = top_level or bool(search and job_id is None and parent_id is None)
        where, values = _where(
            ("job_id = %s", job_id),
            ("status = %s", status),
            ("status = ANY(%s)", statuses),
            (_IS_NO_QUESTION, () if without_questions else None),
            ("scenario_id = %s", scenario),
            ("tenant = %s", tenant),
            ("parent_id = %s", parent_id),
            ("started_at >= %s", since),
            ("started_at < %s", until),
            ("labels @> %s", Jsonb(dict(labels)) if labels else None),
            ("session = %s", session),
            ("parent_id IS NULL", () if top_level else None),
            ("trial_id IS NULL", () if without_trials else None),
            (_SEARCH, search),
            ("(started_at, job_id) < (%s, %s)", after and after[:2]),
        )
        rows = await self._database.rows(
            f"""SELECT job_id, status, scenario, tenant, parent_id, micro_usd / 1e6 AS cost_usd,
                       tokens, started_at, ended_at, retry_of, session, turn, started_by,
                       coalesce(labels, '{{}}') AS labels,
                       coalesce(result->'warnings', '[]') AS warnings,
                       (SELECT job_id FROM jobs later WHERE later.retry_of = jobs.job_id)
                           AS retried_by
                FROM jobs WHERE {where} {_RETRIABLE if retriable else ""}
                ORDER BY started_at DESC, job_id DESC LIMIT %s""",
            [*values, limit],
        )
        return [JobRow(**row) for row in rows]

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
        where, values = _where(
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
    outline = await database.value(
        """SELECT root.outlines->job.scenario_id
           FROM jobs job JOIN jobs root ON root.job_id = coalesce(job.trial_id, job.root_id)
           WHERE job.job_id = %s""",
        [job_id],
    )
    return Outline(**outline) if outline else None


def _where(*filters: tuple[LiteralString, object]) -> tuple[LiteralString, list[object]]:
    """Join only the filters that are set, so that each combination's plan can use its index."""
    used = [(test, value) for test, value in filters if value is not None]
    values = [part for _, v in used for part in (v if isinstance(v, tuple) else [v])]
    return " AND ".join(test for test, _ in used) or "true", values


def unknown_job(job_id: str) -> InputError:
    message = f"There is no job '{clip(job_id, 300)}'. `cerebrum jobs` lists them."
    return InputError(ErrorCode.UNKNOWN_JOB, message)
