"""The Qdrant index, kept in sync with Postgres, which is the source of truth."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress

from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.knowledge.config import KnowledgeSetup
from cerebrum.knowledge.embedding import embed, from_bytes, to_bytes
from cerebrum.knowledge.errors import check_embedders, mismatch_error, to_failure
from cerebrum.knowledge.retrieval.corpus import Corpus, CorpusItem, Partition
from cerebrum.knowledge.retrieval.qdrant import VectorPoint, VectorStore
from cerebrum.payloads.knowledge import QDRANT_NAMES, Collection, RetrievalFailure
from cerebrum.store.knowledge import KnowledgeStore

_log = logging.getLogger(__name__)
_NOTE_COLLECTIONS: tuple[Collection, ...] = ("rules", "facts")
_SYNC_INTERVAL_S = 2
_NOTE_TIMEOUT_S = 20
_BATCH = 64  # small, because searches of the embedded Qdrant wait behind a batch


class SearchIndex:
    def __init__(self, knowledge: KnowledgeStore, load_setup: Callable[[], KnowledgeSetup]) -> None:
        self.corpus = Corpus(knowledge)
        self.load_setup = load_setup
        self._knowledge = knowledge
        self._vectors: VectorStore | None = None
        self._client_lock = asyncio.Lock()
        self._sync_locks = {collection: asyncio.Lock() for collection in QDRANT_NAMES}
        self._present: dict[Collection, set[str]] = {}
        """The points believed to be in Qdrant."""
        self._provisioned: object = None
        self._attempts: Counter[int] = Counter()
        self._reported: dict[Collection, RetrievalFailure | None] = {}

    async def vectors(self, setup: KnowledgeSetup) -> VectorStore:
        """Return the process's one Qdrant client, replacing it if the settings have changed."""
        setup.check_hash_is_local()
        async with self._client_lock:
            if self._vectors and self._vectors.location != setup.qdrant:
                await self._vectors.close()
                self._vectors, self._present = None, {}
            self._vectors = self._vectors or VectorStore(setup.qdrant)
            return self._vectors

    async def ensure_runtime_collections(self) -> list[RetrievalFailure]:
        """Create and fill the rules and facts collections. Failures are returned, not raised."""
        return await self.sync(_NOTE_COLLECTIONS)

    async def provision_once(self, setup: KnowledgeSetup) -> None:
        """Sync before the first search after a start or a change of Qdrant or embedder."""
        if self._provisioned != (target := (setup.qdrant, setup.stamp)):
            await self.ensure_runtime_collections()
            self._provisioned = target

    async def sync_forever(self, on_synced: Callable[[int], None] = lambda _: None) -> None:
        """Keep syncing, to refill a restarted or rebuilt Qdrant. Only ingest creates the hub.

        `on_synced` is given each revision that the embedded Qdrant is known to match.
        """
        while True:
            try:
                revision = await self._knowledge.revision()
                await self.corpus.refresh()
                # An unused embedded Qdrant is not worth the seconds and memory that opening takes.
                if self.load_setup().qdrant.url or self.corpus.was_written:
                    failures = await self.ensure_runtime_collections()
                    may_have_points = self._present.get("hub", self.corpus.was_written)
                    if self.corpus.tenants("hub") or may_have_points:
                        failures += await self.sync(["hub"], create=False)
                    if not failures and not self.load_setup().qdrant.url:
                        on_synced(revision)
            except CerebrumError as error:
                self._report("rules", to_failure("rules", error))
            await asyncio.sleep(_SYNC_INTERVAL_S)

    async def sync(
        self, collections: Sequence[Collection], *, create: bool = True, rebuild: bool = False
    ) -> list[RetrievalFailure]:
        async def attempt(collection: Collection) -> RetrievalFailure | None:
            try:
                async with self._sync_locks[collection]:
                    await self._sync(collection, create, rebuild)
            except Exception as error:
                self._present.pop(collection, None)
                return self._report(collection, to_failure(collection, error))
            return self._report(collection, None)

        return list(filter(None, await asyncio.gather(*map(attempt, collections))))

    async def sync_failure(
        self, collection: Collection, partition: Partition
    ) -> RetrievalFailure | None:
        """Return why Qdrant lacks some of these items, if it does. A query would not show it."""
        failure = self._reported.get(collection)
        if failure and failure.reason == "embed_failed":
            return failure if any(i.embedder is None for i in partition.items.values()) else None
        if failure:  # It may have cleared since the last sync.
            with suppress(TimeoutError):
                async with asyncio.timeout(_SYNC_INTERVAL_S):
                    again = await asyncio.shield(self.sync([collection], create=False))
                    return next(iter(again), None)
        return failure

    async def check_width(self, setup: KnowledgeSetup, collection: Collection) -> None:
        width = await (await self.vectors(setup)).width(collection)
        if width != setup.width:
            raise mismatch_error(f"{QDRANT_NAMES[collection]} is {width} wide", setup.stamp)

    async def _sync(self, collection: Collection, create: bool, rebuild: bool) -> None:
        setup = self.load_setup()
        vectors = await self.vectors(setup)
        await self.corpus.refresh()
        items = self.corpus.of(collection)
        check_embedders({item.embedder for item in items.values() if item.embedder}, setup.stamp)
        try:
            await self.check_width(setup, collection)
        except CerebrumError as error:
            if error.code == ErrorCode.EMBEDDER_MISMATCH:
                is_own_and_empty = not setup.qdrant.url and not await vectors.count(collection)
                if not (rebuild or is_own_and_empty):
                    raise
                await vectors.drop(collection)
            elif error.code != ErrorCode.MISSING or (items and not create):
                raise
            elif not create:
                self._present[collection] = set()
                return
            await vectors.create(collection, setup.width)
        try:
            await self._embed_notes(setup, [i.id for i in items.values() if i.embedder is None])
        finally:
            embedded = {p: i for p, i in self.corpus.of(collection).items() if i.embedder}
            await self._copy_points(vectors, collection, embedded)
            # A hub with only shared files is searched with no filter.
            if collection in _NOTE_COLLECTIONS or any(self.corpus.tenants(collection)):
                await _index_tenants(vectors, collection)

    async def _embed_notes(self, setup: KnowledgeSetup, ids: list[int]) -> None:
        """Embed notes singly, earlier failures last, so that a bad one blocks no other."""
        if not ids:
            return
        check_embedders(await self._knowledge.embedders(), setup.stamp)
        try:
            notes = await self._knowledge.entries(ids)
            for note in sorted(notes, key=lambda note: self._attempts[note.id]):
                self._attempts[note.id] += 1
                vectors = to_bytes(await embed(setup, [note.text], within_s=_NOTE_TIMEOUT_S))
                await self._knowledge.set_vectors([note.id], vectors, setup.stamp)
                del self._attempts[note.id]
        finally:
            await self.corpus.refresh()

    async def _copy_points(
        self, vectors: VectorStore, collection: Collection, items: dict[str, CorpusItem]
    ) -> None:
        present, count = self._present.get(collection), await vectors.count(collection)
        if present is None or len(present) != count:
            present = await vectors.point_ids(collection) if count else set()
            self._present[collection] = present
        stale, absent = list(present - items.keys()), list(items.keys() - present)
        for start in range(0, len(stale), _BATCH):
            await vectors.delete(collection, stale[start : start + _BATCH])
        present.difference_update(stale)
        for start in range(0, len(absent), _BATCH):
            ids = [items[point].id for point in absent[start : start + _BATCH]]
            points = [
                VectorPoint(point, from_bytes(vector), items[point].tenant)
                for point, vector in (await self._knowledge.vectors(ids)).items()
                if point in items
            ]
            if points:
                await vectors.upsert(collection, points)
            present.update(point.id for point in points)

    def _report(
        self, collection: Collection, failure: RetrievalFailure | None
    ) -> RetrievalFailure | None:
        """Log a failure once, not at every round."""
        if failure and failure != self._reported.get(collection):
            _log.error("%s: %s", failure.label, failure.message)
        self._reported[collection] = failure
        return failure


async def _index_tenants(vectors: VectorStore, collection: Collection) -> None:
    try:
        await vectors.index_tenants(collection)
    except CerebrumError as error:
        message = f"The index on `tenant` was not created, and will be tried again. {error.message}"
        raise CerebrumError(error.code, message) from None
