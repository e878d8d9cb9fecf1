"""A direct line to the inference role through Redis, as a workflow takes longer than routing."""

from __future__ import annotations

import asyncio
import logging
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from redis import RedisError
from redis.asyncio import Redis

Answering = Callable[[bytes], Awaitable[bytes]]

_log = logging.getLogger("cerebrum.inference")
_ASKED = "cerebrum:routing:asked"
_STILL_WORKING = b""
_BEAT_S = 1  # under the connection's own timeout
_SILENT_BEATS = 3
_KEEP_S = 30
_ASKING_AT_ONCE = 16  # Each holds one of the pool's connections.
_ANSWERING_AT_ONCE = 100


class Line:
    def __init__(self, redis: Redis) -> None:
        self._redis: Any = redis
        self._asking = asyncio.Semaphore(_ASKING_AT_ONCE)

    async def ask(self, question: bytes) -> bytes | None:
        """None if Redis is down, no process takes the question, or the one that did is lost."""
        ticket = secrets.token_hex(12).encode()
        async with self._asking:
            with suppress(RedisError):
                await self._push(_ASKED, message := ticket + b" " + question)
                if answer := await self._hear(ticket):
                    return answer
                await self._redis.lrem(_ASKED, 1, message)
        return None

    async def serve(self, answering: Answering) -> None:
        """Any number of processes may serve one line, and each question goes to one of them."""
        room = asyncio.Semaphore(_ANSWERING_AT_ONCE)
        async with asyncio.TaskGroup() as group:
            while await room.acquire():
                task = group.create_task(self._answer(await self._next(), answering))
                task.add_done_callback(lambda _: room.release())

    async def aclose(self) -> None:
        await self._redis.aclose()

    async def _hear(self, ticket: bytes) -> bytes | None:
        silent = 0
        while silent < _SILENT_BEATS:
            heard: tuple[bytes, bytes] | None = await self._redis.blpop([_key(ticket)], _BEAT_S)
            if heard and heard[1] != _STILL_WORKING:
                return heard[1]
            silent = 0 if heard else silent + 1
        return None

    async def _next(self) -> bytes:
        while True:
            try:
                if taken := await self._redis.blpop([_ASKED], _BEAT_S):
                    return bytes(taken[1])
            except RedisError:
                await asyncio.sleep(_BEAT_S)

    async def _answer(self, message: bytes, answering: Answering) -> None:
        ticket, _, question = message.partition(b" ")
        work = asyncio.ensure_future(answering(question))
        try:
            while not (await asyncio.wait([work], timeout=_BEAT_S))[0]:
                await self._push(_key(ticket), _STILL_WORKING)
            await self._push(_key(ticket), work.result())
        except Exception as error:  # The caller hears nothing, and goes through Temporal.
            _log.warning("A question through Redis got no answer: %r", error)
        finally:
            work.cancel()

    async def _push(self, key: str | bytes, message: bytes) -> None:
        async with self._redis.pipeline(transaction=False) as pipeline:
            await pipeline.rpush(key, message).expire(key, _KEEP_S).execute()


def _key(ticket: bytes) -> bytes:
    return b"cerebrum:routing:answer:" + ticket
