"""The client behind the knowledge commands and the `kb_search` tool."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from temporalio.client import Client

from cerebrum.connections import connect_temporal
from cerebrum.errors import CerebrumError
from cerebrum.knowledge.errands import run_errand
from cerebrum.knowledge.problems import failure_of
from cerebrum.payloads import knowledge_steps as steps
from cerebrum.payloads.knowledge import QDRANT_NAMES, Collection, Failure
from cerebrum.payloads.steps import Nothing
from cerebrum.payloads.value import Value
from cerebrum.runtime.converter import data_converter
from cerebrum.settings import Environment
from cerebrum.store.blobs import Blobs
from cerebrum.store.database import Database
from cerebrum.store.hub import Hub
from cerebrum.store.knowledge import Knowledge

_HITS_PER_REQUEST = 1_000
_QUERIES_PER_REQUEST = 100


@dataclass(frozen=True)
class Hit:
    source: str
    text: str
    score: float


@dataclass(frozen=True)
class Answer:
    hits: list[Hit]
    failures: list[Failure]


@asynccontextmanager
async def open_desk(env: Environment) -> AsyncIterator["Desk"]:
    async with Database(env["DATABASE_URL"], patient=False) as database:
        yield Desk(database, await connect_temporal(env, data_converter(Blobs(database))))


class Desk:
    def __init__(self, database: Database, temporal: Client) -> None:
        self.hub = Hub(database)
        self.knowledge = Knowledge(database)
        self._temporal = temporal

    async def ingest(self, folder: str, on_progress: Callable[[str], None]) -> steps.Ingested:
        request = steps.IngestRequest(folder=folder)
        return await run_errand(self._temporal, steps.INGEST, request, on_progress)

    async def reembed(self, on_progress: Callable[[str], None]) -> int:
        return (await run_errand(self._temporal, steps.REEMBED, Nothing(), on_progress)).embedded

    async def sync(self, collection: Collection) -> list[Failure]:
        """Update Qdrant after a change. If Qdrant is down, it catches up when it is back."""
        request = steps.SyncRequest(collections=[collection])
        try:
            return (await run_errand(self._temporal, steps.SYNC, request)).failures
        except CerebrumError as error:
            return [failure_of(collection, error)]

    async def search(
        self, texts: Sequence[str], tenant: str, limit: int, *, relevant: bool = False
    ) -> AsyncIterator[Answer]:
        """Yield one result for each text, in order."""
        size = max(1, min(_QUERIES_PER_REQUEST, _HITS_PER_REQUEST // limit))
        for start in range(0, len(texts), size):
            request = steps.SearchRequest(
                queries=[Value(data=steps.as_query(text)) for text in texts[start : start + size]],
                tenant=tenant,
                collections=list(QDRANT_NAMES),
                limit=limit,
                relevant=relevant,
            )
            result = await run_errand(self._temporal, steps.SEARCH, request)
            passages = await self.knowledge.passages([i for hits in result.hits for i, _ in hits])
            for hits in result.hits:
                kept = [(passages[entry], score) for entry, score in hits if entry in passages]
                yield Answer([Hit(p.source, p.text, score) for p, score in kept], result.failures)
