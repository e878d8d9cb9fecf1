"""Routing step 2's matchers, rebuilt when the registry, embedder or live checkpoint changes."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from weakref import WeakKeyDictionary

from cachetools import LRUCache
from redis import RedisError

from cerebrum.brain.examples import fingerprints
from cerebrum.brain.reading.ids import mask_ids
from cerebrum.brain.reading.profile import takes_ids
from cerebrum.brain.router.embedding_cache import EmbeddingCache, VectorsByKey
from cerebrum.brain.router.matcher import SemanticMatcher, untrained_capabilities
from cerebrum.brain.router.screening import Choice
from cerebrum.brain.store.checkpoints import Checkpoint, LiveModels
from cerebrum.brain.store.records import RoutingRecords, with_fallback
from cerebrum.brain.store.write_queue import WriteQueue
from cerebrum.brain.training.model import RouterModel, fit_registry, texts_to_embed
from cerebrum.knowledge.config import KnowledgeSetup
from cerebrum.knowledge.embedding import Matrix, embed, to_bytes
from cerebrum.spec.capabilities import CapabilityRegistry

_EMBED_S = 60
_CACHED_WORDS = 5_000


class SemanticRouter:
    def __init__(self, records: RoutingRecords, writes: WriteQueue) -> None:
        self._records, self._writes = records, writes
        self._cache = EmbeddingCache(self._fetch, self._save)
        self._building = asyncio.Lock()
        self._matcher: tuple[CapabilityRegistry, object, SemanticMatcher] | None = None
        self._base: tuple[object, RouterModel] | None = None
        self._masking: tuple[CapabilityRegistry, bool] | None = None
        # An entry lasts as long as the service caches the tenant's model.
        self._by_tenant: WeakKeyDictionary[Checkpoint, SemanticMatcher] = WeakKeyDictionary()
        # Only in memory, as the words of a request must be erasable.
        self._words: LRUCache[tuple[str, str], Matrix] = LRUCache(_CACHED_WORDS)

    async def embed(
        self, setup: KnowledgeSetup, registry: CapabilityRegistry, texts: Sequence[str]
    ) -> Matrix:
        """Embed requests. Call it before `match`, which has no time limit to detect a hang."""
        if not (self._masking and self._masking[0] is registry):
            self._masking = (registry, takes_ids(registry))
        return await _embed(setup, list(map(mask_ids, texts)) if self._masking[1] else texts)

    async def match(
        self,
        setup: KnowledgeSetup,
        registry: CapabilityRegistry,
        live: LiveModels,
        texts: Sequence[str],
        vectors: Matrix,
    ) -> list[tuple[Choice, list[str], bytes]]:
        """Return each text's choice, its candidates and its serialised vector."""
        async with self._building:
            matcher = await self._shared_matcher(setup, registry, live.shared)
            if live.own:
                matcher = await self._tenant_matcher(setup, registry, live.own, matcher)
        matches = await asyncio.to_thread(matcher.match, texts, vectors)
        words = await self._embed_words(setup, {word for m in matches for word in m.words()})
        pairs = zip(matches, to_bytes(vectors), strict=True)
        return [(match.choose(words), match.candidates, vector) for match, vector in pairs]

    async def _embed_words(self, setup: KnowledgeSetup, words: set[str]) -> dict[str, Matrix]:
        stamp = setup.stamp
        vectors = {word: self._words[stamp, word] for word in words if (stamp, word) in self._words}
        if missing := sorted(words - vectors.keys()):
            for word, vector in zip(missing, await _embed(setup, missing), strict=True):
                vectors[word] = self._words[stamp, word] = vector.copy()
        return vectors

    async def _shared_matcher(
        self, setup: KnowledgeSetup, registry: CapabilityRegistry, checkpoint: Checkpoint | None
    ) -> SemanticMatcher:
        key = (setup.stamp, checkpoint and (checkpoint.number, checkpoint.revision))
        if not (self._matcher and self._matcher[0] is registry and self._matcher[1] == key):
            base = await self._base_model(setup, registry, checkpoint)
            matcher = await asyncio.to_thread(SemanticMatcher, registry, base, checkpoint)
            self._matcher = (registry, key, matcher)
            self._by_tenant.clear()
        return self._matcher[2]

    async def _tenant_matcher(
        self,
        setup: KnowledgeSetup,
        registry: CapabilityRegistry,
        own: Checkpoint,
        shared: SemanticMatcher,
    ) -> SemanticMatcher:
        if own not in self._by_tenant:
            base = await self._base_model(setup, registry, own)
            matcher = await asyncio.to_thread(SemanticMatcher, registry, base, own, shared)
            self._by_tenant[own] = matcher
        return self._by_tenant[own]

    async def _base_model(
        self, setup: KnowledgeSetup, registry: CapabilityRegistry, checkpoint: Checkpoint | None
    ) -> RouterModel | None:
        """Return the model of the registry alone, unless the checkpoint has all of it."""
        if not untrained_capabilities(registry, checkpoint):
            return None
        key = (setup.stamp, fingerprints(registry), takes_ids(registry))
        if not (self._base and self._base[0] == key):
            vectors = await self._cache.embed(setup, texts_to_embed(registry), takes_ids(registry))
            self._base = (key, await asyncio.to_thread(fit_registry, registry, vectors))
        return self._base[1]

    async def _fetch(self, keys: Sequence[str]) -> VectorsByKey:
        return await with_fallback(self._records.vectors(keys), {}, within_s=10)

    async def _save(self, vectors: VectorsByKey) -> None:
        with suppress(RedisError):  # They are only a cache, for use after a restart.
            await self._writes.put("vectors", vectors)


async def _embed(setup: KnowledgeSetup, texts: Sequence[str]) -> Matrix:
    # The local model gets no time limit, as it may have to be downloaded.
    return await embed(
        setup, texts, within_s=None if setup.embedder.api == "fastembed" else _EMBED_S
    )
