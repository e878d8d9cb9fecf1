"""Calls to the inference role over Redis, as starting a workflow takes longer than routing does.

They use channels, which unlike lists never wait for the disk. Each server process has a channel,
and so has each call in flight.
"""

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

RpcHandler = Callable[[bytes], Awaitable[bytes]]

_log = logging.getLogger("cerebrum.inference")
_PREFIX = "cerebrum:routing"
_HEARTBEAT_S = 1
_SILENT_S = 3
_DISCOVERY_S = 1  # How often to look for new servers.
_MAX_CALLS = 12  # Each holds one of the pool's connections.


class _Subscription(NamedTuple):
    channel: bytes
    pubsub: PubSub

    async def receive(self, within_s: float) -> bytes | None:
        while message := await self.pubsub.get_message(timeout=within_s):
            if message["type"] == "message":
                return bytes(message["data"])
        return None


class RedisRpc:
    def __init__(self, redis: Redis) -> None:
        self._redis: Any = redis
        # All the databases of one server share its channels.
        self._prefix = f"{_PREFIX}:{redis.connection_pool.connection_kwargs.get('db', 0)}"
        self._slots = asyncio.Semaphore(_MAX_CALLS)
        self._idle: list[_Subscription] = []
        self._servers: list[bytes] = []
        self._discovered_at = 0.0

    async def call(self, request: bytes) -> bytes | None:
        """Return the reply, or None if Redis is down, no server listens, or the server dies."""
        async with self._slots:
            with suppress(RedisError):
                if server := await self._pick_server():
                    return await self._call(server, request)
        return None

    async def serve(self, handler: RpcHandler) -> None:
        """Handle calls. Any number of processes may serve, and each call goes to one of them."""
        async with asyncio.TaskGroup() as group:
            while _is_running():
                with suppress(RedisError):
                    listener = await self._listen("questions")
                    try:
                        while _is_running():
                            if message := await listener.receive(_SILENT_S):
                                group.create_task(self._handle(message, handler))
                            else:  # Only a write detects a lost connection.
                                await listener.pubsub.ping()
                    finally:
                        await listener.pubsub.aclose()
                await asyncio.sleep(_HEARTBEAT_S)

    async def aclose(self) -> None:
        while self._idle:
            await self._idle.pop().pubsub.aclose()
        await self._redis.aclose()

    async def _pick_server(self) -> bytes | None:
        if not self._servers or time.monotonic() - self._discovered_at > _DISCOVERY_S:
            self._servers = await self._redis.pubsub_channels(f"{self._prefix}:questions:*")
            self._discovered_at = time.monotonic()
        return random.choice(self._servers) if self._servers else None

    async def _call(self, server: bytes, request: bytes) -> bytes | None:
        listener = self._idle.pop() if self._idle else await self._listen("answers")
        # A send that Redis was slow to confirm is repeated, so a reply can come twice.
        call_id, reply = secrets.token_hex(8).encode(), None
        try:
            if await self._redis.publish(server, b" ".join((listener.channel, call_id, request))):
                while not reply and (message := await listener.receive(_SILENT_S)):
                    reply = message.removeprefix(call_id) if message.startswith(call_id) else None
        finally:
            self._idle.append(listener) if reply else await listener.pubsub.aclose()
        return reply or None

    async def _listen(self, purpose: str) -> _Subscription:
        channel = f"{self._prefix}:{purpose}:{secrets.token_hex(12)}".encode()
        listener = _Subscription(channel, self._redis.pubsub())
        try:
            await listener.pubsub.subscribe(channel)
            await listener.pubsub.get_message(timeout=_SILENT_S)  # Redis confirms it.
        except BaseException:
            await listener.pubsub.aclose()
            raise
        return listener

    async def _handle(self, message: bytes, handler: RpcHandler) -> None:
        channel, _, rest = message.partition(b" ")
        call_id, _, request = rest.partition(b" ")
        work = asyncio.ensure_future(handler(request))
        try:
            while not (await asyncio.wait([work], timeout=_HEARTBEAT_S))[0]:
                await self._redis.publish(channel, call_id)  # The id alone is a heartbeat.
            await self._redis.publish(channel, call_id + work.result())
        except Exception as error:  # The caller times out, and goes through Temporal.
            _log.warning("A question through Redis got no answer: %r", error)
        finally:
            work.cancel()


def _is_running() -> bool:
    """Whether the task is not cancelled. Python 3.11 swallows a cancellation as a send ends."""
    task = asyncio.current_task()
    return not (task and task.cancelling())
