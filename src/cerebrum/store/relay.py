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

from cerebrum.payloads.events import Event
from cerebrum.secrets import redact
from cerebrum.store.database import Database

_log = logging.getLogger(__name__)
_KEEP_S = 7 * 24 * 3600
_GATHER_S = 0.1
_SWEEP_S = 1.0
_JOBS_AT_ONCE = 200
_EVENTS_OF_A_JOB = 1_000
_EVENTS_AT_ONCE = 2_000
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
        self._redis = redis
        self._wanted = asyncio.Event()
        self._urgent = asyncio.Event()
        self._hurried_at = -math.inf
        self._server: str | None = None
        self._server_seen_at = -math.inf
        self._tokens: dict[tuple[str, str, str], list[str]] = {}

    def wake(self) -> None:
        self._wanted.set()

    def hurry(self) -> None:
        """Someone may be waiting for this. A busy worker still gathers, as that costs it less."""
        self.wake()
        if (now := time.monotonic()) > self._hurried_at + _GATHER_S:
            self._urgent.set()
        self._hurried_at = now

    def stream(self, job_id: str, level_id: str, call: str, text: str) -> None:
        self._tokens.setdefault((job_id, level_id, call), []).append(text)
        self.wake()

    async def run(self) -> None:
        reachable = True
        while True:
            await _within(_SWEEP_S, self._wanted)
            await _within(_GATHER_S, self._urgent)
            self._wanted.clear()
            self._urgent.clear()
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
        """One pass, of three round trips however many jobs have news."""
        news = await self._unrelayed()
        tokens, self._tokens = self._tokens, {}
        async with self._redis.pipeline(transaction=False) as pipeline:
            for (job_id, level_id, call), texts in tokens.items():
                message = {"level_id": level_id, "call": call, "text": redact("".join(texts))}
                pipeline.publish(tokens_channel(job_id), json.dumps(message))
            for job_id, events in news.items():
                texts = [event.model_dump_json() for event in events]
                pipeline.eval(_APPEND, 1, events_key(job_id), events[0].seq - 1, _KEEP_S, *texts)
            replies = (await pipeline.execute(raise_on_error=False))[len(tokens) :]
        lengths = {job: n for job, n in zip(news, replies, strict=True) if isinstance(n, int)}
        # A shorter list means that Redis lost some, and the next pass starts from there.
        if await self._note_lengths(lengths) or len(news) == _JOBS_AT_ONCE:
            self.wake()
        if errors := [reply for reply in replies if isinstance(reply, RedisError)]:
            raise errors[0]

    async def _unrelayed(self) -> dict[str, list[Event]]:
        rows = await self._database.rows(
            """SELECT news.* FROM (
                   SELECT job_id, relayed_seq FROM jobs WHERE relayed_seq < event_seq LIMIT %s
               ) behind, LATERAL (
                   SELECT seq, job_id, type, ts, level_id, data FROM events
                   WHERE job_id = behind.job_id AND seq > relayed_seq ORDER BY seq LIMIT %s
               ) news LIMIT %s""",
            [_JOBS_AT_ONCE, _EVENTS_OF_A_JOB, _EVENTS_AT_ONCE],
        )
        if len(rows) == _EVENTS_AT_ONCE:
            self.wake()
        news: dict[str, list[Event]] = {}
        for row in rows:
            news.setdefault(row["job_id"], []).append(Event(**row))
        return news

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
            found = zip(some, lengths, strict=True)
            await self._note_lengths({r["job_id"]: n for r, n in found if n < r["relayed_seq"]})

    async def _note_lengths(self, lengths: dict[str, int]) -> bool:
        """Whether any of those jobs has more. Rows are locked in order: other relays run too."""
        if not lengths:
            return False
        rows = await self._database.rows(
            """UPDATE jobs SET relayed_seq = least(length, event_seq)
               FROM (
                   SELECT job_id, length FROM unnest(%s::text[], %s::int[]) AS seen (job_id, length)
                   JOIN jobs USING (job_id) ORDER BY job_id FOR NO KEY UPDATE OF jobs
               ) locked
               WHERE jobs.job_id = locked.job_id RETURNING relayed_seq < event_seq AS has_more""",
            [list(lengths), list(lengths.values())],
        )
        return any(row["has_more"] for row in rows)


async def _within(seconds: float, event: asyncio.Event) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
