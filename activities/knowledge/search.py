"""The activities of the knowledge role."""

from collections.abc import Callable
from typing import Any

from cerebrum.activities.wrapper import define_activity
from cerebrum.knowledge.retrieval.index import SearchIndex
from cerebrum.knowledge.retrieval.search import search
from cerebrum.payloads.activities import knowledge as defs
from cerebrum.store.blobs import BlobStore


def activities(index: SearchIndex, blobs: BlobStore) -> list[Callable[..., Any]]:
    async def find(request: defs.RetrievalRequest) -> defs.RetrievalResult:
        load = await blobs.loader(request.queries)
        return await search(index, request, [defs.as_query(load(q)) for q in request.queries])

    async def sync(request: defs.SyncRequest) -> defs.SyncResult:
        return defs.SyncResult(
            failures=await index.sync(request.collections, rebuild=request.rebuild)
        )

    return [define_activity(defs.SEARCH, find), define_activity(defs.SYNC, sync)]
