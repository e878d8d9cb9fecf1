"""The learner's loop: from its queue to Postgres, and from there to Qdrant."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, TypeVar

from pydantic import BaseModel, ValidationError

from cerebrum.knowledge.setup import Setup
from cerebrum.payloads import routing
from cerebrum.payloads.routing import Record, Reward
from cerebrum.store.routing import RoutingRecords
from cerebrum.store.routing_inbox import Inbox

if TYPE_CHECKING:
    from cerebrum.brain.history import History

M = TypeVar("M", bound=BaseModel)

_log = logging.getLogger("cerebrum.learner")
_EVERY_S = 1
_INDEXED_AT_ONCE = 100


class Keeper:
    def __init__(self, records: RoutingRecords, inbox: Inbox, setup: Callable[[], Setup]) -> None:
        self._records, self._inbox, self._setup = records, inbox, setup
        self._storing, self._indexing = asyncio.Lock(), asyncio.Lock()
        self._history: History | None = None
        self.learning = asyncio.Lock()
        """Indexing waits for whoever holds it, so that the learner takes one core and not two."""

    async def run(self) -> None:
        # Apart, so that a Qdrant that is slow or down holds up no reward.
        await asyncio.gather(_again("The queue", self.store), _again("Qdrant", self._index_all))

    async def store(self) -> None:
        """Empty the queue. An entry leaves it only once it is stored."""
        async with self._storing:
            # Read first and stored last, so that no reward is stored before its decision.
            while True:
                rewards = await self._inbox.some("rewards")
                await self._store_decisions()
                if not rewards:
                    break
                await self._records.add_rewards(_parsed(Reward, rewards))
                await self._inbox.remove("rewards", rewards)
            while vectors := await self._inbox.some("vectors"):
                await self._records.add_vectors(vectors)
                await self._inbox.remove("vectors", vectors)
            if registries := await self._inbox.some("registries"):
                await self._records.set_registries(registries)
                await self._inbox.remove("registries", registries)

    async def similar(self, request: routing.SimilarRequest) -> routing.Similar:
        await self.store()
        while await self._index_some():
            pass
        async with self._indexing:
            setup = self._setup()
            found = await (await self._opened(setup)).similar(setup, request.text, request.tenant)
        return routing.Similar(decisions=found)

    async def _store_decisions(self) -> None:
        while decisions := await self._inbox.some("decisions"):
            await self._records.add_decisions(_parsed(Record, decisions))
            await self._inbox.remove("decisions", decisions)

    async def _index_all(self) -> None:
        while not self.learning.locked() and await self._index_some():
            pass

    async def _index_some(self) -> bool:
        async with self._indexing:
            if records := await self._records.unindexed(_INDEXED_AT_ONCE):
                history = await self._opened(self._setup())
                for embedder in {record.embedder for record in records.values()}:
                    own = {seq: r for seq, r in records.items() if r.embedder == embedder}
                    await history.add(embedder or "", own)
                await self._records.mark_indexed(list(records.values()))
        return bool(records)

    async def _opened(self, setup: Setup) -> History:
        from cerebrum.brain.history import History, place

        setup.check_guard()
        if self._history and self._history.location != place(setup):
            await self._history.close()
            self._history = None
        self._history = self._history or History(place(setup))
        return self._history


async def _again(what: str, work: Callable[[], Awaitable[None]]) -> None:
    said = None
    while True:
        try:
            await work()
            said = None
        except Exception as error:
            if said != (said := str(error)):
                _log.warning("%s will be tried again: %s", what, error)
        await asyncio.sleep(_EVERY_S)


def _parsed(shape: type[M], entries: Mapping[str, bytes]) -> list[M]:
    parsed = []
    for key, entry in entries.items():
        try:
            parsed.append(shape.model_validate_json(entry))
        except ValidationError:
            _log.warning("The queued entry %r cannot be read, and is dropped.", key)
    return parsed
