"""Queries for working through gates: in their natural order, with their evidence and outcomes."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import LiteralString, NamedTuple

from pydantic import BaseModel

from cerebrum.payloads.event import Event
from cerebrum.payloads.job import GateContext
from cerebrum.payloads.value import Value
from cerebrum.store.database import Repository
from cerebrum.store.jobs.queries import Approval
from cerebrum.store.journal.effects import CONTEXT_EFFECT

_MAY_DECIDE: LiteralString = """(%(roles)s::text[] IS NULL OR approver_role IS NULL
                                 OR approver_role = ANY(%(roles)s))"""
# A sub-job's gates are listed under its root.
_OPEN_GATES: LiteralString = """approvals a JOIN jobs USING (job_id)
    WHERE a.status = 'open' AND (%(tenant)s::text IS NULL OR tenant = %(tenant)s)
      AND (%(job_id)s::text IS NULL OR %(job_id)s IN (job_id, context->>'job_id'))
      AND (%(gate_id)s::text IS NULL OR gate_id = %(gate_id)s)"""
# So that `check[2]` comes before `check[10]`.
_NATURAL_ORDER: LiteralString = r"""started_at, job_id, regexp_replace(gate_id, '\d+', '', 'g'),
    ARRAY(SELECT number[1]::numeric FROM regexp_matches(gate_id, '[0-9]+', 'g') number), gate_id"""
_NEWEST_JOB: LiteralString = "max(opened_at) OVER (PARTITION BY job_id) DESC,"


class GateFilter(NamedTuple):
    tenant: str | None = None
    roles: list[str] | None = None
    """The reader's roles. None for an operator, who may decide any gate."""
    job_id: str | None = None
    gate_id: str | None = None


class GateCounts(BaseModel):
    total: int
    mine: int
    """How many the reader may decide."""


class GateOutcome(BaseModel):
    status: str
    decided_by: str | None
    opened_at: datetime


class JobOrigin(BaseModel):
    prompt: str
    """The start of the request."""
    started_by: str | None


class Retrieval(BaseModel):
    """What one step of a job or of its sub-jobs retrieved."""

    job_id: str
    path: str
    """The step's path within the job."""
    passages: Value | None
    """What the context step gave the job."""
    sources: list[str]
    """What a search tool found."""


class GateQueries(Repository):
    async def owned(self, tenant: str, job_ids: Iterable[str]) -> set[str]:
        sql = "SELECT job_id FROM jobs WHERE tenant = %s AND job_id = ANY(%s)"
        return {row["job_id"] for row in await self._database.rows(sql, [tenant, list(job_ids)])}

    async def count(self, where: GateFilter) -> GateCounts:
        sql = f"""SELECT count(*) AS total, count(*) FILTER (WHERE {_MAY_DECIDE}) AS mine
                  FROM {_OPEN_GATES}"""
        return GateCounts.model_validate(await self._database.row(sql, where._asdict()))

    async def open_gates(
        self, where: GateFilter, *, limit: int | None = None, offset: int = 0, newest: bool = False
    ) -> list[Approval]:
        """List those that the reader may decide first, then by job and item.

        The oldest job comes first, or with `newest` the one that opened a gate last.
        """
        order: LiteralString = f"{_NEWEST_JOB if newest else ''} {_NATURAL_ORDER}"
        rows = await self._database.rows(
            f"""SELECT a.*, proposed_values AS values, proposed_ref AS values_ref, tenant
                FROM {_OPEN_GATES}
                ORDER BY {_MAY_DECIDE} DESC, {order} LIMIT %(limit)s OFFSET %(offset)s""",
            where._asdict() | {"limit": limit, "offset": offset},
        )
        return [Approval(**row) for row in rows]

    async def outcome(self, job_id: str, gate_id: str) -> GateOutcome | None:
        row = await self._database.row(
            """SELECT a.* FROM jobs JOIN approvals a ON a.job_id = jobs.root_id
               WHERE jobs.job_id = %s AND gate_id = %s""",
            [job_id, gate_id],
        )
        return GateOutcome(**row) if row else None

    async def origins(self, job_ids: Iterable[str]) -> dict[str, JobOrigin]:
        rows = await self._database.rows(
            """SELECT job_id, started_by,
                      coalesce(left(input->'prompt'->>'data', 500), '') AS prompt
               FROM jobs WHERE job_id = ANY(%s)""",
            [list(job_ids)],
        )
        return {row["job_id"]: JobOrigin(**row) for row in rows}

    async def verifier_events(self, contexts: Sequence[GateContext]) -> list[Event]:
        """Return the starts and the verifiers' results of the levels that bear on these gates."""
        rows = await self._database.rows(
            """SELECT seq, job_id, type, ts, level_id, data FROM events
               WHERE job_id = ANY(%s) AND level_id = ANY(%s)
                 AND type IN ('level_started', 'verifier_finished')
                 AND (data->>'item' IS NULL OR data->>'item' = ANY(%s))
               ORDER BY seq""",
            [
                list({context.job_id for context in contexts}),
                list({level for context in contexts for level in context.verified_levels}),
                [str(context.indexes[-1]) for context in contexts if context.indexes],
            ],
        )
        return [Event(**row) for row in rows]

    async def retrievals(self, job_ids: Iterable[str]) -> list[Retrieval]:
        rows = await self._database.rows(
            """SELECT j.job_id, substr(e.path, length(j.path) + 1) AS path,
                      coalesce(outcome->'sources', '[]') AS sources,
                      CASE WHEN name = %(context)s THEN outcome->'output' END AS passages
               FROM jobs j JOIN effects e ON e.root_run = j.root_run AND starts_with(e.path, j.path)
               WHERE j.job_id = ANY(%(jobs)s)
                 AND (e.path = j.path || %(context)s OR json_array_length(outcome->'sources') > 0)
               ORDER BY e.started_at""",
            {"jobs": list(job_ids), "context": CONTEXT_EFFECT},
        )
        return [Retrieval(**row) for row in rows]
