"""Routing's decisions, rewards, vectors and last good registries in Postgres."""

import asyncio
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from psycopg.errors import UndefinedColumn, UndefinedTable
from psycopg.types.json import Jsonb

from cerebrum.brain.examples import Example, from_reward
from cerebrum.brain.store.erased_decisions import ErasedDecisions
from cerebrum.errors import CerebrumError
from cerebrum.payloads.activities.routing import DecisionRecord, QueuedReward
from cerebrum.store.database import Database

T = TypeVar("T")


@dataclass
class NewRewards:
    examples: list[Example] = field(default_factory=list)
    """Oldest first."""
    last: int = 0


def read_only_database(url: str) -> Database:
    """Return a database whose transactions Postgres keeps read-only."""
    return Database(url, retry_forever=False, size=4, read_only=True)


async def with_fallback(query: Awaitable[T], default: T, within_s: float = 3) -> T:
    """Return the query's result, or `default` if Postgres is down or not yet migrated."""
    try:
        return await asyncio.wait_for(query, within_s)
    except (TimeoutError, CerebrumError, UndefinedTable, UndefinedColumn):
        return default


class RoutingRecords:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.erased = ErasedDecisions(database)

    async def decision(self, decision_id: str) -> DecisionRecord | None:
        sql = "SELECT * FROM routing_decisions WHERE decision_id = %s AND NOT is_erased"
        row = await self._database.row(sql, [decision_id])
        return DecisionRecord.model_validate(row) if row else None

    async def add_decisions(self, records: Sequence[DecisionRecord]) -> None:
        await self._database.rows(
            """
            INSERT INTO routing_decisions
                (decision_id, tenant, text, capability, step, score, at, embedder, vector, job_id)
            SELECT decision_id, tenant, text, capability, step, score, at, embedder, vector, job_id
            FROM jsonb_populate_recordset(NULL::routing_decisions, %s) new
            WHERE NOT EXISTS (SELECT FROM erased_jobs WHERE job_id = new.job_id AND is_deleted)
            ON CONFLICT DO NOTHING
            """,
            [Jsonb([record.model_dump(mode="json") for record in records])],
        )

    async def unindexed(self, limit: int) -> dict[int, DecisionRecord]:
        sql = """SELECT * FROM routing_decisions WHERE vector IS NOT NULL AND NOT is_erased
                 ORDER BY seq LIMIT %s"""
        rows = await self._database.rows(sql, [limit])
        return {row["seq"]: DecisionRecord.model_validate(row) for row in rows}

    async def mark_indexed(self, records: Sequence[DecisionRecord]) -> None:
        sql = "UPDATE routing_decisions SET vector = NULL WHERE decision_id = ANY(%s)"
        await self._database.rows(sql, [[record.decision_id for record in records]])

    async def add_rewards(self, rewards: Sequence[QueuedReward]) -> None:
        """Store people's rewards. One whose decision has been erased is dropped.

        Only the operator's, for the default tenant's decision, is for every tenant.
        """
        await self._database.rows(
            """
            SELECT add_routing_reward(tenant, decision_id, r.capability, r.score, r.at, false,
                tenant = 'default' AND NOT by_tenant)
            FROM jsonb_to_recordset(%s) r(decision_id text, capability text,
                score double precision, at timestamptz, by_tenant boolean)
            JOIN routing_decisions USING (decision_id) WHERE NOT is_erased ORDER BY tenant, r.at
            """,
            [Jsonb([reward.model_dump(mode="json") for reward in rewards])],
        )

    async def last_reward(self) -> int:
        return await self._database.value("SELECT max(seq) FROM routing_rewards") or 0

    async def rewards(self, tenant: str | None, up_to: int) -> dict[str | None, NewRewards]:
        """Return the rewards that the live checkpoint lacks, by tenant. None has the shared ones.

        A decision counts once: by a person's latest reward, or else by its job's outcome.
        `tenant` is for an automatic training, which must not bring back what was rolled back.
        """
        rows = await self._database.rows(
            """
            SELECT latest.* FROM (
                SELECT DISTINCT ON (decision_id) text, r.*,
                    CASE WHEN NOT (is_shared AND tenant = 'default') THEN tenant END AS tenant
                FROM routing_rewards r JOIN routing_decisions USING (decision_id)
                WHERE r.seq <= %(up_to)s AND NOT is_erased AND text <> ''
                    AND tenant = coalesce(%(tenant)s, tenant)
                ORDER BY decision_id, is_automatic, r.at DESC
            ) latest LEFT JOIN (
                SELECT tenant, last_reward
                FROM routing_tenants JOIN routing_tenant_models USING (tenant, checkpoint)
            ) learned USING (tenant)
            LEFT JOIN routing_checkpoints live ON number = (SELECT checkpoint FROM routing_live)
            WHERE seq > greatest(0, learned.last_reward, live.last_reward,
                CASE WHEN tenant IS NULL THEN live.last_shared_reward END,
                (SELECT max(last_reward) FROM routing_tenant_models WHERE tenant = %(tenant)s))
            ORDER BY at
            """,
            {"tenant": tenant, "up_to": up_to},
        )
        by_tenant: dict[str | None, NewRewards] = {}
        for row in rows:
            new = by_tenant.setdefault(row["tenant"], NewRewards())
            example = from_reward(row["text"], row["capability"], row["score"])
            new.examples.append(example._replace(is_automatic=row["is_automatic"]))
            new.last = max(new.last, row["seq"])
        return by_tenant

    async def vectors(self, keys: Sequence[str]) -> dict[str, bytes]:
        sql = "SELECT key, vector FROM routing_vectors WHERE key = ANY(%s)"
        return {row["key"]: row["vector"] for row in await self._database.rows(sql, [list(keys)])}

    async def add_vectors(self, vectors: Mapping[str, bytes]) -> None:
        await self._database.rows(
            "INSERT INTO routing_vectors SELECT * FROM unnest(%s::text[], %b::bytea[])"
            " ON CONFLICT DO NOTHING",
            [list(vectors), list(vectors.values())],
        )

    async def registry(self, path: str) -> bytes | None:
        """Return the last valid content of that registry file."""
        query = self._database.row("SELECT * FROM routing_registries WHERE path = %s", [path])
        row = await with_fallback(query, None)
        return row["content"] if row else None

    async def set_registries(self, contents: Mapping[str, bytes]) -> None:
        await self._database.rows(
            "INSERT INTO routing_registries SELECT * FROM unnest(%s::text[], %b::bytea[])"
            " ON CONFLICT (path) DO UPDATE SET content = excluded.content",
            [list(contents), list(contents.values())],
        )
