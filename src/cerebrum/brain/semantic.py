"""Routing step 2's matcher, rebuilt when the registry, embedder or live checkpoint changes."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from redis import RedisError

from cerebrum.brain.examples import fingerprints
from cerebrum.brain.fitting import Model, fit_registry, texts_needed
from cerebrum.brain.matching import Match, Matcher, unlearned
from cerebrum.brain.phrase_vectors import PhraseVectors, Vectors
from cerebrum.knowledge.embedding import Matrix, embed, to_bytes
from cerebrum.knowledge.setup import Setup
from cerebrum.payloads.routing_registry import Registry
from cerebrum.store.checkpoints import Checkpoint
from cerebrum.store.routing import RoutingRecords, unless_down
from cerebrum.store.routing_inbox import Inbox

_EMBED_S = 60


class Semantic:
    def __init__(self, records: RoutingRecords, writes: Inbox) -> None:
        self._records, self._writes = records, writes
        self._cache = PhraseVectors(self._fetch, self._save)
        self._building = asyncio.Lock()
        self._matcher: tuple[Registry, object, Matcher] | None = None
        self._base: tuple[object, Model] | None = None

    async def embed(self, setup: Setup, texts: Sequence[str]) -> Matrix:
        # Call this before `match`, which embeds the anchors with no time limit, to detect a hung
        # service. The local model gets no limit, as it may have to be downloaded.
        within_s = None if setup.embedder.api == "fastembed" else _EMBED_S
        return await embed(setup, texts, within_s=within_s)

    async def match(
        self,
        setup: Setup,
        registry: Registry,
        checkpoint: Checkpoint | None,
        texts: Sequence[str],
        vectors: Matrix,
    ) -> list[tuple[Match, bytes]]:
        """Return each text's match, and its serialised vector."""
        async with self._building:
            matcher = await self._current_matcher(setup, registry, checkpoint)
        return list(zip(matcher.match(texts, vectors), to_bytes(vectors), strict=True))

    async def _current_matcher(
        self, setup: Setup, registry: Registry, checkpoint: Checkpoint | None
    ) -> Matcher:
        key = (setup.stamp, checkpoint and checkpoint.number)
        if not (self._matcher and self._matcher[0] is registry and self._matcher[1] == key):
            untrained = unlearned(registry, checkpoint)
            base = await self._base_model(setup, registry) if untrained else None
            matcher = await asyncio.to_thread(Matcher, registry, base, checkpoint)
            self._matcher = (registry, key, matcher)
        return self._matcher[2]

    async def _base_model(self, setup: Setup, registry: Registry) -> Model:
        key = (setup.stamp, fingerprints(registry))
        if not (self._base and self._base[0] == key):
            vectors = await self._cache.embed(setup, texts_needed(registry))
            self._base = (key, await asyncio.to_thread(fit_registry, registry, vectors))
        return self._base[1]

    async def _fetch(self, keys: Sequence[str]) -> Vectors:
        return await unless_down(self._records.vectors(keys), {}, within_s=10)

    async def _save(self, vectors: Vectors) -> None:
        with suppress(RedisError):  # They are only a cache, for use after a restart.
            await self._writes.put("vectors", vectors)
