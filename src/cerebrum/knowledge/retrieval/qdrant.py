"""An async wrapper of the Qdrant client, embedded or remote, that classifies its errors."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.knowledge.config import QdrantLocation
from cerebrum.knowledge.embedding import Matrix
from cerebrum.payloads.knowledge import QDRANT_NAMES, Collection

if TYPE_CHECKING:
    from qdrant_client import QdrantClient

T = TypeVar("T")

_TIMEOUT_S = 5
_PAGE = 5_000
_ABSENT = re.compile(r"collection\b[^.]*\b(not found|(doesn.{1,2}t|does not) exist)", re.IGNORECASE)


@dataclass(frozen=True)
class VectorPoint:
    id: str
    vector: list[float]
    tenant: str | None


class VectorStore:
    """One Qdrant client, opened on first use because qdrant-client takes seconds to import."""

    def __init__(self, location: QdrantLocation) -> None:
        self.location = location
        self._client: QdrantClient | None = None
        self._opening = asyncio.Lock()
        # The embedded Qdrant is not safe to call from two threads.
        self._threads = ThreadPoolExecutor(16 if location.url else 1)

    async def close(self) -> None:
        async with self._opening:
            if client := self._client:
                await asyncio.wrap_future(self._threads.submit(client.close))
            self._threads.shutdown(wait=False)

    async def width(self, collection: Collection) -> int:
        """Return the vector size, or 0 for named vectors, which Cerebrum never creates."""
        info = await self._call(collection, lambda client, name: client.get_collection(name))
        return int(getattr(info.config.params.vectors, "size", 0))

    async def create(self, collection: Collection, width: int) -> None:
        def create(client: QdrantClient, name: str) -> None:
            from qdrant_client import models

            # The vectors have length 1, so their dot product is their cosine, and is cheaper.
            shape = models.VectorParams(size=width, distance=models.Distance.DOT)
            client.create_collection(name, vectors_config=shape)

        try:
            await self._call(collection, create)
        except CerebrumError as error:
            if "already exists" not in error.message:  # another worker created it
                raise

    async def index_tenants(self, collection: Collection) -> None:
        await self._call(collection, self._index_tenants)

    async def drop(self, collection: Collection) -> None:
        await self._call(collection, lambda client, name: client.delete_collection(name))

    async def count(self, collection: Collection) -> int:
        return (await self._call(collection, lambda client, name: client.count(name))).count

    async def point_ids(self, collection: Collection) -> set[str]:
        def scroll(client: QdrantClient, name: str) -> set[str]:
            ids: set[str] = set()
            offset = None
            while True:
                page, offset = client.scroll(name, limit=_PAGE, offset=offset, with_payload=False)
                ids.update(point.id for point in page if isinstance(point.id, str))
                if offset is None:
                    return ids

        return await self._call(collection, scroll)

    async def upsert(self, collection: Collection, points: Sequence[VectorPoint]) -> None:
        def upsert(client: QdrantClient, name: str) -> None:
            from qdrant_client.models import PointStruct

            structs = [
                PointStruct(id=p.id, vector=p.vector, payload={"tenant": p.tenant}) for p in points
            ]
            client.upsert(name, structs)

        await self._call(collection, upsert)

    async def delete(self, collection: Collection, ids: Sequence[str]) -> None:
        await self._call(collection, lambda client, name: client.delete(name, list(ids)))

    async def nearest(
        self,
        collection: Collection,
        queries: Matrix,
        tenant: str | None,
        limit: int,
        *,
        filtered: bool,
    ) -> list[dict[str, float]]:
        """Return the nearest points and their similarities, for each query.

        If `filtered`, only the tenant's points are searched, or with no tenant the shared ones.
        """

        def query(client: QdrantClient, name: str) -> list[dict[str, float]]:
            from qdrant_client import models

            own = models.FieldCondition(key="tenant", match=models.MatchValue(value=tenant or ""))
            shared = models.IsEmptyCondition(is_empty=models.PayloadField(key="tenant"))
            by_tenant = (
                models.Filter(must=[shared if tenant is None else own]) if filtered else None
            )
            requests = [
                models.QueryRequest(query=vector, filter=by_tenant, limit=limit, with_payload=False)
                for vector in queries.tolist()
            ]
            answers = client.query_batch_points(name, requests)
            return [{str(hit.id): hit.score for hit in answer.points} for answer in answers]

        return await self._call(collection, query)

    def _index_tenants(self, client: QdrantClient, name: str) -> None:
        """Index `tenant` if it has no index: a server in strict mode refuses to filter without."""
        from qdrant_client import models

        if self.location.url and "tenant" not in client.get_collection(name).payload_schema:
            client.create_payload_index(name, "tenant", models.PayloadSchemaType.KEYWORD)

    async def _call(self, collection: Collection, work: Callable[[QdrantClient, str], T]) -> T:
        return await self._call_by_name(QDRANT_NAMES[collection], work)

    async def _call_by_name(self, name: str, work: Callable[[QdrantClient, str], T]) -> T:
        async with self._opening:
            if self._client is None:
                await asyncio.wrap_future(self._threads.submit(self._open))
        try:
            return await asyncio.wrap_future(self._threads.submit(lambda: work(self._open(), name)))
        except Exception as error:
            raise self._classify_error(name, error) from None

    def _open(self) -> QdrantClient:
        from qdrant_client import QdrantClient

        location = self.location
        try:
            if self._client is None and location.url:
                self._client = QdrantClient(
                    url=location.url,
                    api_key=location.key,
                    timeout=_TIMEOUT_S,
                    check_compatibility=False,  # it only warns, from a thread of its own
                    trust_env=not location.is_local,
                )
            elif self._client is None:
                location.folder.mkdir(mode=0o700, exist_ok=True)
                self._client = QdrantClient(path=str(location.folder))
        except Exception as error:
            raise CerebrumError(
                ErrorCode.CLIENT_UNAVAILABLE, f"Cannot open {location}: {error}"
            ) from None
        return self._client

    def _classify_error(self, name: str, error: Exception) -> CerebrumError:
        import httpx

        location, status = self.location, getattr(error, "status_code", None)
        detail = f"{error}"
        if content := getattr(error, "content", None):
            detail = f"HTTP {status}: {content.decode(errors='replace')}"
        if isinstance(getattr(error, "source", None), httpx.TransportError):
            return CerebrumError(
                ErrorCode.CLIENT_UNAVAILABLE, f"Cannot reach {location}: {detail}."
            )
        if status == 404 or _ABSENT.search(detail):
            advice = "`cerebrum knowledge reembed` restores it from Postgres."
            return CerebrumError(
                ErrorCode.MISSING, f"The collection {name} is not in {location}. {advice}"
            )
        return CerebrumError(
            ErrorCode.ERROR, f"A request for {name} failed in {location}: {detail}"
        )
