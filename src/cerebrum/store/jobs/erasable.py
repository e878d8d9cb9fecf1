"""Finding the jobs and the tenant's data that an erasure covers, and deleting their rows."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import LiteralString

from psycopg.types.json import Jsonb

from cerebrum.payloads.erasure import ErasedJob
from cerebrum.store.database import Repository

_TENANT_TABLES: dict[str, LiteralString] = {
    "files": "files",
    "hooks": "hooks",
    "tokens": "tokens",
    "overrides": "overrides",
    "rules, facts and passages": "knowledge_entries",
    "routing decisions": "routing_decisions",
}


class ErasableJobs(Repository):
    async def by_id(self, job_ids: Sequence[str]) -> dict[str, tuple[str, str | None]]:
        """Return the root and the tenant of each job that exists or has been erased."""
        rows = await self._database.rows(
            """SELECT job_id, root_id, tenant FROM erased_jobs WHERE job_id = ANY(%(ids)s)
               UNION ALL SELECT job_id, root_id, tenant FROM jobs WHERE job_id = ANY(%(ids)s)""",
            {"ids": list(job_ids)},
        )
        return {row["job_id"]: (row["root_id"], row["tenant"]) for row in rows}

    async def matching(
        self, tenant: str | None, labels: Mapping[str, str], session: str | None
    ) -> dict[str, str]:
        """Return the top-level jobs that pass every given filter, each with its tenant."""
        where: LiteralString = "parent_id IS NULL"
        where += " AND tenant = %(tenant)s" if tenant is not None else ""
        where += " AND labels @> %(labels)s" if labels else ""
        where += " AND session = %(session)s" if session is not None else ""
        rows = await self._database.rows(
            f"SELECT job_id, tenant FROM jobs WHERE {where} ORDER BY started_at",
            {"tenant": tenant, "labels": Jsonb(dict(labels)), "session": session},
        )
        return {row["job_id"]: row["tenant"] for row in rows}

    async def expired(self, age: timedelta, limit: int) -> dict[str, list[str]]:
        """Return, by tenant, jobs that ended over `age` ago and have no fork or retry left."""
        rows = await self._database.rows(
            """SELECT tenant, array_agg(job_id) AS ids FROM (
                   SELECT job_id, tenant FROM jobs old
                   WHERE started_at < now() - %(age)s AND ended_at < now() - %(age)s
                     AND parent_id IS NULL
                     AND NOT EXISTS (SELECT FROM erased_jobs WHERE job_id = old.job_id)
                     AND NOT EXISTS (SELECT FROM job_copies(ARRAY[old.job_id], false))
                   ORDER BY started_at LIMIT %(limit)s
               ) jobs GROUP BY tenant""",
            {"age": age, "limit": limit},
        )
        return {row["tenant"]: row["ids"] for row in rows}

    async def expire_files(self, age: timedelta) -> bool:
        """Mark old files that no job uses for the next release. Return whether there were any."""
        return bool(
            await self._database.rows(
                """INSERT INTO holds SELECT '', ref
                   FROM files, concat('file/', id, '/', tenant) ref
                   WHERE added_at < now() - %s
                     AND NOT EXISTS (SELECT FROM holds h WHERE h.ref = ref.ref)
                     AND NOT EXISTS (SELECT FROM job_files j
                                     WHERE (j.tenant, file_id) = (files.tenant, id))
                   ON CONFLICT DO NOTHING RETURNING 1""",
                [age],
            )
        )

    async def with_copies(self, job_ids: Sequence[str]) -> list[ErasedJob]:
        """Return these jobs, those that hold copies of them, and the sub-jobs of both."""
        rows = await self._database.rows(
            """WITH roots (job_id, reason) AS (
                   SELECT unnest(%(ids)s::text[]), 'selected'
                   UNION ALL SELECT * FROM job_copies(%(ids)s::text[], true)
               )
               SELECT * FROM roots
               UNION ALL SELECT job_id, 'sub_job' FROM jobs
               WHERE root_id = ANY(ARRAY(SELECT job_id FROM roots)) AND parent_id IS NOT NULL""",
            {"ids": list(job_ids)},
        )
        return [ErasedJob(**row) for row in rows]

    async def add_to_erasure(self, erasure_id: str, job_ids: Sequence[str] = ()) -> list[str]:
        """Add these jobs and any new copies to the erasure, and return all its top-level jobs."""
        sql = "SELECT add_to_erasure(%s, %s::text[])"
        return await self._database.value(sql, [erasure_id, list(job_ids)]) or []

    async def unended(self, job_ids: Sequence[str]) -> list[str]:
        rows = await self._database.rows(
            """SELECT job_id FROM erased_jobs LEFT JOIN jobs USING (job_id)
               WHERE job_id = ANY(%s) AND ended_at IS NULL AND NOT is_deleted""",
            [list(job_ids)],
        )
        return [row["job_id"] for row in rows]

    async def members(self, root_ids: Sequence[str]) -> dict[str, str]:
        """Return these jobs and their sub-jobs, deleted or not, each with its root."""
        rows = await self._database.rows(
            """SELECT job_id, root_id FROM erased_jobs WHERE root_id = ANY(%(ids)s)
               UNION SELECT job_id, root_id FROM jobs
               WHERE root_id = ANY(%(ids)s) AND parent_id IS NOT NULL""",
            {"ids": list(root_ids)},
        )
        return {row["job_id"]: row["root_id"] for row in rows}

    async def decision_ids(self, root_ids: Sequence[str]) -> set[str]:
        rows = await self._database.rows(
            """SELECT decision_id FROM erased_jobs
               WHERE root_id = ANY(%(ids)s) AND decision_id <> ''
               UNION SELECT decision_id FROM routing_decisions WHERE job_id = ANY(%(ids)s)""",
            {"ids": list(root_ids)},
        )
        return {row["decision_id"] for row in rows}

    async def delete(self, root_ids: Sequence[str], members: Mapping[str, str]) -> None:
        """Delete the rows of stopped jobs. `members` gives the root of each of their workflows."""
        await self._database.rows(
            "SELECT delete_jobs(%s::text[], %s::text[], %s::text[])",
            [list(root_ids), list(members), list(members.values())],
        )

    async def tenant_data(self, tenant: str) -> dict[str, int]:
        return {
            name: await self._database.value(
                f"SELECT count(*) FROM {table} WHERE tenant = %s", [tenant]
            )
            or 0
            for name, table in _TENANT_TABLES.items()
        }

    async def delete_tenant_data(self, tenant: str) -> None:
        await self._database.rows("SELECT delete_tenant(%s)", [tenant])
