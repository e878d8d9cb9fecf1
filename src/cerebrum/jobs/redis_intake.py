"""The Redis intake, which starts the jobs that are pushed on a Redis list.

The job at the head moves to a single slot, where it gets an idempotency key. Every consumer works
on that same slot until one clears it. So jobs start in order, and a consumer that dies leaves
nothing to recover: repeating a start is harmless.

Redis Cluster runs a script only if its keys hash alike, and a name in braces hashes as that name.
"""

import asyncio
import json
import logging
import secrets
from datetime import UTC, datetime
from typing import cast

from pydantic import ValidationError
from redis import RedisError
from redis.asyncio import Redis

from cerebrum import limits
from cerebrum.errors import CerebrumError, ErrorCode, InputError
from cerebrum.jobs.client import JobClient
from cerebrum.jobs.submit import Submission, submit
from cerebrum.settings import Environment
from cerebrum.spec.input_errors import describe_errors
from cerebrum.store.database import Database
from cerebrum.store.redis.connection import connect_redis
from cerebrum.util.values import clean

QUEUE = "cerebrum:jobs"

_log = logging.getLogger(__name__)
_WAIT_S = 1
_REMEMBER_DEAD_S = 30 * 24 * 3600

_TAKE = """
if redis.call('EXISTS', KEYS[2]) == 0 then
    local job = redis.call('LINDEX', KEYS[1], 0)
    if not job then return nil end
    redis.call('HSET', KEYS[2], 'key', ARGV[1], 'job', job)
    redis.call('LPOP', KEYS[1])
end
return redis.call('HMGET', KEYS[2], 'key', 'job')
"""
_CLEAR = """
if redis.call('HGET', KEYS[1], 'key') ~= ARGV[1] then return 0 end
return redis.call('DEL', KEYS[1])
"""
# The dead-letter list hashes apart from the slot, so a marker keeps a repeat from adding a letter.
_ADD_DEAD = """
if redis.call('EXISTS', KEYS[2]) == 1 then return 0 end
redis.call('RPUSH', KEYS[1], ARGV[1])
redis.call('SET', KEYS[2], 1, 'EX', ARGV[2])
return 1
"""


async def run_intake(database: Database, env: Environment) -> None:
    async with connect_redis(env["REDIS_URL"]) as redis:
        await RedisIntake(JobClient(database, env), redis).run()


class RedisIntake:
    def __init__(self, client: JobClient, redis: Redis, queue: str = QUEUE) -> None:
        self._client = client
        self._redis = redis
        self._queue, self._dead = queue, f"{queue}:dead"
        self._slot = f"cerebrum:starting:{{{queue}}}"
        self._old_slot = f"{queue}:starting"  # Version 0.1.0 may have left a job there.
        self._add_dead = redis.register_script(_ADD_DEAD)
        self._take = redis.register_script(_TAKE)
        self._clear = redis.register_script(_CLEAR)

    async def run(self) -> None:
        failing = False
        while True:
            try:
                if not await self.step():
                    # Moving the head to the head changes nothing, and returns once there is one.
                    await self._redis.blmove(self._queue, self._queue, _WAIT_S, "LEFT", "LEFT")
                failing = False
            except Exception as error:  # On any error the job stays queued and the loop goes on.
                if not failing:
                    expected = isinstance(error, CerebrumError | RedisError)
                    _log.warning("Jobs wait in %s: %s", self._queue, error, exc_info=not expected)
                failing = True
                await asyncio.sleep(_WAIT_S)

    async def step(self) -> bool:
        """Start the next job, or move it to the dead-letter list. Return False if there is none."""
        slot, taken = self._old_slot, await self._redis.hmget(self._old_slot, ["key", "job"])
        if taken[0] is None:
            slot, new_key = self._slot, f"redis:{secrets.token_hex(16)}"
            taken = await self._take(keys=[self._queue, slot], args=[new_key])
        if not taken:
            return False
        key, content = cast(list[bytes], taken)
        try:
            await submit(
                self._client, await asyncio.to_thread(_parse_submission, content), key.decode()
            )
        except InputError as error:
            if error.code == ErrorCode.INVALID_CONFIG:  # The worker's fault: the job stays queued.
                raise
            if await self._redis.hget(slot, "key") == key:  # Else another consumer has settled it.
                await self._reject(key.decode(), _dead_letter(content, error))
        await self._clear(keys=[slot], args=[key])
        return True

    async def _reject(self, key: str, letter: str) -> None:
        marker = f"cerebrum:rejected:{{{self._dead}}}:{key}"
        if await self._add_dead(keys=[self._dead, marker], args=[letter, _REMEMBER_DEAD_S]):
            _log.warning("A job could not be started. It is in %s, with the reason.", self._dead)


def _parse_submission(content: bytes) -> Submission:
    if len(content) > limits.MAX_VALUE_BYTES:
        message = f"The job has {len(content):,} bytes; the limit is {limits.MAX_VALUE_BYTES:,}."
        raise InputError(ErrorCode.LIMIT_EXCEEDED, message)
    try:
        fields = clean(json.loads(content))
    except (ValueError, RecursionError) as error:
        raise InputError(ErrorCode.INVALID_INPUT, f"The job is not usable JSON: {error}.") from None
    if isinstance(fields, str):
        fields = {"prompt": fields}
    if not isinstance(fields, dict):
        raise InputError(
            ErrorCode.INVALID_INPUT, 'A job is a JSON object, such as {"prompt": "..."}.'
        )
    try:
        return Submission.model_validate(fields)
    except ValidationError as error:
        message = f"The job is invalid: {describe_errors(error, Submission)}."
        raise InputError(ErrorCode.INVALID_INPUT, message) from None


def _dead_letter(content: bytes, error: InputError) -> str:
    letter = {
        "ts": datetime.now(UTC).isoformat(),
        "error": {"code": error.code, "message": error.message},
        "job": content.decode(errors="backslashreplace"),
    }
    return json.dumps(letter)
