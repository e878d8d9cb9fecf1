"""The vectors of anchors and examples. Each is embedded once for each embedder."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence

import numpy as np

from cerebrum.brain.examples import digest
from cerebrum.knowledge.embedding import Matrix, embed, to_bytes
from cerebrum.knowledge.setup import Setup

Vectors = Mapping[str, bytes]

_BATCH = 512


class PhraseVectors:
    def __init__(
        self,
        fetch: Callable[[Sequence[str]], Awaitable[Vectors]],
        keep: Callable[[Vectors], Awaitable[object]],
    ) -> None:
        self._fetch, self._keep = fetch, keep
        self._held: dict[str, bytes] = {}

    async def of(
        self, setup: Setup, texts: Sequence[str], show: Callable[[str], None] = lambda _: None
    ) -> dict[str, Matrix]:
        keys = {text: digest(setup.stamp, text) for text in texts}
        held = self._held = {key: self._held[key] for key in keys.values() if key in self._held}
        held |= await self._fetch([key for key in keys.values() if key not in held])
        missing = sorted((text for text in keys if keys[text] not in held), key=len)
        for start in range(0, len(missing), _BATCH):
            show(f"Embedded {start:,} of {len(missing):,} examples.")
            batch = missing[start : start + _BATCH]
            vectors = to_bytes(await embed(setup, batch))
            held |= (new := {keys[text]: v for text, v in zip(batch, vectors, strict=True)})
            await self._keep(new)
        return {text: np.frombuffer(held[key], "<f4") for text, key in keys.items()}
