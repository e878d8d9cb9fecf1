"""Store the registry that a job starts with. With packs it is megabytes, so jobs share one copy."""

import asyncio

from cerebrum.payloads.value import Value
from cerebrum.spec.capabilities import CapabilityRegistry
from cerebrum.store.blobs import BlobStore, serialize


class PinnedRegistry:
    def __init__(self) -> None:
        self._last: tuple[CapabilityRegistry, Value, bytes] | None = None

    async def store(self, registry: CapabilityRegistry, blobs: BlobStore) -> Value:
        """Return a reference to the enabled capabilities by id, held for the current job."""
        if self._last is None or self._last[0] is not registry:
            self._last = registry, *await asyncio.to_thread(_serialize, registry)
        return await blobs.put_shared(*self._last[1:])


def _serialize(registry: CapabilityRegistry) -> tuple[Value, bytes]:
    entries = registry.enabled.items()
    return serialize({name: c.model_dump(exclude_defaults=True) for name, c in entries}, 0, False)
