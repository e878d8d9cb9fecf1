"""The router's checkpoints, and the queue of training runs that produce them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from psycopg.types.json import Jsonb
from pydantic import BaseModel

from cerebrum.brain.examples import Example
from cerebrum.errors import ErrorCode, InputError
from cerebrum.payloads.activities.routing import TrainResult
from cerebrum.payloads.job import Fault
from cerebrum.store.database import Repository


@dataclass(frozen=True)
class Checkpoint:
    embedder: str
    capabilities: list[str]
    fingerprints: dict[str, str]
    matrix: bytes
    threshold: float
    examples: list[Example]
    last_reward: int
    number: int = 0


@dataclass(frozen=True)
class CheckpointSummary:
    checkpoint: int
    live: bool
    created_at: datetime
    embedder: str
    examples: int
    held_out: int
    accuracy: float


class TrainingStatus(BaseModel, frozen=True):
    progress: str | None
    silent_s: float
    """The seconds since any training was queued or worked on."""
    result: TrainResult | None
    error: Fault | None


class CheckpointStore(Repository):
    async def live(self, cached: Checkpoint | None = None) -> Checkpoint | None:
        """Return the live checkpoint. If that is still `cached`, it is not fetched again."""
        if not (number := await self._database.value("SELECT checkpoint FROM routing_live")):
            return None
        if cached and cached.number == number:
            return cached
        (row,) = await self._database.rows(
            "SELECT embedder, capabilities, fingerprints, matrix, threshold, examples,"
            " last_reward, number FROM routing_checkpoints WHERE number = %s",
            [number],
        )
        return Checkpoint(examples=_parse_examples(row.pop("examples")), **row)

    async def listing(self) -> list[CheckpointSummary]:
        rows = await self._database.rows(
            """
            SELECT number AS checkpoint, number IS NOT DISTINCT FROM l.checkpoint AS live,
                created_at, embedder, report->'examples' AS examples,
                report->'held_out' AS held_out, report->'accuracy' AS accuracy
            FROM routing_checkpoints, routing_live l ORDER BY number
            """
        )
        return [CheckpointSummary(**row) for row in rows]

    async def promote(self, training: int, checkpoint: Checkpoint, report: TrainResult) -> None:
        """Store a checkpoint and make it live. One statement, so a rerun cannot promote twice."""
        await self._database.rows(
            """
            WITH open AS (
                SELECT FROM routing_trainings WHERE id = %(training)s AND result IS NULL FOR UPDATE
            ), new AS (
                INSERT INTO routing_checkpoints (replaced, embedder, capabilities, fingerprints,
                    matrix, threshold, examples, last_reward, report)
                SELECT checkpoint, %(embedder)s, %(capabilities)s, %(fingerprints)s,
                    %(matrix)s, %(threshold)s, %(examples)s, %(last_reward)s, %(report)s
                FROM routing_live, open RETURNING number
            ), live AS (UPDATE routing_live SET checkpoint = number FROM new)
            UPDATE routing_trainings
            SET examples = '[]', result = %(report)s || jsonb_build_object('checkpoint', number)
            FROM new WHERE id = %(training)s
            """,
            vars(checkpoint)
            | {
                "training": training,
                "capabilities": Jsonb(checkpoint.capabilities),
                "fingerprints": Jsonb(checkpoint.fingerprints),
                "examples": json.dumps(checkpoint.examples),
                "report": Jsonb(report.model_dump()),
            },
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
        await self._database.rows("UPDATE routing_live SET checkpoint = %s", [to or None])
        return to or None


class TrainingStore(Repository):
    async def add(self, examples: Sequence[Example], *, skip_rewards: bool) -> int:
        (row,) = await self._database.rows(
            "INSERT INTO routing_trainings (examples, skip_rewards) VALUES (%s, %s) RETURNING id",
            [json.dumps(examples), skip_rewards],
        )
        return int(row["id"])

    async def next(self) -> int | None:
        sql = "SELECT min(id) FROM routing_trainings WHERE result IS NULL AND error IS NULL"
        return await self._database.value(sql)

    async def waiting(self, training: int) -> tuple[list[Example], bool] | None:
        """Return the training's examples and `skip_rewards`, or None if it has ended."""
        row = await self._database.row(
            "SELECT * FROM routing_trainings WHERE id = %s AND result IS NULL AND error IS NULL",
            [training],
        )
        return (_parse_examples(row["examples"]), row["skip_rewards"]) if row else None

    async def report(self, training: int, progress: str) -> None:
        sql = "UPDATE routing_trainings SET progress = %s, seen_at = now() WHERE id = %s"
        await self._database.rows(sql, [progress, training])

    async def end(self, training: int, outcome: TrainResult | Fault) -> None:
        data = Jsonb(outcome.model_dump())
        await self._database.rows(
            "UPDATE routing_trainings SET examples = '[]', result = %s, error = %s"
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


def _parse_examples(stored: str) -> list[Example]:
    return [Example(*fields) for fields in json.loads(stored)]
