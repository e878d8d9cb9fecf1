"""The router's checkpoints. Each is a shared model and a model for each tenant that has rewards.

A checkpoint stores only the models that its training changed, and inherits the others from the one
that it replaced.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from psycopg.types.json import Jsonb

from cerebrum.brain.examples import Example, parse_stored
from cerebrum.errors import ErrorCode, InputError
from cerebrum.payloads.activities.routing import TrainResult
from cerebrum.store.database import Repository


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """One model of a checkpoint: the shared one, or a tenant's."""

    embedder: str
    capabilities: list[str]
    fingerprints: dict[str, str]
    matrix: bytes
    """Empty if an erasure has removed one of its examples, until it is fitted again."""
    threshold: float
    examples: list[Example]
    last_reward: int
    number: int = 0
    revision: int = 0


class LiveModels(NamedTuple):
    shared: Checkpoint | None = None
    own: Checkpoint | None = None
    """The tenant's."""


@dataclass(frozen=True)
class NewCheckpoint:
    embedder: str
    shared: Checkpoint | None
    """None keeps the live shared model."""
    by_tenant: Mapping[str, Checkpoint]
    skipped_to: int = 0
    """No later training reads the rewards up to this one."""
    last_shared_reward: int = 0


@dataclass(frozen=True)
class CheckpointSummary:
    checkpoint: int
    live: bool
    created_at: datetime
    embedder: str
    examples: int
    held_out: int
    accuracy: float
    automatic: bool
    """Whether rewards set it off, and not `cerebrum learn`."""
    shared: bool
    """Whether it trained the shared model."""
    tenants: list[str]
    """The tenants whose models it trained."""


class CheckpointStore(Repository):
    async def live(self, tenant: str | None = None, cached: LiveModels | None = None) -> LiveModels:
        """Return the live models. One that is still as in `cached` is not fetched again."""
        now = await self._database.row(
            """
            SELECT s.number, s.revision, m.checkpoint AS own_number, m.revision AS own_revision
            FROM routing_live l
            JOIN routing_checkpoints c ON c.number = l.checkpoint
            LEFT JOIN routing_checkpoints s ON s.number = coalesce(c.shared_from, c.number)
            LEFT JOIN (routing_tenants JOIN routing_tenant_models m USING (tenant, checkpoint))
                ON tenant = %s
            """,
            [tenant],
        )
        if now is None:
            return LiveModels()
        shared, own = cached or LiveModels()
        if _version(shared) != (now["number"], now["revision"]):
            sql = "SELECT * FROM routing_checkpoints WHERE number = %s"
            shared = _parse(await self._database.row(sql, [now["number"]]))
        if _version(own) != (now["own_number"], now["own_revision"]):
            own = _parse(
                await self._database.row(
                    "SELECT *, checkpoint AS number FROM routing_tenant_models"
                    " WHERE tenant = %s AND checkpoint = %s",
                    [tenant, now["own_number"]],
                )
            )
        return LiveModels(shared, own)

    async def tenants(self) -> list[str]:
        """Return the tenants that have a live model."""
        sql = "SELECT tenant FROM routing_tenants WHERE checkpoint IS NOT NULL"
        return [row["tenant"] for row in await self._database.rows(sql)]

    async def listing(self) -> list[CheckpointSummary]:
        rows = await self._database.rows(
            """
            SELECT number AS checkpoint, number IS NOT DISTINCT FROM l.checkpoint AS live,
                created_at, embedder, report->'examples' AS examples,
                report->'held_out' AS held_out, report->'accuracy' AS accuracy,
                report @> '{"automatic": true}' AS automatic,
                shared_from IS NULL AS shared, coalesce(tenants, '{}') AS tenants
            FROM routing_live l, routing_checkpoints LEFT JOIN (
                SELECT checkpoint AS number, array_agg(tenant ORDER BY tenant) AS tenants
                FROM routing_tenant_models GROUP BY checkpoint
            ) trained USING (number)
            ORDER BY number
            """
        )
        return [CheckpointSummary(**row) for row in rows]

    async def promote(self, training: int, new: NewCheckpoint, report: TrainResult) -> None:
        """Store a checkpoint and make it live. One statement, so a rerun cannot promote twice."""
        shared = new.shared or Checkpoint(new.embedder, [], {}, b"", 0, [], 0)
        models = [_columns(model) | {"tenant": name} for name, model in new.by_tenant.items()]
        await self._database.rows(
            """
            WITH open AS (
                SELECT tenant FROM routing_trainings
                WHERE id = %(training)s AND result IS NULL FOR UPDATE
            ), new AS (
                INSERT INTO routing_checkpoints (replaced, embedder, capabilities, fingerprints,
                    matrix, threshold, examples, last_reward, report, shared_from,
                    last_shared_reward)
                SELECT old.number, s.embedder, s.capabilities, s.fingerprints, s.matrix,
                    s.threshold, s.examples, greatest(old.last_reward, %(skipped_to)s),
                    %(report)s || jsonb_build_object('automatic', open.tenant IS NOT NULL),
                    CASE WHEN %(inherits)s THEN coalesce(old.shared_from, old.number, 0) END,
                    greatest(old.last_shared_reward, %(last_shared_reward)s)
                FROM open, jsonb_populate_record(NULL::routing_checkpoints, %(shared)s) s,
                    routing_live LEFT JOIN routing_checkpoints old ON old.number = checkpoint
                RETURNING number
            ), models AS (
                INSERT INTO routing_tenant_models (tenant, checkpoint, embedder, capabilities,
                    fingerprints, matrix, threshold, examples, last_reward)
                SELECT tenant, number, embedder, capabilities, fingerprints, matrix, threshold,
                    examples, last_reward
                FROM new, jsonb_populate_recordset(NULL::routing_tenant_models, %(models)s)
                RETURNING tenant, checkpoint
            ), tenants AS (
                INSERT INTO routing_tenants (tenant, checkpoint) TABLE models
                ON CONFLICT (tenant) DO UPDATE SET checkpoint = excluded.checkpoint
            ), live AS (UPDATE routing_live SET checkpoint = number FROM new)
            UPDATE routing_trainings SET examples = '[]', tenant = NULL,
                result = %(report)s || jsonb_build_object('checkpoint', number)
            FROM new WHERE id = %(training)s
            """,
            {
                "training": training,
                "shared": Jsonb(_columns(shared)),
                "inherits": new.shared is None,
                "models": Jsonb(models),
                "skipped_to": new.skipped_to,
                "last_shared_reward": new.last_shared_reward,
                "report": Jsonb(report.model_dump()),
            },
        )

    async def restore_matrix(self, tenant: str, old: Checkpoint, fitted: Checkpoint) -> None:
        """Give a model that an erasure emptied its new matrix, unless it was changed again."""
        await self._database.rows(
            """
            UPDATE routing_tenant_models m SET revision = m.revision + 1, embedder = new.embedder,
                capabilities = new.capabilities, fingerprints = new.fingerprints,
                matrix = new.matrix, threshold = new.threshold
            FROM jsonb_populate_record(NULL::routing_tenant_models, %s) new
            WHERE (m.tenant, m.checkpoint, m.revision) = (%s, %s, %s)
            """,
            [Jsonb(_columns(fitted)), tenant, old.number, old.revision],
        )

    async def roll_back(self, to: int | None) -> int | None:
        rows = await self._database.rows(
            "SELECT number, replaced, number = l.checkpoint AS live"
            " FROM routing_checkpoints, routing_live l"
        )
        if to is None:
            if not (live := [row for row in rows if row["live"]]):
                raise InputError(ErrorCode.UNKNOWN_CHECKPOINT, "No checkpoint is live.")
            to = live[0]["replaced"]
        elif to and to not in (row["number"] for row in rows):
            message = f"There is no checkpoint {to}. `cerebrum learn --list` shows them."
            raise InputError(ErrorCode.UNKNOWN_CHECKPOINT, message)
        await self._database.rows(
            """
            WITH RECURSIVE lineage AS (
                SELECT number, replaced FROM routing_checkpoints WHERE number = %(to)s
                UNION ALL SELECT c.number, c.replaced
                FROM routing_checkpoints c JOIN lineage ON c.number = lineage.replaced
            ), live AS (UPDATE routing_live SET checkpoint = %(to)s)
            UPDATE routing_tenants t SET checkpoint = (
                SELECT max(checkpoint) FROM routing_tenant_models
                WHERE tenant = t.tenant AND checkpoint IN (SELECT number FROM lineage))
            """,
            {"to": to or None},
        )
        return to or None


def _version(model: Checkpoint | None) -> tuple[int | None, int | None]:
    return (model.number, model.revision) if model else (None, None)


def _columns(model: Checkpoint) -> dict[str, Any]:
    return vars(model) | {
        "matrix": f"\\x{model.matrix.hex()}",
        "examples": json.dumps(model.examples),
    }


def _parse(row: dict[str, Any] | None) -> Checkpoint | None:
    if row is None:
        return None
    fields = {name: row[name] for name in Checkpoint.__dataclass_fields__}
    fields["examples"] = parse_stored(row["examples"])
    return Checkpoint(**fields)
