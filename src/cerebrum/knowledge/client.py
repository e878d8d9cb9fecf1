"""The client behind the knowledge commands and the `kb_search` tool."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from temporalio.client import Client

from cerebrum.errors import CerebrumError
from cerebrum.knowledge.activity_client import call_activity
from cerebrum.knowledge.errors import to_failure
from cerebrum.payloads.activities import knowledge as defs
from cerebrum.payloads.activities.core import Empty
from cerebrum.payloads.knowledge import QDRANT_NAMES, Collection, RetrievalFailure
from cerebrum.payloads.value import Value
from cerebrum.settings import Environment
from cerebrum.store.blobs import BlobStore
from cerebrum.store.data_converter import data_converter
from cerebrum.store.database import Database
from cerebrum.store.hub import HubStore
from cerebrum.store.knowledge import KnowledgeStore
from cerebrum.store.temporal_client import connect_temporal

_HITS_PER_REQUEST = 1_000
_QUERIES_PER_REQUEST = 100


@dataclass(frozen=True)
class SearchHit:
    source: str
    text: str
    score: float


@dataclass(frozen=True)
class QueryResult:
    hits: list[SearchHit]
    failures: list[RetrievalFailure]


@asynccontextmanager
async def connect_knowledge(env: Environment) -> AsyncIterator["KnowledgeClient"]:
    async with Database(env["DATABASE_URL"], retry_forever=False) as database:
        yield KnowledgeClient(
            database, await connect_temporal(env, data_converter(BlobStore(database)))
        )


class KnowledgeClient:
    def __init__(self, database: Database, temporal: Client) -> None:
        self.hub = HubStore(database)
        self.knowledge = KnowledgeStore(database)
        self._temporal = temporal

    async def ingest(self, folder: str, on_progress: Callable[[str], None]) -> defs.IngestResult:
        request = defs.IngestRequest(folder=folder)
        return await call_activity(self._temporal, defs.INGEST, request, on_progress)

    async def reembed(self, on_progress: Callable[[str], None]) -> int:
        return (await call_activity(self._temporal, defs.REEMBED, Empty(), on_progress)).embedded

    async def sync(self, collection: Collection) -> list[RetrievalFailure]:
        """Update Qdrant after a change. If Qdrant is down, it catches up when it is back."""
        request = defs.SyncRequest(collections=[collection])
        try:
            return (await call_activity(self._temporal, defs.SYNC, request)).failures
        except CerebrumError as error:
            return [to_failure(collection, error)]

    async def search(
        self, texts: Sequence[str], tenant: str, limit: int, *, relevant: bool = False
    ) -> AsyncIterator[QueryResult]:
        """Yield one result for each text, in order."""
        size = max(1, min(_QUERIES_PER_REQUEST, _HITS_PER_REQUEST // limit))
        for start in range(0, len(texts), size):
            request = defs.RetrievalRequest(
                queries=[Value(data=defs.as_query(text)) for text in texts[start : start + size]],
                tenant=tenant,
                collections=list(QDRANT_NAMES),
                limit=limit,
                relevant=relevant,
            )
            result = await call_activity(self._temporal, defs.SEARCH, request)
            passages = await self.knowledge.passages([i for hits in result.hits for i, _ in hits])
            for hits in result.hits:
                kept = [(passages[entry], score) for entry, score in hits if entry in passages]
                yield QueryResult(
                    [SearchHit(p.source, p.text, score) for p, score in kept], result.failures
                )
