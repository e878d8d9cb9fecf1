"""What the adapters share: the request as it will be sent, and the reply as it arrives."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from cerebrum import limits
from cerebrum.models.calls import Fault, Request, Usage
from cerebrum.models.effort import effort_for
from cerebrum.models.entries import Model, Provider
from cerebrum.models.reply_schemas import NativeSchema, native_schema
from cerebrum.spec.scenario import Effort
from cerebrum.text import storable

Json = dict[str, Any]
Ending = Literal["answered"] | Fault

_SCHEMA_INSTRUCTION = "Reply with JSON only, and nothing around it. It must match this JSON Schema:"
_MOST_TOKENS = 10**9


@dataclass(frozen=True)
class Outgoing:
    """A request, fitted to one model."""

    model: str
    prompt: str
    system: str | None
    native: NativeSchema | None
    effort: Effort | None
    """None also when the catalog translates the effort itself."""
    max_output_tokens: int
    vendor_fields: Json


class Adapter(Protocol):
    """One wire protocol. Adapters do no I/O."""

    PATH: str

    def body(self, provider: Provider, outgoing: Outgoing) -> Json: ...

    def read(self, event: Json, incoming: Incoming) -> None: ...


class Rejected(Exception):
    """The provider sent an error, as a response or inside a stream."""

    def __init__(
        self, body: object, status: int = 200, headers: Mapping[str, str] | None = None
    ) -> None:
        self.body = body
        self.status = status
        self.headers = headers or {}


class Incoming:
    """A reply so far."""

    def __init__(self, on_text: Callable[[str], None]) -> None:
        self.started = False
        """The model has generated something, if only reasoning."""
        self.ending: Ending | None = None
        self.reason = ""
        """The provider's own word for the ending."""
        self.refusing = False
        self.counts: Json = {}
        """Running totals, for a protocol that reports usage in parts."""
        self.usage: Usage | None = None
        self._on_text = on_text
        self._pieces: list[str] = []
        self._half_pair = ""
        self._length = 0

    def add(self, piece: str) -> None:
        if not piece:
            return
        self.started = True
        self._length += len(piece)
        if self._length > limits.MAX_VALUE_BYTES:
            raise ValueError(f"the reply passed {limits.MAX_VALUE_BYTES // limits.MIB} MiB")
        piece, self._half_pair = self._half_pair + piece, ""
        if "\ud800" <= piece[-1] <= "\udbff":
            piece, self._half_pair = piece[:-1], piece[-1]
        self._emit(piece)

    def end(self, ending: Ending, reason: str) -> None:
        self.ending = "refused" if self.refusing else ending
        self.reason = "refusal" if self.refusing else reason
        self._emit(self._half_pair)
        self._half_pair = ""

    def text(self) -> str:
        return "".join(self._pieces)

    def _emit(self, piece: str) -> None:
        if piece:
            self._pieces.append(piece := storable(piece))
            self._on_text(piece)


def fit(provider: Provider, model: Model, request: Request) -> Outgoing:
    system, native = request.system, None
    if request.reply_schema is not None:
        support = provider.schemas or ("closed" if provider.api == "anthropic" else "open")
        if "json_schema" in model.features:
            native = native_schema(request.reply_schema, support)
        # The model never sees a grammar. Small models answer worse when shown the schema too, so
        # it is shown only if it has something to say to them.
        if native is None or (support == "grammar" and native.annotated):
            instruction = f"{_SCHEMA_INSTRUCTION}\n{as_json(request.reply_schema)}"
            system = f"{system}\n\n{instruction}" if system else instruction
    effort = effort_for(model, request.effort)
    translated = provider.effort_bodies.get(effort) if effort else None
    return Outgoing(
        model=model.wire_name,
        prompt=storable(request.prompt),
        system=storable(system) if system else None,
        native=native,
        effort=effort if translated is None else None,
        max_output_tokens=min(request.max_output_tokens, model.max_output_tokens),
        vendor_fields=provider.extra_body | (translated or {}),
    )


def as_json(value: object) -> str:
    return storable(json.dumps(value, ensure_ascii=False))


def at(value: Any, *path: str) -> Any:
    """What lies at a path of keys, or None: providers leave out, or null, almost anything."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def plausible_usage(
    prompt: Any, output: Any, *, cache_read: Any, cache_write: Any, reasoning: Any, inclusive: bool
) -> Usage | None:
    """Usage from a provider's counts. `inclusive` says that `prompt` includes the cached ones."""
    counts = [prompt, output, cache_read or 0, cache_write or 0, reasoning or 0]
    if not all(type(count) in (int, float) and 0 <= count <= _MOST_TOKENS for count in counts):
        return None
    prompt, output, cache_read, cache_write, reasoning = map(int, counts)
    fresh = prompt - cache_read - cache_write if inclusive else prompt
    if fresh < 0:
        return None
    return Usage(
        input=fresh,
        cache_read=cache_read,
        cache_write=cache_write,
        output=output,
        reasoning=min(reasoning, output),
    )
