"""The learner's queue, in Redis. Entries have keys, so that a queued decision can be looked up."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal

from redis.asyncio import Redis

Tray = Literal["decisions", "rewards", "vectors", "registries"]

_PAGE = 500
# An entry that was replaced since it was read stays.
_REMOVE = """
for i = 1, #ARGV, 2 do
    if redis.call('HGET', KEYS[1], ARGV[i]) == ARGV[i + 1] then
        redis.call('HDEL', KEYS[1], ARGV[i])
    end
end
"""


class Inbox:
    def __init__(self, redis: Redis) -> None:
        self._redis: Any = redis

    async def put(self, tray: Tray, entries: Mapping[str, str | bytes]) -> None:
        if entries:
            await self._redis.hset(_key(tray), mapping=entries)

    async def get(self, tray: Tray, key: str) -> bytes | None:
        entry: bytes | None = await self._redis.hget(_key(tray), key)
        return entry

    async def some(self, tray: Tray) -> dict[str, bytes]:
        """They stay queued until they are removed."""
        entries = {}
        async for key, entry in self._redis.hscan_iter(_key(tray), count=_PAGE):
            entries[key.decode()] = entry
            if len(entries) == _PAGE:
                break
        return entries

    async def remove(self, tray: Tray, entries: Mapping[str, bytes]) -> None:
        flat = [part for entry in entries.items() for part in entry]
        await self._redis.eval(_REMOVE, 1, _key(tray), *flat)


def _key(tray: Tray) -> str:
    return f"cerebrum:routing:{tray}"
