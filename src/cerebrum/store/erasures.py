"""Erasures in Postgres: their records and their progress."""

import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import LiteralString

from psycopg.types.json import Jsonb

from cerebrum.payloads.erasure import Erasure, ErasureKind
from cerebrum.store.database import Repository

LEASE = timedelta(seconds=6)
# Longer than the minute for which `release_holds` keeps a new upload.
_RECHECK_AFTER = timedelta(seconds=90)
_RECORDS: LiteralString = """
    SELECT *, ARRAY(SELECT DISTINCT unnest(disks) FROM erased_workspaces
                    WHERE erasure_id = erasures.id AND disks <> '{}') AS offline_disks,
           (SELECT coalesce(json_object_agg(step, coalesce(reasons->>step, 'Not finished yet.')),
                            '{}')
            FROM unnest(steps) step WHERE finished_at IS NULL) AS pending
    FROM erasures"""


@dataclass(frozen=True)
class ErasureState:
    id: str
    kind: ErasureKind
    tenant: str | None
    digests: list[str]
    job_ids: list[str]
    steps: list[str]
    requested_at: datetime
    finished_at: datetime | None

    @property
    def whole_tenant(self) -> str | None:
        """The tenant, if all its data is to be erased. None in a recheck, which keeps new data."""
        return self.tenant if self.kind == "tenant" and not self.finished_at else None


class ErasureRecords(Repository):
    async def create(
        self,
        kind: ErasureKind,
        tenant: str | None,
        job_ids: Sequence[str],
        erased_by: str,
        steps: Sequence[str],
        label_keys: Sequence[str] = (),
        digests: Sequence[str] = (),
    ) -> str:
        """Record an erasure, which will then finish whatever happens to the caller.

        It includes the jobs of any identical unfinished erasure, whose rows may already be gone.
        """
        erasure_id = f"erasure-{secrets.token_hex(6)}"
        await self._database.rows(
            """INSERT INTO erasures (id, kind, tenant, label_keys, digests, erased_by, job_ids,
                                     steps, due_at)
               VALUES (%(id)s, %(kind)s, %(tenant)s, %(keys)s, %(digests)s, %(by)s,
                       %(jobs)s::text[] || ARRAY(
                           SELECT unnest(job_ids) FROM erasures
                           WHERE due_at IS NOT NULL AND finished_at IS NULL AND kind = %(kind)s
                             AND kind IN ('label', 'session', 'tenant') AND digests = %(digests)s
                             AND tenant IS NOT DISTINCT FROM %(tenant)s),
                       %(steps)s, now() + %(lease)s)
               ON CONFLICT DO NOTHING""",
            {"id": erasure_id, "kind": kind, "tenant": tenant, "by": erased_by, "lease": LEASE}
            | {"keys": list(label_keys), "digests": list(digests)}
            | {"jobs": list(job_ids), "steps": list(steps)},
        )
        return erasure_id

    async def find(
        self, *, erasure_id: str | None = None, tenant: str | None = None, limit: int = 50
    ) -> list[Erasure]:
        """List records, newest first."""
        rows = await self._database.rows(
            f"""{_RECORDS} WHERE (%(id)s::text IS NULL OR id = %(id)s)
                    AND (%(tenant)s::text IS NULL OR tenant = %(tenant)s)
                ORDER BY requested_at DESC LIMIT %(limit)s""",
            {"id": erasure_id, "tenant": tenant, "limit": limit},
        )
        return [Erasure(**row) for row in rows]

    async def state(self, erasure_id: str) -> ErasureState:
        (row,) = await self._database.rows(
            """SELECT id, kind, tenant, digests, job_ids, steps, requested_at, finished_at
               FROM erasures WHERE id = %s""",
            [erasure_id],
        )
        return ErasureState(**row)

    async def take_due(self) -> str | None:
        """Lease an erasure that nothing is working on."""
        return await self._database.value(
            """UPDATE erasures SET due_at = now() + %s WHERE id = (
                   SELECT id FROM erasures WHERE due_at <= now()
                   ORDER BY due_at LIMIT 1 FOR UPDATE SKIP LOCKED)
               RETURNING id""",
            [LEASE],
        )

    async def renew(self, erasure_id: str) -> None:
        sql = "UPDATE erasures SET due_at = now() + %s WHERE id = %s AND due_at < now() + %s"
        await self._database.rows(sql, [LEASE, erasure_id, LEASE])

    async def postpone_step(self, state: ErasureState, step: str, reason: str) -> None:
        sql = "UPDATE erasures SET reasons = reasons || %s WHERE id = %s AND %s = ANY(steps)"
        await self._database.rows(sql, [Jsonb({step: reason}), state.id, step])

    async def end_step(self, state: ErasureState, step: str) -> None:
        await self._database.rows(
            """UPDATE erasures
               SET steps = array_remove(steps, %(step)s), reasons = reasons - %(step)s
               WHERE id = %(id)s AND finished_at IS NOT DISTINCT FROM %(finished)s""",
            {"id": state.id, "step": step, "finished": state.finished_at},
        )

    async def finish_if_done(self, erasure_id: str, recheck: Sequence[str]) -> None:
        """Finish an erasure with no step left. The first time, schedule the `recheck` steps."""
        await self._database.rows(
            """UPDATE erasures SET digests = '{}', finished_at = coalesce(finished_at, now()),
                   steps = CASE WHEN finished_at IS NULL THEN %s ELSE steps END,
                   due_at = CASE WHEN finished_at IS NULL THEN now() + %s END
               WHERE id = %s AND steps = '{}'""",
            [list(recheck), _RECHECK_AFTER, erasure_id],
        )

    async def add_runs(self, erasure_id: str, runs: Iterable[tuple[str, str]]) -> None:
        await self._database.rows(
            """INSERT INTO erased_runs SELECT %s, run->>0, run->>1 FROM jsonb_array_elements(%s) run
               ON CONFLICT DO NOTHING""",
            [erasure_id, Jsonb(sorted(runs))],
        )

    async def runs(self, erasure_id: str) -> dict[str, list[str]]:
        """Return the runs that Temporal may still have, by workflow id."""
        rows = await self._database.rows(
            """SELECT workflow_id, array_agg(run_id) AS runs FROM erased_runs
               WHERE erasure_id = %s GROUP BY 1""",
            [erasure_id],
        )
        return {row["workflow_id"]: row["runs"] for row in rows}

    async def remove_runs(self, erasure_id: str, workflow_ids: Iterable[str]) -> None:
        sql = "DELETE FROM erased_runs WHERE erasure_id = %s AND workflow_id = ANY(%s)"
        await self._database.rows(sql, [erasure_id, list(workflow_ids)])
