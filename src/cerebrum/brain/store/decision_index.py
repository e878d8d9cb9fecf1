"""A vector index of recent decisions, in a Qdrant that only the learner opens."""

from __future__ import annotations

import base64
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

from cerebrum.brain.examples import digest, normalize_request
from cerebrum.knowledge.config import KnowledgeSetup, QdrantLocation
from cerebrum.knowledge.embedding import embed, from_bytes
from cerebrum.knowledge.retrieval.qdrant import VectorStore
from cerebrum.payloads.activities.routing import DecisionRecord, PastDecision

if TYPE_CHECKING:
    from qdrant_client import QdrantClient

T = TypeVar("T")

_PREFIX = "cerebrum_routing_history_"
_MAX_POINTS = 10_000
_MAX_RESULTS = 10
_FIELDS = {"decision_id", "tenant", "text", "capability"}


def index_location(setup: KnowledgeSetup) -> QdrantLocation:
    return replace(setup.qdrant, folder=setup.qdrant.folder.with_name("qdrant-routing"))


class DecisionIndex(VectorStore):
    """One collection for each embedder. Point ids wrap round, so new points replace the oldest."""

    async def add(self, embedder: str, records: Mapping[int, DecisionRecord]) -> None:
        def add(client: QdrantClient, name: str) -> None:
            from qdrant_client import models

            vectors = [from_bytes(base64.b64decode(r.vector or "")) for r in records.values()]
            if not client.collection_exists(name):
                shape = models.VectorParams(size=len(vectors[0]), distance=models.Distance.DOT)
                client.create_collection(name, vectors_config=shape)
            points = models.Batch(
                ids=[seq % _MAX_POINTS for seq in records],
                vectors=vectors,
                payloads=[record.model_dump(include=_FIELDS) for record in records.values()],
            )
            client.upsert(name, points)
            self._index_tenants(client, name)

        await self._run(embedder, add)

    async def remove(self, decision_ids: list[str]) -> None:
        """Delete these decisions from the collections of all embedders."""

        def remove(client: QdrantClient, _: str) -> None:
            from qdrant_client import models

            ids = models.FieldCondition(key="decision_id", match=models.MatchAny(any=decision_ids))
            for collection in client.get_collections().collections:
                if collection.name.startswith(_PREFIX):
                    client.delete(collection.name, models.Filter(must=[ids]))

        await self._run("", remove)

    async def similar(self, setup: KnowledgeSetup, text: str, tenant: str) -> list[PastDecision]:
        (vector,) = (await embed(setup, [normalize_request(text)])).tolist()

        def similar(client: QdrantClient, name: str) -> list[PastDecision]:
            from qdrant_client import models

            if not client.collection_exists(name):
                return []
            self._index_tenants(client, name)
            of_tenant = models.FieldCondition(key="tenant", match=models.MatchValue(value=tenant))
            only = models.Filter(must=[of_tenant])
            hits = client.query_points(name, vector, query_filter=only, limit=_MAX_RESULTS).points
            return [
                PastDecision(**hit.payload or {}, similarity=round(hit.score, 4)) for hit in hits
            ]

        return await self._run(setup.stamp, similar)

    async def _run(self, embedder: str, work: Callable[[QdrantClient, str], T]) -> T:
        return await self._call_by_name(f"{_PREFIX}{digest(embedder)[:8]}", work)
