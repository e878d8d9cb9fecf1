"""Queries for what was decided at a job's gates, and for the work that it was decided on."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from pydantic import BaseModel

from cerebrum.payloads.event import Event
from cerebrum.store.database import Repository


class ClosedGate(BaseModel):
    job_id: str
    level_id: str | None
    status: str
    decided_by: str | None
    options: list[str] | None
    answer: str | None
    closed_at: datetime
    proposed_values: dict[str, Any] | None
    proposed_ref: str | None
    approved_values: dict[str, Any] | None
    approved_ref: str | None


class DecisionQueries(Repository):
    async def last_decisions(self, job_id: str) -> list[ClosedGate]:
        """Return the last decision at each `human_approval` level, for each item, oldest first.

        A retry does not ask again what the job before it settled, so that job's are included.
        """
        rows = await self._database.rows(
            r"""WITH RECURSIVE chain AS (
                    SELECT job_id, retry_of FROM jobs WHERE job_id = %s
                    UNION ALL
                    SELECT j.job_id, j.retry_of FROM jobs j JOIN chain ON j.job_id = chain.retry_of
                )
                SELECT * FROM (
                    SELECT DISTINCT ON (regexp_replace(gate_id, '@\d+', '', 'g')) a.*
                    FROM approvals a JOIN chain USING (job_id)
                    WHERE kind = 'level' AND status NOT IN ('open', 'withdrawn')
                    ORDER BY regexp_replace(gate_id, '@\d+', '', 'g'), opened_at DESC
                ) latest ORDER BY closed_at""",
            [job_id],
        )
        return [ClosedGate(**row) for row in rows]

    async def finished_levels(self, job_id: str, level_ids: Sequence[str]) -> list[Event]:
        rows = await self._database.rows(
            """SELECT seq, job_id, type, ts, level_id, data FROM events
               WHERE job_id = %s AND type = 'level_finished' AND level_id = ANY(%s)
                 AND data->>'skipped' IS NULL
               ORDER BY seq""",
            [job_id, list(level_ids)],
        )
        return [Event(**row) for row in rows]

    async def read_earlier_turns(self, job_id: str) -> bool:
        sql = """SELECT 1 FROM events WHERE job_id = %s AND type = 'turn_started'
                 AND (data->>'reads_history')::boolean AND (data->>'history_turns')::integer > 0"""
        return bool(await self._database.rows(sql, [job_id]))
