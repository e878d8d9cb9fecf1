"""The connection to Redis. No job depends on Redis, so the connection fails fast."""

import asyncio
from collections.abc import Sequence
from typing import Any

from redis import exceptions
from redis.asyncio import BlockingConnectionPool, Redis, RedisCluster
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from cerebrum.errors import ErrorCode, InputError

_TIMEOUT_S = 2
_MAX_CONNECTIONS = 16
_OPTIONS: dict[str, Any] = {
    "socket_timeout": _TIMEOUT_S,
    "socket_connect_timeout": _TIMEOUT_S,
    "retry": Retry(NoBackoff(), 1),  # Once, for a connection that a restart has broken.
}
# A cluster passes messages to every node, but a node lists and counts only its own subscribers.
_NODE_COMMANDS = ("PUBLISH", "PUBSUB CHANNELS", "INFO", "PING")


class ClusterAwareRedis(Redis):
    """A client of one server. Once that redirects a key, keys go through a cluster client."""

    def __init__(self, url: str) -> None:
        pool = BlockingConnectionPool.from_url(
            url, max_connections=_MAX_CONNECTIONS, timeout=_TIMEOUT_S, **_OPTIONS
        )
        super().__init__(connection_pool=pool)
        self._url = url
        self._cluster: RedisCluster | None = None
        # The cluster client fails, and does not wait, when it runs out of connections.
        self._cluster_slots = asyncio.Semaphore(_MAX_CONNECTIONS)

    async def execute_command(self, *args: Any, **options: Any) -> Any:
        if self._cluster is None or args[0] in _NODE_COMMANDS:
            try:
                return await super().execute_command(*args, **options)  # type: ignore[no-untyped-call]
            except exceptions.AskError:  # MOVED is one too.
                pass
        try:
            if self._cluster is None:
                self._cluster = RedisCluster.from_url(self._url, **_OPTIONS)
            async with self._cluster_slots:
                return await self._cluster.execute_command(*args, **options)
        except exceptions.RedisClusterException as error:  # It is not a RedisError.
            raise exceptions.ConnectionError(str(error)) from None

    async def aclose(self, close_connection_pool: bool | None = None) -> None:
        if self._cluster is not None:
            await self._cluster.aclose()
        await super().aclose(close_connection_pool=True)


def connect_redis(url: str) -> Redis:
    try:
        return ClusterAwareRedis(url)
    except ValueError as error:
        raise InputError(ErrorCode.INVALID_CONFIG, f"REDIS_URL cannot be used: {error}") from None


async def run_batch(redis: Redis, commands: Sequence[Sequence[Any]]) -> list[Any]:
    """Return each command's reply or error. It takes one round trip, unless a cluster redirects."""
    async with redis.pipeline(transaction=False) as pipeline:
        for command in commands:
            pipeline.execute_command(*command)
        replies: list[Any] = await pipeline.execute(raise_on_error=False)
    moved = [n for n, reply in enumerate(replies) if isinstance(reply, exceptions.AskError)]
    again = (redis.execute_command(*commands[n]) for n in moved)  # type: ignore[no-untyped-call]
    for n, reply in zip(moved, await asyncio.gather(*again, return_exceptions=True), strict=True):
        replies[n] = reply
    return replies
