"""The connection to Redis. No job depends on Redis, so the connection fails fast."""

from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from cerebrum.errors import ErrorCode, InputError

_TIMEOUT_S = 2


def connect_redis(url: str) -> Redis:
    try:
        pool = BlockingConnectionPool.from_url(
            url,
            max_connections=16,
            timeout=_TIMEOUT_S,
            socket_timeout=_TIMEOUT_S,
            socket_connect_timeout=_TIMEOUT_S,
            retry=Retry(NoBackoff(), 1),  # Once, for a connection that a restart has broken.
        )
    except ValueError as error:
        raise InputError(ErrorCode.INVALID_CONFIG, f"REDIS_URL cannot be used: {error}") from None
    return Redis.from_pool(pool)
