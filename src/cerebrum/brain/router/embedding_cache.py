"""A cache of the vectors of anchors and examples, so that each is embedded once per embedder."""

from collections.abc import Awaitable, Callable, Mapping, Sequence

import numpy as np

from cerebrum.brain.examples import digest
from cerebrum.brain.reading.ids import mask_ids
from cerebrum.knowledge.config import KnowledgeSetup
from cerebrum.knowledge.embedding import Matrix, embed, to_bytes

VectorsByKey = Mapping[str, bytes]

_BATCH = 512


class EmbeddingCache:
    def __init__(
        self,
        fetch: Callable[[Sequence[str]], Awaitable[VectorsByKey]],
        save: Callable[[VectorsByKey], Awaitable[object]],
    ) -> None:
        self._fetch, self._save = fetch, save
        self._cached: dict[str, bytes] = {}

    async def embed(
        self,
        setup: KnowledgeSetup,
        texts: Sequence[str],
        masks_ids: bool,
        show: Callable[[str], None] = lambda _: None,
    ) -> dict[str, Matrix]:
        masked = {text: mask_ids(text) if masks_ids else text for text in texts}
        keys = {text: digest(setup.stamp, text) for text in masked.values()}
        cached = self._cached = {
            key: self._cached[key] for key in keys.values() if key in self._cached
        }
        cached |= await self._fetch([key for key in keys.values() if key not in cached])
        missing = sorted((text for text in keys if keys[text] not in cached), key=len)
        for start in range(0, len(missing), _BATCH):
            show(f"Embedded {start:,} of {len(missing):,} examples.")
            batch = missing[start : start + _BATCH]
            vectors = to_bytes(await embed(setup, batch))
            cached |= (new := {keys[text]: v for text, v in zip(batch, vectors, strict=True)})
            await self._save(new)
        return {text: np.frombuffer(cached[keys[form]], "<f4") for text, form in masked.items()}
