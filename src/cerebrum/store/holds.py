"""Holds: which jobs use each blob, bundle, file and workspace, so that the last can delete it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from cerebrum.store.database import Repository

current_holder: ContextVar[str | None] = ContextVar("current_holder", default=None)
"""The id of the workflow for which this task stores things."""
_FAILED_START = "failed_start"


@contextmanager
def held_by(workflow_id: str | None) -> Iterator[None]:
    token = current_holder.set(workflow_id)
    try:
        yield
    finally:
        current_holder.reset(token)


def file_ref(tenant: str, file_id: str) -> str:
    return f"file/{file_id}/{tenant}"


def workspace_ref(history: str) -> str:
    return f"workspace/{history}"


def job_ref(job_id: str) -> str:
    return f"job/{job_id}"


class HoldStore(Repository):
    async def hold_for_start(self, job_id: str, refs: Sequence[str]) -> bool:
        """Hold what a job is about to be started with. Return False if its id has been used."""
        sql = """WITH again AS (DELETE FROM holds WHERE (holder, ref) = (%(id)s, %(failed)s))
                 SELECT CASE WHEN EXISTS (SELECT FROM jobs WHERE job_id = %(id)s)
                               OR EXISTS (SELECT FROM erased_jobs WHERE job_id = %(id)s) THEN false
                             ELSE add_holds(%(id)s, %(refs)s::text[]) END"""
        params = {"id": job_id, "refs": list(refs), "failed": _FAILED_START}
        return bool(await self._database.value(sql, params))

    async def hold_quoted(self, holder: str, tenant: str, job_ids: Iterable[str]) -> None:
        """Record that a `brain` job quotes these jobs of its tenant, for `job_copies`."""
        await self._database.rows(
            """SELECT add_holds(%s, ARRAY(
                   SELECT 'quote/' || job_id FROM jobs WHERE tenant = %s AND job_id = ANY(%s)))""",
            [holder, tenant, list(job_ids)],
        )

    async def mark_failed_start(self, job_id: str) -> None:
        """Have the next erasure drop the job's holds, unless it turns out to have started."""
        await self._database.rows("SELECT add_holds(%s, %s::text[])", [job_id, [_FAILED_START]])

    async def failed_starts(self) -> list[str]:
        rows = await self._database.rows(
            """SELECT holder FROM holds WHERE ref = %s AND holder <> ''
                   AND NOT EXISTS (SELECT FROM jobs WHERE job_id = holder)""",
            [_FAILED_START],
        )
        return [row["holder"] for row in rows]

    async def drop_failed_start(self, job_id: str) -> None:
        """Leave what the job holds to the next release, unless it is being started again."""
        await self._database.rows(
            """WITH failed AS (
                   DELETE FROM holds WHERE (holder, ref) = (%(id)s, %(failed)s) RETURNING 1
               ), dropped AS (
                   DELETE FROM holds WHERE holder = %(id)s AND ref <> %(failed)s
                       AND EXISTS (SELECT FROM failed) RETURNING ref
               )
               INSERT INTO holds SELECT '', ref FROM dropped ON CONFLICT DO NOTHING""",
            {"id": job_id, "failed": _FAILED_START},
        )

    async def mark_unused(self, refs: Iterable[str]) -> None:
        """Have the next release delete these, unless something holds them."""
        await self._database.rows("SELECT add_holds('', %s::text[])", [list(refs)])

    async def drop(self, holders: Sequence[str]) -> None:
        """Leave what these workflows hold to the next release."""
        await self._database.rows(
            """WITH dropped AS (DELETE FROM holds WHERE holder = ANY(%s) RETURNING ref)
               INSERT INTO holds SELECT DISTINCT '', ref FROM dropped ON CONFLICT DO NOTHING""",
            [list(holders)],
        )

    async def release(self, erasure_id: str, holders: Sequence[str], keep: Iterable[str]) -> None:
        """Drop these workflows' holds, and delete what nothing holds any more, except `keep`."""
        sql, kept = "SELECT release_holds(%s, %s::text[], %s::text[])", list(keep)
        while await self._database.value(sql, [erasure_id, list(holders), kept]):
            holders = []

    async def unscanned(self, limit: int | None, among: Sequence[str] | None = None) -> list[str]:
        """Return workflows from before holds were recorded, whose holds are not yet known."""
        rows = await self._database.rows(
            """SELECT workflow_id FROM unscanned_workflows
               WHERE %(among)s::text[] IS NULL OR workflow_id = ANY(%(among)s) LIMIT %(limit)s""",
            {"among": None if among is None else list(among), "limit": limit},
        )
        return [row["workflow_id"] for row in rows]

    async def add_unscanned(self, workflow_ids: Sequence[str]) -> None:
        await self._database.rows(
            "INSERT INTO unscanned_workflows SELECT unnest(%s::text[]) ON CONFLICT DO NOTHING",
            [list(workflow_ids)],
        )

    async def scan(self, workflow_ids: Sequence[str], found: Sequence[tuple[str, str]]) -> None:
        """Record these workflows' holds. `found` has each (workflow, hash) in their histories."""
        await self._database.rows(
            "SELECT scan_for_holds(%s::text[], %s::text[], %s::text[])",
            [list(workflow_ids), [holder for holder, _ in found], [ref for _, ref in found]],
        )
