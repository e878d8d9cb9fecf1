"""The activities of the knowledge role."""

from collections.abc import Callable
from typing import Any

from cerebrum.activities.manners import define
from cerebrum.knowledge.index import Index
from cerebrum.knowledge.search import search
from cerebrum.payloads import knowledge_steps as steps
from cerebrum.store.blobs import Blobs


def activities(index: Index, blobs: Blobs) -> list[Callable[..., Any]]:
    async def find(request: steps.SearchRequest) -> steps.Found:
        load = await blobs.loader(request.queries)
        return await search(index, request, [steps.as_query(load(q)) for q in request.queries])

    async def sync(request: steps.SyncRequest) -> steps.Synced:
        return steps.Synced(failures=await index.sync(request.collections, rebuild=request.rebuild))

    return [define(steps.SEARCH, find), define(steps.SYNC, sync)]
