"""Writes queued in Redis for the learner. They have keys, so a queued decision can be found."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, get_args

from redis.asyncio import Redis

from cerebrum.store.redis.connection import run_batch

WriteKind = Literal["decisions", "rewards", "vectors", "registries"]

_PAGE = 500
# Keeps an entry that was replaced since it was read.
_REMOVE = """
for i = 1, #ARGV, 2 do
    if redis.call('HGET', KEYS[1], ARGV[i]) == ARGV[i + 1] then
        redis.call('HDEL', KEYS[1], ARGV[i])
    end
end
"""


class WriteQueue:
    def __init__(self, redis: Redis) -> None:
        self._redis: Any = redis

    async def put(self, kind: WriteKind, entries: Mapping[str, str | bytes]) -> None:
        if entries:
            await self._redis.hset(_key(kind), mapping=entries)

    async def get(self, kind: WriteKind, key: str) -> bytes | None:
        entry: bytes | None = await self._redis.hget(_key(kind), key)
        return entry

    async def has_entries(self) -> bool:
        commands = [("EXISTS", _key(kind)) for kind in get_args(WriteKind)]
        return 1 in await run_batch(self._redis, commands)

    async def peek(self, kind: WriteKind) -> dict[str, bytes]:
        """Return a page of entries. They stay queued until they are removed."""
        entries = {}
        async for key, entry in self._redis.hscan_iter(_key(kind), count=_PAGE):
            entries[key.decode()] = entry
            if len(entries) == _PAGE:
                break
        return entries

    async def remove(self, kind: WriteKind, entries: Mapping[str, bytes]) -> None:
        flat = [part for entry in entries.items() for part in entry]
        await self._redis.eval(_REMOVE, 1, _key(kind), *flat)

    async def remove_where(self, kind: WriteKind, is_unwanted: Callable[[bytes], bool]) -> None:
        async for key, entry in self._redis.hscan_iter(_key(kind), count=_PAGE):
            if is_unwanted(entry):
                await self._redis.hdel(_key(kind), key)


def _key(kind: WriteKind) -> str:
    return f"cerebrum:routing:{kind}"
