"""The learner's background writer: from the Redis queue to Postgres, and from there to Qdrant."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, TypeVar

from pydantic import BaseModel, ValidationError

from cerebrum.brain.store.records import RoutingRecords
from cerebrum.brain.store.write_queue import WriteQueue
from cerebrum.knowledge.config import KnowledgeSetup
from cerebrum.payloads.activities import routing
from cerebrum.payloads.activities.routing import DecisionRecord, QueuedReward

if TYPE_CHECKING:
    from cerebrum.brain.store.decision_index import DecisionIndex

M = TypeVar("M", bound=BaseModel)

_log = logging.getLogger("cerebrum.learner")
_POLL_S = 1
_INDEX_BATCH = 100


class RoutingWriter:
    def __init__(
        self, records: RoutingRecords, writes: WriteQueue, setup: Callable[[], KnowledgeSetup]
    ) -> None:
        self._records, self._writes, self._setup = records, writes, setup
        self._flushing, self._indexing = asyncio.Lock(), asyncio.Lock()
        self._index: DecisionIndex | None = None
        self.training_lock = asyncio.Lock()
        """Indexing pauses while this is held, so that the learner uses only one core."""

    async def run(self) -> None:
        # Separate loops, so that a slow or stopped Qdrant delays no reward.
        await asyncio.gather(_repeat("The queue", self.flush), _repeat("Qdrant", self._index_all))

    async def flush(self) -> None:
        """Empty the queue into Postgres. An entry is removed only once it is stored."""
        async with self._flushing:
            # Read rewards first and store them last, so that none is stored before its decision.
            while True:
                rewards = await self._writes.peek("rewards")
                while decisions := await self._writes.peek("decisions"):
                    await self._records.add_decisions(_parse(DecisionRecord, decisions))
                    await self._writes.remove("decisions", decisions)
                if not rewards:
                    break
                await self._records.add_rewards(_parse(QueuedReward, rewards))
                await self._writes.remove("rewards", rewards)
            while vectors := await self._writes.peek("vectors"):
                await self._records.add_vectors(vectors)
                await self._writes.remove("vectors", vectors)
            if registries := await self._writes.peek("registries"):
                await self._records.set_registries(registries)
                await self._writes.remove("registries", registries)

    async def similar(self, request: routing.SimilarRequest) -> routing.SimilarResult:
        await self.flush()
        await self._remove_erased()
        while await self._index_batch():
            pass
        async with self._indexing:
            setup = self._setup()
            index = await self._open_index(setup)
            decisions = await index.similar(setup, request.text, request.tenant)
        return routing.SimilarResult(decisions=decisions)

    async def _remove_erased(self) -> None:
        async with self._indexing:
            while decision_ids := await self._records.erased.indexed():
                await (await self._open_index(self._setup())).remove(decision_ids)
                await self._records.erased.delete(decision_ids)

    async def _index_all(self) -> None:
        await self._remove_erased()
        while not self.training_lock.locked() and await self._index_batch():
            pass

    async def _index_batch(self) -> bool:
        async with self._indexing:
            if records := await self._records.unindexed(_INDEX_BATCH):
                index = await self._open_index(self._setup())
                for embedder in {record.embedder for record in records.values()}:
                    group = {seq: r for seq, r in records.items() if r.embedder == embedder}
                    await index.add(embedder or "", group)
                await self._records.mark_indexed(list(records.values()))
        return bool(records)

    async def _open_index(self, setup: KnowledgeSetup) -> DecisionIndex:
        from cerebrum.brain.store.decision_index import DecisionIndex, index_location

        setup.check_hash_is_local()
        if self._index and self._index.location != index_location(setup):
            await self._index.close()
            self._index = None
        self._index = self._index or DecisionIndex(index_location(setup))
        return self._index


async def _repeat(what: str, work: Callable[[], Awaitable[None]]) -> None:
    last_error = None
    while True:
        try:
            await work()
            last_error = None
        except Exception as error:
            if last_error != (last_error := str(error)):
                _log.warning("%s will be tried again: %s", what, error)
        await asyncio.sleep(_POLL_S)


def _parse(model: type[M], entries: Mapping[str, bytes]) -> list[M]:
    parsed = []
    for key, entry in entries.items():
        try:
            parsed.append(model.model_validate_json(entry))
        except ValidationError:
            _log.warning("The queued entry %r cannot be read, and is dropped.", key)
    return parsed
