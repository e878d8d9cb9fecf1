"""Hearing what the relay publishes about one job."""

from __future__ import annotations

import asyncio
from contextlib import suppress

from redis import RedisError

from cerebrum.store.redis import connect_redis
from cerebrum.store.relay import events_key, tokens_channel

_WITHOUT_REDIS_S = 0.25


class Live:
    """It only spares its user from polling, so Redis may come and go."""

    def __init__(self, redis_url: str, job_id: str) -> None:
        self._redis = connect_redis(redis_url)
        self._pubsub = self._redis.pubsub()
        self._channels = (tokens_channel(job_id), events_key(job_id))

    async def __aenter__(self) -> Live:
        with suppress(RedisError):
            await self._pubsub.subscribe(*self._channels)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._pubsub.aclose()
        await self._redis.aclose()

    async def token(self, wait_s: float) -> str | None:
        """The next streamed token, as JSON. None means that it is time to look for events."""
        try:
            if not self._pubsub.subscribed:
                await self._pubsub.subscribe(*self._channels)
            heard = await self._pubsub.get_message(ignore_subscribe_messages=True, timeout=wait_s)
        except RedisError:
            await asyncio.sleep(min(wait_s, _WITHOUT_REDIS_S))
            return None
        if heard and heard["channel"] == self._channels[0].encode():
            return str(heard["data"].decode(errors="replace"))
        return None
