"""The Temporal data converter: payloads as JSON, with the large ones kept in Postgres."""

import asyncio
import copy
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Self

from temporalio.api.common.v1 import Payload as Wire
from temporalio.converter import (
    CompositePayloadConverter,
    DataConverter,
    DefaultPayloadConverter,
    JSONPlainPayloadConverter,
    PayloadCodec,
    SerializationContext,
)

from cerebrum import limits
from cerebrum.errors import CerebrumError
from cerebrum.payloads.base import Payload
from cerebrum.payloads.plan import Plan
from cerebrum.store.blobs import BlobStore
from cerebrum.store.holds import held_by

# With MAX_PARALLEL activities starting at once, this keeps a workflow task under Temporal's 4 MiB.
_INLINE_BYTES = 16 * limits.KIB
# Messages this large are decoded one at a time: parsing many at once would block the event loop.
_SPACED_BYTES = 256 * limits.KIB
_SPACING_S_PER_BYTE = 0.02 / limits.MIB
_MARK = "cerebrum"
_LARGE = b"large"
_STORED = b"stored"


class _JsonConverter(JSONPlainPayloadConverter):
    def to_payload(self, value: Any) -> Wire | None:
        if not isinstance(value, Payload):
            return super().to_payload(value)
        wire = Wire(metadata={"encoding": b"json/plain"}, data=value.model_dump_json().encode())
        # A plan goes with every sub-job, and is the same each time.
        if len(wire.data) > _INLINE_BYTES or isinstance(value, Plan):
            wire.metadata[_MARK] = _LARGE
        return wire

    def from_payload(self, payload: Wire, type_hint: type | None = None) -> Any:
        if isinstance(type_hint, type) and issubclass(type_hint, Payload):
            return type_hint.model_validate_json(payload.data)
        return super().from_payload(payload, type_hint)


class _PayloadConverter(CompositePayloadConverter):
    _ENCODINGS = tuple(
        _JsonConverter() if isinstance(each, JSONPlainPayloadConverter) else each
        for each in DefaultPayloadConverter.default_encoding_payload_converters
    )

    def __init__(self) -> None:
        super().__init__(*self._ENCODINGS)


class _BlobCodec(PayloadCodec):
    """Keeps large internal messages in Postgres. What users send and read stays plain JSON."""

    def __init__(self, blobs: BlobStore) -> None:
        self._blobs = blobs
        self._spacing = asyncio.Lock()
        self._workflow_id: str | None = None

    def for_workflow(self, workflow_id: str | None) -> Self:
        codec = copy.copy(self)
        codec._workflow_id = workflow_id
        return codec

    async def encode(self, payloads: Sequence[Wire]) -> list[Wire]:
        return [await self._store(wire) for wire in payloads]

    async def decode(self, payloads: Sequence[Wire]) -> list[Wire]:
        return [await self._fetch(wire) for wire in payloads]

    async def _store(self, wire: Wire) -> Wire:
        if wire.metadata.get(_MARK) != _LARGE:
            return wire
        with held_by(self._workflow_id):
            ref = await self._blobs.put(wire.data)
        return Wire(metadata={"encoding": b"json/plain", _MARK: _STORED}, data=f'"{ref}"'.encode())

    async def _fetch(self, wire: Wire) -> Wire:
        if (ref := stored_ref(wire)) is None:
            return wire
        try:
            data = await self._blobs.get(ref)
        except CerebrumError:
            return wire  # Its reader will report it as malformed.
        if len(data) > _SPACED_BYTES:
            async with self._spacing:
                await asyncio.sleep(len(data) * _SPACING_S_PER_BYTE)
        return Wire(metadata={"encoding": b"json/plain"}, data=data)


def stored_ref(wire: Wire) -> str | None:
    """Return the blob that holds the payload's data, if it is kept in Postgres."""
    is_stored = wire.metadata.get(_MARK) == _STORED
    return wire.data.decode(errors="replace").strip('"') if is_stored else None


class _WorkflowConverter(DataConverter):
    def with_context(self, context: SerializationContext) -> "_WorkflowConverter":
        return _converter_for(self.payload_codec, getattr(context, "workflow_id", None))


# The SDK asks for one about ten times in each activity, and its own method builds them anew.
@lru_cache(maxsize=256)
def _converter_for(codec: _BlobCodec | None, workflow_id: str | None) -> _WorkflowConverter:
    return _WorkflowConverter(_PayloadConverter, codec and codec.for_workflow(workflow_id))


def data_converter(blobs: BlobStore) -> DataConverter:
    return _WorkflowConverter(_PayloadConverter, _BlobCodec(blobs))
