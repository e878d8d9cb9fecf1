"""The relay: a background loop that copies events from Postgres to Redis and publishes tokens."""

import asyncio
import json
import logging
import math
import time
from contextlib import suppress

from redis import RedisError, ResponseError
from redis.asyncio import Redis

from cerebrum.payloads.event import Event
from cerebrum.store.database import Database
from cerebrum.store.redis.connection import run_batch
from cerebrum.util.secrets import redact

_log = logging.getLogger(__name__)
_TTL_S = 7 * 24 * 3600
_BATCH_DELAY_S = 0.1
_SWEEP_S = 1.0
_MAX_JOBS = 200
_MAX_EVENTS_PER_JOB = 1_000
_MAX_EVENTS = 2_000
_RECHECK_ENDED_S = 3600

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
    """Return the name of both the job's event list and its event channel."""
    return f"cerebrum:events:{job_id}"


def tokens_channel(job_id: str) -> str:
    return f"cerebrum:tokens:{job_id}"


class EventRelay:
    def __init__(self, database: Database, redis: Redis) -> None:
        self._database = database
        self._redis = redis
        self._woken = asyncio.Event()
        self._urgent = asyncio.Event()
        self._urgent_at = -math.inf
        self._server_id: str | None = None
        self._server_seen_at = -math.inf
        self._tokens: dict[tuple[str, str, str], list[str]] = {}

    def wake(self) -> None:
        self._woken.set()

    def wake_now(self) -> None:
        """Wake without the batching delay. A busy worker keeps the delay: batches cost it less."""
        self.wake()
        if (now := time.monotonic()) > self._urgent_at + _BATCH_DELAY_S:
            self._urgent.set()
        self._urgent_at = now

    def stream(self, job_id: str, level_id: str, call: str, text: str) -> None:
        self._tokens.setdefault((job_id, level_id, call), []).append(text)
        self.wake()

    async def run(self) -> None:
        reachable = True
        while True:
            await _wait_at_most(_SWEEP_S, self._woken)
            await _wait_at_most(_BATCH_DELAY_S, self._urgent)
            self._woken.clear()
            self._urgent.clear()
            try:
                await self._check_for_restart()
                await self.catch_up()
                reachable = True
            except RedisError as error:
                if reachable:
                    _log.warning("Events wait in Postgres until Redis is back: %s", error)
                reachable = False
                await asyncio.sleep(_SWEEP_S)

    async def catch_up(self) -> None:
        """Relay pending events and tokens, in three round trips for any number of jobs."""
        pending = await self._pending_events()
        tokens, self._tokens = self._tokens, {}
        commands: list[tuple[str | int, ...]] = []
        for (job_id, level_id, call), texts in tokens.items():
            message = {"level_id": level_id, "call": call, "text": redact("".join(texts))}
            commands.append(("PUBLISH", tokens_channel(job_id), json.dumps(message)))
        for job_id, events in pending.items():
            after, texts = events[0].seq - 1, [event.model_dump_json() for event in events]
            commands.append(("EVAL", _APPEND, 1, events_key(job_id), after, _TTL_S, *texts))
        replies = (await run_batch(self._redis, commands))[len(tokens) :]
        lengths = {job: n for job, n in zip(pending, replies, strict=True) if isinstance(n, int)}
        # A shorter list means that Redis lost events, and the next pass starts from there.
        if await self._store_cursors(lengths) or len(pending) == _MAX_JOBS:
            self.wake()
        _raise_any_error(replies)

    async def _pending_events(self) -> dict[str, list[Event]]:
        # Without the order, Postgres expects a third of all jobs to match, and reads every one.
        rows = await self._database.rows(
            """SELECT pending.* FROM (
                   SELECT job_id, relayed_seq FROM jobs WHERE relayed_seq < event_seq
                   ORDER BY job_id LIMIT %s
               ) behind, LATERAL (
                   SELECT seq, job_id, type, ts, level_id, data FROM events
                   WHERE job_id = behind.job_id AND seq > relayed_seq ORDER BY seq LIMIT %s
               ) pending LIMIT %s""",
            [_MAX_JOBS, _MAX_EVENTS_PER_JOB, _MAX_EVENTS],
        )
        if len(rows) == _MAX_EVENTS:
            self.wake()
        pending: dict[str, list[Event]] = {}
        for row in rows:
            pending.setdefault(row["job_id"], []).append(Event(**row))
        return pending

    async def _check_for_restart(self) -> None:
        """Detect a restart of Redis, which may have lost its last acknowledged writes."""
        if time.monotonic() < self._server_seen_at + _SWEEP_S:
            return
        server = ""
        with suppress(ResponseError):  # Some hosts forbid the command.
            server = (await self._redis.info("server")).get("run_id", "")
        if server != self._server_id:
            await self._rewind_short_lists()
        self._server_id, self._server_seen_at = server, time.monotonic()

    async def _rewind_short_lists(self) -> None:
        rows = await self._database.rows(
            """SELECT job_id, relayed_seq FROM jobs
               WHERE ended_at IS NULL OR ended_at > now() - %s * interval '1 second'""",
            [_RECHECK_ENDED_S],
        )
        for start in range(0, len(rows), _MAX_JOBS):
            batch = rows[start : start + _MAX_JOBS]
            commands = [("LLEN", events_key(row["job_id"])) for row in batch]
            lengths = await run_batch(self._redis, commands)
            _raise_any_error(lengths)
            pairs = zip(batch, lengths, strict=True)
            await self._store_cursors({r["job_id"]: n for r, n in pairs if n < r["relayed_seq"]})

    async def _store_cursors(self, lengths: dict[str, int]) -> bool:
        """Store each list's length as its job's cursor, and return whether any job has more."""
        if not lengths:
            return False
        # Rows are locked in order, because other relays run this too.
        rows = await self._database.rows(
            """UPDATE jobs SET relayed_seq = least(length, event_seq)
               FROM (
                   SELECT job_id, length FROM unnest(%s::text[], %s::int[]) AS seen (job_id, length)
                   JOIN jobs USING (job_id) ORDER BY job_id FOR NO KEY UPDATE OF jobs
               ) locked
               WHERE jobs.job_id = locked.job_id
               RETURNING jobs.job_id, relayed_seq < event_seq AS has_more""",
            [list(lengths), list(lengths.values())],
        )
        # A job with no row was erased after its events were read.
        for job_id in lengths.keys() - {row["job_id"] for row in rows}:
            await self._redis.delete(events_key(job_id))
        return any(row["has_more"] for row in rows)


def _raise_any_error(replies: list[object]) -> None:
    for reply in replies:
        if isinstance(reply, Exception):
            raise reply


async def _wait_at_most(seconds: float, event: asyncio.Event) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
