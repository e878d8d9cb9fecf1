"""Removes erased routing decisions, and the examples and vectors that were made from them.

A decision is first marked, then loses its text, and is deleted once Qdrant no longer has it.
"""

import asyncio
import json
from collections.abc import Collection, Sequence
from typing import LiteralString

from cerebrum.brain.examples import digest
from cerebrum.brain.reading.ids import mask_ids
from cerebrum.store.database import Repository, Row

_BATCH = 500


class ErasedDecisions(Repository):
    async def mark(self, decision_ids: Collection[str], tenant: str | None) -> None:
        await self._database.rows(
            """
            WITH marked AS (
                UPDATE routing_decisions SET is_erased = true WHERE decision_id = ANY(%(ids)s)
                RETURNING decision_id
            )
            -- A job's reward is stored at once, while its decision may never have left Redis.
            DELETE FROM routing_rewards
            WHERE decision_id = ANY(%(ids)s) AND decision_id NOT IN (TABLE marked)
            """,
            {"ids": list(decision_ids)},
        )
        if tenant:
            await self._database.rows(
                """WITH models AS (DELETE FROM routing_tenant_models WHERE tenant = %(tenant)s),
                       live AS (DELETE FROM routing_tenants WHERE tenant = %(tenant)s)
                   UPDATE routing_decisions SET is_erased = true WHERE tenant = %(tenant)s""",
                {"tenant": tenant},
            )

    async def remove_texts(self) -> bool:
        """Return False if a training is under way, which may yet store some of them again."""
        marked = await self._database.rows(
            """SELECT decision_id, tenant, text, embedder,
                      (SELECT bool_or(is_shared) FROM routing_rewards r
                       WHERE r.decision_id = d.decision_id) AS is_shared
               FROM routing_decisions d WHERE is_erased AND text <> ''"""
        )
        if rewarded := [row for row in marked if row["is_shared"] is not None]:
            before = await self._trainings()
            await self._remove_examples(rewarded)
            if before is None or before != await self._trainings():
                return False
        await self._database.rows(
            """WITH rewards AS (DELETE FROM routing_rewards WHERE decision_id = ANY(%(ids)s))
               UPDATE routing_decisions SET text = '', vector = NULL
               WHERE decision_id = ANY(%(ids)s)""",
            {"ids": [row["decision_id"] for row in marked]},
        )
        await self._database.rows(
            "DELETE FROM routing_decisions WHERE is_erased AND text = '' AND embedder IS NULL"
        )
        return True

    async def indexed(self) -> list[str]:
        """Return some of the erased decisions that only Qdrant still has the text of."""
        rows = await self._database.rows(
            "SELECT decision_id FROM routing_decisions WHERE is_erased AND text = '' LIMIT %s",
            [_BATCH],
        )
        return [row["decision_id"] for row in rows]

    async def delete(self, decision_ids: Sequence[str]) -> None:
        sql = "DELETE FROM routing_decisions WHERE decision_id = ANY(%s)"
        await self._database.rows(sql, [list(decision_ids)])

    async def _trainings(self) -> int | None:
        """Return how many trainings there have been, or None if one is under way."""
        return await self._database.value(
            """SELECT count(*) FROM routing_trainings HAVING count(*) FILTER (
                   WHERE result IS NULL AND error IS NULL AND progress IS NOT NULL
                     AND seen_at > now() - interval '1 minute') = 0"""
        )

    async def _remove_examples(self, erased: Sequence[Row]) -> None:
        """Remove each text from the models that learned it, unless another decision taught it."""
        others = await self._database.rows(
            """SELECT tenant, text, is_shared
               FROM routing_decisions JOIN routing_rewards USING (decision_id)
               WHERE text = ANY(%s) AND NOT is_erased""",
            [_texts(erased)],
        )
        for tenant in {row["tenant"] for row in erased}:
            gone, kept = (
                {r["text"] for r in rows if r["tenant"] == tenant} for rows in (erased, others)
            )
            await self._remove_from_tenant(tenant, gone - kept)
        # Otherwise a tenant could take an operator's example away from everyone, by repeating it.
        gone, kept = ({r["text"] for r in rows if r["is_shared"]} for rows in (erased, others))
        if gone - kept:
            await self._remove_from_shared(gone - kept)
        stamps = await self._database.rows("SELECT DISTINCT embedder FROM routing_checkpoints")
        embedders = {row["embedder"] for row in (*stamps, *erased)} - {None}
        texts = {*_texts(erased)} - {*_texts(others)}
        forms = {form for text in texts for form in (text, mask_ids(text))}
        keys = [digest(embedder, form) for embedder in embedders for form in forms]
        await self._database.rows("DELETE FROM routing_vectors WHERE key = ANY(%s)", [keys])

    async def _remove_from_tenant(self, tenant: str, texts: set[str]) -> None:
        """The matrix goes too, as it was fitted to them. The learner fits the live one again."""
        sql = "SELECT checkpoint FROM routing_tenant_models WHERE tenant = %s"
        for row in await self._database.rows(sql, [tenant]):
            await self._rewrite(
                """SELECT examples, revision FROM routing_tenant_models
                   WHERE tenant = %(tenant)s AND checkpoint = %(checkpoint)s""",
                """WITH due AS (
                       UPDATE routing_tenants SET due_at = now() + interval '20 seconds'
                       WHERE tenant = %(tenant)s AND checkpoint = %(checkpoint)s
                   )
                   UPDATE routing_tenant_models
                   SET examples = %(examples)s, matrix = '', revision = revision + 1
                   WHERE tenant = %(tenant)s AND checkpoint = %(checkpoint)s
                       AND revision = %(revision)s""",
                row | {"tenant": tenant},
                texts,
            )

    async def _remove_from_shared(self, texts: set[str]) -> None:
        sql = "SELECT number FROM routing_checkpoints WHERE shared_from IS NULL"
        for row in await self._database.rows(sql):
            await self._rewrite(
                "SELECT examples, revision FROM routing_checkpoints WHERE number = %(number)s",
                """UPDATE routing_checkpoints SET examples = %(examples)s, revision = revision + 1
                   WHERE number = %(number)s AND revision = %(revision)s""",
                row,
                texts,
            )

    async def _rewrite(
        self, select: LiteralString, update: LiteralString, key: Row, texts: set[str]
    ) -> None:
        # The revision is compared, because another erasure may be removing other texts.
        while row := await self._database.row(select, key):
            examples = await asyncio.to_thread(json.loads, row["examples"])
            kept = [example for example in examples if example[0] not in texts]
            if len(kept) == len(examples):
                return
            await self._database.rows(update, key | row | {"examples": json.dumps(kept)})


def _texts(rows: Sequence[Row]) -> list[str]:
    return [row["text"] for row in rows]
