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
        self.look_again = False
        """Set when there may be new events. Its user clears it."""

    async def __aenter__(self) -> Live:
        with suppress(RedisError):
            await self._pubsub.subscribe(*self._channels)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._pubsub.aclose()
        await self._redis.aclose()

    async def tokens(self, wait_s: float) -> list[str]:
        """The tokens streamed since the last call, as JSON. It waits for one, or for an event."""
        found = []
        try:
            if not self._pubsub.subscribed:
                await self._pubsub.subscribe(*self._channels)
            while heard := await self._pubsub.get_message(timeout=wait_s):
                wait_s = 0
                if (heard["type"], heard["channel"]) == ("message", self._channels[0].encode()):
                    found.append(heard["data"].decode(errors="replace"))
                else:
                    self.look_again = True
        except RedisError:
            self.look_again = True
            await asyncio.sleep(min(wait_s, _WITHOUT_REDIS_S))
        return found
