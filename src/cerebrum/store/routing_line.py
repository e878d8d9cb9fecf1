"""A direct line to the inference role, as a workflow takes longer than routing does.

It is made of Redis channels, which unlike lists never wait for the disk. Each process that answers
has a channel, and so has each question under way.
"""

from __future__ import annotations

import asyncio
import logging
import random
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, NamedTuple

from redis import RedisError
from redis.asyncio import Redis
from redis.asyncio.client import PubSub

Answering = Callable[[bytes], Awaitable[bytes]]

_log = logging.getLogger("cerebrum.inference")
_PREFIX = "cerebrum:routing"
_BEAT_S = 1
_SILENT_S = 3
_LOOK_S = 1  # for processes that have joined
_ASKING_AT_ONCE = 12  # Each holds one of the pool's connections.


class _Listener(NamedTuple):
    channel: bytes
    pubsub: PubSub

    async def hear(self, within_s: float) -> bytes | None:
        while heard := await self.pubsub.get_message(timeout=within_s):
            if heard["type"] == "message":
                return bytes(heard["data"])
        return None

    async def aclose(self) -> None:
        await self.pubsub.aclose()


class Line:
    def __init__(self, redis: Redis) -> None:
        self._redis: Any = redis
        # All the databases of one server share its channels.
        self._prefix = f"{_PREFIX}:{redis.connection_pool.connection_kwargs.get('db', 0)}"
        self._asking = asyncio.Semaphore(_ASKING_AT_ONCE)
        self._idle: list[_Listener] = []
        self._servers: list[bytes] = []
        self._looked = 0.0

    async def ask(self, question: bytes) -> bytes | None:
        """None if Redis is down, no process answers, or the one that was asked is lost."""
        async with self._asking:
            with suppress(RedisError):
                if server := await self._server():
                    return await self._ask(server, question)
        return None

    async def serve(self, answering: Answering) -> None:
        """Any number of processes may serve one line, and each question goes to one of them."""
        async with asyncio.TaskGroup() as group:
            while _wanted():
                with suppress(RedisError):
                    listener = await self._listen("questions")
                    try:
                        while _wanted():
                            if message := await listener.hear(_SILENT_S):
                                group.create_task(self._answer(message, answering))
                            else:  # Only writing finds out that a connection is gone.
                                await listener.pubsub.ping()
                    finally:
                        await listener.aclose()
                await asyncio.sleep(_BEAT_S)

    async def aclose(self) -> None:
        while self._idle:
            await self._idle.pop().aclose()
        await self._redis.aclose()

    async def _server(self) -> bytes | None:
        if not self._servers or time.monotonic() - self._looked > _LOOK_S:
            self._servers = await self._redis.pubsub_channels(f"{self._prefix}:questions:*")
            self._looked = time.monotonic()
        return random.choice(self._servers) if self._servers else None

    async def _ask(self, server: bytes, question: bytes) -> bytes | None:
        listener = self._idle.pop() if self._idle else await self._listen("answers")
        # A send that Redis was slow to confirm is repeated, so an answer can come twice.
        mark, answer = secrets.token_hex(8).encode(), None
        try:
            if await self._redis.publish(server, b" ".join((listener.channel, mark, question))):
                while not answer and (heard := await listener.hear(_SILENT_S)):
                    answer = heard.removeprefix(mark) if heard.startswith(mark) else None
        finally:
            self._idle.append(listener) if answer else await listener.aclose()
        return answer or None

    async def _listen(self, purpose: str) -> _Listener:
        channel = f"{self._prefix}:{purpose}:{secrets.token_hex(12)}".encode()
        listener = _Listener(channel, self._redis.pubsub())
        try:
            await listener.pubsub.subscribe(channel)
            await listener.pubsub.get_message(timeout=_SILENT_S)  # Redis confirms it.
        except BaseException:
            await listener.aclose()
            raise
        return listener

    async def _answer(self, message: bytes, answering: Answering) -> None:
        channel, _, rest = message.partition(b" ")
        mark, _, question = rest.partition(b" ")
        work = asyncio.ensure_future(answering(question))
        try:
            while not (await asyncio.wait([work], timeout=_BEAT_S))[0]:
                await self._redis.publish(channel, mark)  # alone, it says "still working"
            await self._redis.publish(channel, mark + work.result())
        except Exception as error:  # The caller hears nothing, and goes through Temporal.
            _log.warning("A question through Redis got no answer: %r", error)
        finally:
            work.cancel()


def _wanted() -> bool:
    """On Python 3.11, a cancellation that comes just as a send ends is swallowed."""
    task = asyncio.current_task()
    return not (task and task.cancelling())
