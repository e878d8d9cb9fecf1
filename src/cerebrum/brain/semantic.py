"""Step 2 of the ladder, kept in step with the registry, the embedder and the live checkpoint."""

from __future__ import annotations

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
    def __init__(self, records: RoutingRecords, inbox: Inbox) -> None:
        self._records, self._inbox = records, inbox
        self._vectors = PhraseVectors(self._fetch, self._keep)
        self._building = asyncio.Lock()
        self._matcher: tuple[Registry, object, Matcher] | None = None
        self._own: tuple[object, Model] | None = None

    async def embed(self, setup: Setup, texts: Sequence[str]) -> Matrix:
        # Before `match`, so that a service that hangs is found here, and not by the patient
        # embedding of the anchors. The local model may have to be downloaded.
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
        """Each text's match, and its vector as it is stored."""
        async with self._building:
            matcher = await self._current(setup, registry, checkpoint)
        return list(zip(matcher.match(texts, vectors), to_bytes(vectors), strict=True))

    async def _current(
        self, setup: Setup, registry: Registry, checkpoint: Checkpoint | None
    ) -> Matcher:
        key = (setup.stamp, checkpoint and checkpoint.number)
        if not (self._matcher and self._matcher[0] is registry and self._matcher[1] == key):
            own = await self._fitted(setup, registry) if unlearned(registry, checkpoint) else None
            matcher = await asyncio.to_thread(Matcher, registry, own, checkpoint)
            self._matcher = (registry, key, matcher)
        return self._matcher[2]

    async def _fitted(self, setup: Setup, registry: Registry) -> Model:
        key = (setup.stamp, fingerprints(registry))
        if not (self._own and self._own[0] == key):
            vectors = await self._vectors.of(setup, texts_needed(registry))
            self._own = (key, await asyncio.to_thread(fit_registry, registry, vectors))
        return self._own[1]

    async def _fetch(self, keys: Sequence[str]) -> Vectors:
        return await unless_down(self._records.vectors(keys), {}, within_s=10)

    async def _keep(self, vectors: Vectors) -> None:
        with suppress(RedisError):  # It only saves embedding them again after a restart.
            await self._inbox.put("vectors", vectors)
