"""A prompt, input or output: carried inline when small, and by reference when not."""

from __future__ import annotations

import json
from collections.abc import Iterable
from itertools import islice
from typing import Any

from cerebrum import limits
from cerebrum.payloads.base import Payload
from cerebrum.policy.opinions import Opinion, of_data

INLINE_BYTES = 32 * limits.KIB
PREVIEW_CHARS = 200


def encode(data: Any) -> bytes:
    return json.dumps(data, ensure_ascii=False, separators=(",", ":")).encode()


class Author(Payload, frozen=True):
    model: str
    held_free: bool = False
    """Its level was held to the free band, and so is whoever judges its work."""


class Value(Payload):
    data: Any = None
    """The value itself, or the start of its text if there is a `ref`."""
    ref: str | None = None
    index: int | None = None
    """Set when this is one item of the list at `ref`."""
    size: int = 0
    parsed: bool = True
    """False for text that nobody has read as JSON."""
    verdict: str | None = None
    confidence: float | None = None
    authors: list[Author] = []

    @classmethod
    def of(cls, data: Any, *, parsed: bool = False, size: int | None = None) -> Value:
        """Text is not searched for a verdict: only the activity that reads a reply does that."""
        parsed = parsed or not isinstance(data, str)
        verdict, confidence, _ = of_data(data)
        size = len(encode(data)) if size is None else size
        return cls(data=data, size=size, parsed=parsed, verdict=verdict, confidence=confidence)

    def with_opinion(self, opinion: Opinion) -> Value:
        fields = {"verdict": opinion.verdict, "confidence": opinion.confidence}
        return self.model_copy(update=fields)

    def stored_as(self, ref: str) -> Value:
        start = self.data
        if not isinstance(start, str):
            pieces = json.JSONEncoder(ensure_ascii=False).iterencode(start)
            start = "".join(islice(pieces, PREVIEW_CHARS))
        return self.model_copy(update={"ref": ref, "data": start[:PREVIEW_CHARS]})

    def by(self, authors: Iterable[Author]) -> Value:
        return self.model_copy(update={"authors": list(dict.fromkeys(authors))})

    def item(self, index: int) -> Value:
        if self.ref:
            return Value(ref=self.ref, index=index)
        return Value.of(self.data[index])

    def shown(self) -> Any:
        """The form that results and events carry."""
        if self.ref:
            return {"ref": self.ref, "bytes": self.size, "preview": self.data}
        return self.data
