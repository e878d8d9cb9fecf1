"""The inference role's copies of the live models, in a bounded amount of memory."""

from cachetools import LRUCache

from cerebrum.brain.store.checkpoints import Checkpoint, CheckpointStore, LiveModels
from cerebrum.brain.store.records import with_fallback
from cerebrum.limits import MIB

_MAX_BYTES = 64 * MIB
_OVERHEAD_BYTES = 64_000
_EXAMPLE_BYTES = 2_000  # An example in Python's objects, with its parsed words.


class LiveModelCache:
    def __init__(self, store: CheckpointStore, max_bytes: int = _MAX_BYTES) -> None:
        self._store = store
        self._shared: Checkpoint | None = None
        self._own: LRUCache[str | None, Checkpoint] = LRUCache(
            max_bytes, getsizeof=lambda model: min(_size(model), max_bytes)
        )

    async def read(self, tenant: str | None, embedder: str) -> tuple[LiveModels, list[str]]:
        """Return the models for a tenant, and a warning if another embedder trained them."""
        cached = LiveModels(self._shared, self._own.get(tenant))
        live = await with_fallback(self._store.live(tenant, cached), cached)
        self._shared = live.shared
        if live.own is None:
            self._own.pop(tenant, None)
        elif live.own is not cached.own:
            self._own[tenant] = live.own
        warnings = [
            f"Checkpoint {model.number} is not in use: it was trained with {model.embedder}, and "
            f"{embedder} is configured. `cerebrum learn` trains it again."
            for model in live
            if model and model.embedder != embedder
        ]
        usable = (model if model and model.embedder == embedder else None for model in live)
        return LiveModels(*usable), warnings[:1]


def _size(model: Checkpoint) -> int:
    examples = sum(len(example.text) + _EXAMPLE_BYTES for example in model.examples)
    return _OVERHEAD_BYTES + 2 * len(model.matrix) + examples
