"""Copies events from Postgres to Redis, off every job's path, and carries live tokens."""

from __future__ import annotations

import asyncio
import json
import logging
import math
import time
from contextlib import suppress

from redis import RedisError, ResponseError
from redis.asyncio import Redis

from cerebrum.secrets import redact
from cerebrum.store.database import Database
from cerebrum.store.queries import Queries

_log = logging.getLogger(__name__)
_KEEP_S = 7 * 24 * 3600
_GATHER_S = 0.1
_SWEEP_S = 1.0
_JOBS_AT_ONCE = 200
_AUDIT_S = 3600

# The list's length is the cursor, so any number of relays leave no gap and no repeat.
_APPEND = """
local length = redis.call('LLEN', KEYS[1])
local after = tonumber(ARGV[1])
if length < after then return length end
for i = length - after + 3, #ARGV do
    length = redis.call('RPUSH', KEYS[1], ARGV[i])
    redis.call('PUBLISH', KEYS[1], ARGV[i])
end
redis.call('EXPIRE', KEYS[1], ARGV[2])
return length
"""


def events_key(job_id: str) -> str:
    """It names both the list and the channel."""
    return f"cerebrum:events:{job_id}"


def tokens_channel(job_id: str) -> str:
    return f"cerebrum:tokens:{job_id}"


class Relay:
    def __init__(self, database: Database, redis: Redis) -> None:
        self._database = database
        self._queries = Queries(database)
        self._redis = redis
        self._append = self._redis.register_script(_APPEND)
        self._wanted = asyncio.Event()
        self._server: str | None = None
        self._server_seen_at = -math.inf
        self._tokens: dict[tuple[str, str, str], list[str]] = {}

    def wake(self) -> None:
        self._wanted.set()

    def stream(self, job_id: str, level_id: str, call: str, text: str) -> None:
        self._tokens.setdefault((job_id, level_id, call), []).append(text)
        self.wake()

    async def run(self) -> None:
        reachable = True
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_SWEEP_S):
                    await self._wanted.wait()
            await asyncio.sleep(_GATHER_S)
            self._wanted.clear()
            try:
                await self._audit_a_new_server()
                await self.catch_up()
                reachable = True
            except RedisError as error:
                if reachable:
                    _log.warning("Events wait in Postgres until Redis is back: %s", error)
                reachable = False
                await asyncio.sleep(_SWEEP_S)

    async def catch_up(self) -> None:
        tokens, self._tokens = self._tokens, {}
        if tokens:
            async with self._redis.pipeline(transaction=False) as pipeline:
                for (job_id, level_id, call), texts in tokens.items():
                    message = {"level_id": level_id, "call": call, "text": redact("".join(texts))}
                    pipeline.publish(tokens_channel(job_id), json.dumps(message))
                await pipeline.execute()
        for row in await self._database.rows(
            "SELECT job_id, relayed_seq FROM jobs WHERE relayed_seq < event_seq LIMIT %s",
            [_JOBS_AT_ONCE],
        ):
            await self._relay(row["job_id"], row["relayed_seq"])
            self.wake()  # There may be more than one pass takes.

    async def _audit_a_new_server(self) -> None:
        """A Redis that has restarted may have lost the last that it acknowledged."""
        if time.monotonic() < self._server_seen_at + _SWEEP_S:
            return
        server = ""
        with suppress(ResponseError):  # Some hosts forbid the command.
            server = (await self._redis.info("server")).get("run_id", "")
        if server != self._server:
            await self._rewind_short_lists()
        self._server, self._server_seen_at = server, time.monotonic()

    async def _rewind_short_lists(self) -> None:
        rows = await self._database.rows(
            """SELECT job_id, relayed_seq FROM jobs
               WHERE ended_at IS NULL OR ended_at > now() - %s * interval '1 second'""",
            [_AUDIT_S],
        )
        for start in range(0, len(rows), _JOBS_AT_ONCE):
            some = rows[start : start + _JOBS_AT_ONCE]
            async with self._redis.pipeline(transaction=False) as pipeline:
                for row in some:
                    pipeline.llen(events_key(row["job_id"]))
                lengths = await pipeline.execute()
            for row, length in zip(some, lengths, strict=True):
                if length < row["relayed_seq"]:
                    await self._note_length(row["job_id"], length)

    async def _relay(self, job_id: str, after: int) -> None:
        texts = [event.model_dump_json() for event in await self._queries.events(job_id, after)]
        length = await self._append(keys=[events_key(job_id)], args=[after, _KEEP_S, *texts])
        # A shorter list means that Redis lost some, and the next pass starts from there.
        await self._note_length(job_id, length)

    async def _note_length(self, job_id: str, length: int) -> None:
        await self._database.rows(
            "UPDATE jobs SET relayed_seq = least(%s, event_seq) WHERE job_id = %s", [length, job_id]
        )
