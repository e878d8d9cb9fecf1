"""A subscription to the tokens and events that the relay publishes for one job."""

import asyncio
from contextlib import suppress
from typing import Self

from redis import RedisError

from cerebrum.store.redis.connection import connect_redis
from cerebrum.store.redis.relay import events_key, tokens_channel

_POLL_WITHOUT_REDIS_S = 0.25


class JobSubscription:
    """Listens to a job's channels. Redis errors are ignored: the caller then polls Postgres."""

    def __init__(self, redis_url: str, job_id: str) -> None:
        self._redis = connect_redis(redis_url)
        self._pubsub = self._redis.pubsub()
        self._channels = (tokens_channel(job_id), events_key(job_id))
        self.has_new_events = False
        """Set when there may be new events. The caller clears it."""

    async def __aenter__(self) -> Self:
        with suppress(RedisError):
            await self._pubsub.subscribe(*self._channels)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._pubsub.aclose()
        await self._redis.aclose()

    async def tokens(self, wait_s: float) -> list[str]:
        """Return the tokens streamed since the last call, as JSON. Waits for a token or event."""
        tokens = []
        try:
            if not self._pubsub.subscribed:
                await self._pubsub.subscribe(*self._channels)
            while message := await self._pubsub.get_message(timeout=wait_s):
                wait_s = 0
                if (message["type"], message["channel"]) == ("message", self._channels[0].encode()):
                    tokens.append(message["data"].decode(errors="replace"))
                else:
                    self.has_new_events = True
        except RedisError:
            self.has_new_events = True
            await asyncio.sleep(min(wait_s, _POLL_WITHOUT_REDIS_S))
        return tokens
