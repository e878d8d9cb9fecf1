"""Routing step 2's matcher, rebuilt when the registry, embedder or live checkpoint changes."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from redis import RedisError

from cerebrum.brain.examples import fingerprints
from cerebrum.brain.router.embedding_cache import EmbeddingCache, VectorsByKey
from cerebrum.brain.router.matcher import SemanticMatch, SemanticMatcher, untrained_capabilities
from cerebrum.brain.store.checkpoints import Checkpoint
from cerebrum.brain.store.records import RoutingRecords, with_fallback
from cerebrum.brain.store.write_queue import WriteQueue
from cerebrum.brain.training.model import RouterModel, fit_registry, texts_to_embed
from cerebrum.knowledge.config import KnowledgeSetup
from cerebrum.knowledge.embedding import Matrix, embed, to_bytes
from cerebrum.spec.capabilities import CapabilityRegistry

_EMBED_S = 60


class SemanticRouter:
    def __init__(self, records: RoutingRecords, writes: WriteQueue) -> None:
        self._records, self._writes = records, writes
        self._cache = EmbeddingCache(self._fetch, self._save)
        self._building = asyncio.Lock()
        self._matcher: tuple[CapabilityRegistry, object, SemanticMatcher] | None = None
        self._base: tuple[object, RouterModel] | None = None

    async def embed(self, setup: KnowledgeSetup, texts: Sequence[str]) -> Matrix:
        # Call this before `match`, which embeds the anchors with no time limit, to detect a hung
        # service. The local model gets no limit, as it may have to be downloaded.
        within_s = None if setup.embedder.api == "fastembed" else _EMBED_S
        return await embed(setup, texts, within_s=within_s)

    async def match(
        self,
        setup: KnowledgeSetup,
        registry: CapabilityRegistry,
        checkpoint: Checkpoint | None,
        texts: Sequence[str],
        vectors: Matrix,
    ) -> list[tuple[SemanticMatch, bytes]]:
        """Return each text's match, and its serialised vector."""
        async with self._building:
            matcher = await self._current_matcher(setup, registry, checkpoint)
        return list(zip(matcher.match(texts, vectors), to_bytes(vectors), strict=True))

    async def _current_matcher(
        self, setup: KnowledgeSetup, registry: CapabilityRegistry, checkpoint: Checkpoint | None
    ) -> SemanticMatcher:
        key = (setup.stamp, checkpoint and checkpoint.number)
        if not (self._matcher and self._matcher[0] is registry and self._matcher[1] == key):
            untrained = untrained_capabilities(registry, checkpoint)
            base = await self._base_model(setup, registry) if untrained else None
            matcher = await asyncio.to_thread(SemanticMatcher, registry, base, checkpoint)
            self._matcher = (registry, key, matcher)
        return self._matcher[2]

    async def _base_model(self, setup: KnowledgeSetup, registry: CapabilityRegistry) -> RouterModel:
        key = (setup.stamp, fingerprints(registry))
        if not (self._base and self._base[0] == key):
            vectors = await self._cache.embed(setup, texts_to_embed(registry))
            self._base = (key, await asyncio.to_thread(fit_registry, registry, vectors))
        return self._base[1]

    async def _fetch(self, keys: Sequence[str]) -> VectorsByKey:
        return await with_fallback(self._records.vectors(keys), {}, within_s=10)

    async def _save(self, vectors: VectorsByKey) -> None:
        with suppress(RedisError):  # They are only a cache, for use after a restart.
            await self._writes.put("vectors", vectors)
