"""Searching the hub and a tenant's rules and facts together."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Sequence

from cerebrum.knowledge.corpus import Shelf
from cerebrum.knowledge.embedding import Matrix, embed
from cerebrum.knowledge.index import Index
from cerebrum.knowledge.problems import check_embedders, failure_of
from cerebrum.knowledge.ranking import POOL, Ranker
from cerebrum.knowledge.setup import Setup
from cerebrum.payloads.knowledge import Collection, Failure
from cerebrum.payloads.knowledge_steps import Found, SearchRequest

_log = logging.getLogger(__name__)
_SLICE = 20  # queries in one call, so that a job's search does not wait behind a long file
_EMBED_S = 30


async def search(index: Index, request: SearchRequest, queries: Sequence[str]) -> Found:
    """A collection that fails is reported, and is still searched by its words."""
    await index.corpus.refresh()
    shelves = {
        collection: shelf
        for collection in request.collections
        if (shelf := index.corpus.shelf(collection, request.tenant))
    }
    if not shelves:
        return Found(hits=[[] for _ in queries])
    setup = index.current()
    await index.provision_once(setup)
    run = _Search(index, setup, request, queries)
    failures = list(filter(None, await asyncio.gather(*map(run.dense, shelves, shelves.values()))))
    for failure in failures:
        _log.error("Retrieval failed, %s: %s", failure.label, failure.message)
    ranker = Ranker([await shelf.lexicon() for shelf in shelves.values()])
    standing = shelves["hub"].standing if request.relevant and "hub" in shelves else set()
    return Found(hits=await asyncio.to_thread(run.rank, ranker, standing), failures=failures)


class _Search:
    def __init__(
        self, index: Index, setup: Setup, request: SearchRequest, queries: Sequence[str]
    ) -> None:
        self._index = index
        self._setup = setup
        self._request = request
        self._queries = queries
        self._embedding: asyncio.Future[Matrix] | None = None
        self._nearest: list[dict[int, float]] = [{} for _ in queries]

    async def dense(self, collection: Collection, shelf: Shelf) -> Failure | None:
        tenant = None if collection == "hub" else self._request.tenant
        try:
            check_embedders(shelf.embedders, self._setup.stamp)
            await self._index.check_width(self._setup, collection)
            vectors, matrix = await self._index.vectors(self._setup), await self._embedded()
            for start in range(0, len(matrix), _SLICE):
                found = await vectors.nearest(
                    collection, matrix[start : start + _SLICE], tenant, POOL + len(shelf.standing)
                )
                # Only the shelf's own points count, whatever Qdrant holds or its filter lets by.
                for nearest, hits in zip(self._nearest[start:], found, strict=False):
                    nearest |= {shelf.items[p].id: s for p, s in hits.items() if p in shelf.items}
        except Exception as error:
            return failure_of(collection, error)
        return await self._index.shortfall(collection, shelf)

    def rank(self, ranker: Ranker, leave_out: set[int]) -> list[list[tuple[int, float]]]:
        bar = self._setup.embedder.similarity if self._request.relevant else None
        best = []
        for query, nearest in zip(self._queries, self._nearest, strict=True):
            hits = [hit for hit in ranker.rank(query, nearest, bar) if hit[0] not in leave_out]
            best.append([(entry, round(score, 4)) for entry, score in hits[: self._request.limit]])
        return best

    async def _embedded(self) -> Matrix:
        if self._embedding is None:
            work = embed(self._setup, self._queries, within_s=_EMBED_S)
            self._embedding = asyncio.ensure_future(work)
        return await self._embedding
