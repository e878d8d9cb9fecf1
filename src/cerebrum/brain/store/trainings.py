"""The queue of training runs: those of `cerebrum learn`, and automatic ones for one tenant."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from psycopg.types.json import Jsonb
from pydantic import BaseModel

from cerebrum.brain.examples import Example, parse_stored
from cerebrum.payloads.activities.routing import TrainResult
from cerebrum.payloads.job import Fault
from cerebrum.store.database import Repository


@dataclass(frozen=True)
class QueuedTraining:
    examples: list[Example]
    skip_rewards: bool
    tenant: str | None
    """Set only for an automatic training."""


class TrainingStatus(BaseModel, frozen=True):
    progress: str | None
    silent_s: float
    """The seconds since any training was queued or worked on."""
    result: TrainResult | None
    error: Fault | None


class TrainingStore(Repository):
    async def add(self, examples: Sequence[Example], *, skip_rewards: bool) -> int:
        (row,) = await self._database.rows(
            "INSERT INTO routing_trainings (examples, skip_rewards) VALUES (%s, %s) RETURNING id",
            [json.dumps(examples), skip_rewards],
        )
        return int(row["id"])

    async def next(self) -> int | None:
        """Return the oldest open training. With none, open one for a tenant that is due."""
        return await self._database.value(
            """
            WITH open AS (SELECT id FROM routing_trainings WHERE result IS NULL AND error IS NULL),
            due AS (
                UPDATE routing_tenants SET due_at = NULL, due_by = NULL, trained_rewards = rewards
                WHERE due_at <= now() AND NOT EXISTS (SELECT FROM open)
                    AND tenant = (SELECT tenant FROM routing_tenants WHERE due_at <= now()
                                  ORDER BY due_at LIMIT 1)
                RETURNING tenant
            ), new AS (
                INSERT INTO routing_trainings (examples, skip_rewards, tenant)
                SELECT '[]', false, tenant FROM due RETURNING id
            )
            SELECT min(id) FROM (TABLE open UNION ALL TABLE new) ids
            """
        )

    async def cancel_due(self) -> None:
        """Count every reward so far as tried, so that none sets off an automatic training."""
        await self._database.rows(
            "UPDATE routing_tenants SET due_at = NULL, due_by = NULL, trained_rewards = rewards"
            " WHERE trained_rewards < rewards"
        )

    async def waiting(self, training: int) -> QueuedTraining | None:
        """Return None if the training has ended."""
        row = await self._database.row(
            "SELECT * FROM routing_trainings WHERE id = %s AND result IS NULL AND error IS NULL",
            [training],
        )
        if row is None:
            return None
        return QueuedTraining(parse_stored(row["examples"]), row["skip_rewards"], row["tenant"])

    async def report(self, training: int, progress: str) -> None:
        sql = "UPDATE routing_trainings SET progress = %s, seen_at = now() WHERE id = %s"
        await self._database.rows(sql, [progress, training])

    async def end(self, training: int, outcome: TrainResult | Fault) -> None:
        data = Jsonb(outcome.model_dump())
        await self._database.rows(
            "UPDATE routing_trainings SET examples = '[]', tenant = NULL, result = %s, error = %s"
            " WHERE id = %s AND result IS NULL",
            [*((data, None) if isinstance(outcome, TrainResult) else (None, data)), training],
        )

    async def status(self, training: int) -> TrainingStatus:
        row = await self._database.row(
            """SELECT progress, result, error, (SELECT extract(epoch FROM now() - max(seen_at))
                                                FROM routing_trainings) AS silent_s
               FROM routing_trainings WHERE id = %s""",
            [training],
        )
        return TrainingStatus.model_validate(row)
