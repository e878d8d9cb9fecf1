"""A prompt, input or output, passed inline when small and by reference when large."""

import json
from collections.abc import Iterable
from itertools import islice
from typing import Any, NamedTuple, Self

from cerebrum import limits
from cerebrum.payloads.base import Payload
from cerebrum.util.values import as_text

PASS = "PASS"
FAIL = "FAIL"
INLINE_BYTES = 32 * limits.KIB
PREVIEW_CHARS = 200


def encode(data: Any) -> bytes:
    return json.dumps(data, ensure_ascii=False, separators=(",", ":")).encode()


def as_verdict(field: Any) -> str | None:
    if field is None:
        return None
    if isinstance(field, bool):
        return PASS if field else FAIL
    text = as_text(field)[: limits.MAX_NAME_CHARS]
    normalized = text.strip().upper()
    return normalized if normalized in (PASS, FAIL) else text


class Opinion(NamedTuple):
    verdict: str | None = None
    confidence: float | None = None
    problem: str | None = None
    """Why the verdict could not be read, in which case it is FAIL."""

    @classmethod
    def of(cls, data: Any) -> Self:
        """Return the `verdict` and `confidence` keys of a JSON object."""
        if not isinstance(data, dict):
            return cls()
        confidence = data.get("confidence")
        is_number = type(confidence) in (int, float) and abs(data["confidence"]) < 1e300
        return cls(as_verdict(data.get("verdict")), confidence if is_number else None)


class Author(Payload, frozen=True):
    model: str
    held_free: bool = False
    """Whether its level was limited to the free band. A judge of its work is limited too."""


class Value(Payload):
    data: Any = None
    """The value itself, or the start of its text if there is a `ref`."""
    ref: str | None = None
    index: int | None = None
    """Set when this is one item of the list at `ref`."""
    size: int = 0
    parsed: bool = True
    """False for text that has not been parsed as JSON."""
    verdict: str | None = None
    confidence: float | None = None
    authors: list[Author] = []

    @classmethod
    def of(cls, data: Any, *, parsed: bool = False, size: int | None = None) -> Self:
        """Wrap data. Text is not searched for a verdict: `policy.opinions` does that."""
        parsed = parsed or not isinstance(data, str)
        verdict, confidence, _ = Opinion.of(data)
        size = len(encode(data)) if size is None else size
        return cls(data=data, size=size, parsed=parsed, verdict=verdict, confidence=confidence)

    def with_opinion(self, opinion: Opinion) -> Self:
        fields = {"verdict": opinion.verdict, "confidence": opinion.confidence}
        return self.model_copy(update=fields)

    def stored_as(self, ref: str) -> Self:
        start = self.data
        if not isinstance(start, str):
            pieces = json.JSONEncoder(ensure_ascii=False).iterencode(start)
            start = "".join(islice(pieces, PREVIEW_CHARS))
        return self.model_copy(update={"ref": ref, "data": start[:PREVIEW_CHARS]})

    def with_authors(self, authors: Iterable[Author]) -> Self:
        return self.model_copy(update={"authors": list(dict.fromkeys(authors))})

    def item(self, index: int) -> Self:
        if self.ref:
            return type(self)(ref=self.ref, index=index)
        return self.of(self.data[index])

    def public(self) -> Any:
        """Return the form used in results and events."""
        if self.ref:
            return {"ref": self.ref, "bytes": self.size, "preview": self.data}
        return self.data
