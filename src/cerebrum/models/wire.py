"""What the adapters share: the request as it will be sent, and the reply as it arrives."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from cerebrum import limits
from cerebrum.models.calls import Fault, Request, ToolSpec, Usage
from cerebrum.models.effort import effort_for
from cerebrum.models.entries import Model, Provider
from cerebrum.models.reply_schemas import NativeSchema, native_schema
from cerebrum.models.tool_use import Draft, PastTurn, ToolNames, offered, past_turns
from cerebrum.spec.scenario import Effort
from cerebrum.text import storable

Json = dict[str, Any]
Ending = Literal["answered"] | Fault

_SCHEMA_INSTRUCTION = "Reply with JSON only, and nothing around it. It must match this JSON Schema:"
_TOOLS_FIRST = "Call tools for as long as you need. The next line is about your last message only."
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
    tools: list[ToolSpec]
    history: list[PastTurn]
    names: ToolNames
    cache: bool
    """The next turn will repeat this one's input, and the catalog prices keeping it."""


class Adapter(Protocol):
    """One wire protocol. Adapters do no I/O."""

    PATH: str

    def body(self, provider: Provider, outgoing: Outgoing) -> Json: ...

    def tool(self, spec: ToolSpec) -> Json: ...

    def messages(self, provider: Provider, turn: PastTurn) -> list[Json]:
        """A past turn, and its results."""

    def read(self, event: Json, incoming: Incoming) -> None: ...

    def echo(self, incoming: Incoming) -> list[Json]:
        """The parts of a finished turn that must go back with it, if any."""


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
        self.outputs = 0
        """How many pieces of output have come. A ping or an empty delta is none."""
        self.reasoning = False
        """The provider has opened a block of reasoning, whose text it may not send."""
        self.opening_usage: Usage | None = None
        """What the provider reported before any output."""
        self.ending: Ending | None = None
        self.reason = ""
        """The provider's own word for the ending."""
        self.refusing = False
        self.counts: Json = {}
        """Running totals, for a protocol that reports usage in parts."""
        self.usage: Usage | None = None
        self.calls: list[Draft] = []
        self.parts: dict[object, Json] = {}
        """Blocks or items in their order, under the protocol's own index."""
        self._on_text = on_text
        self._pieces: list[str] = []
        self._half_pair = ""
        self._length = 0

    def add(self, piece: str) -> None:
        if not piece:
            return
        piece, self._half_pair = self._half_pair + self.counted(piece), ""
        if "\ud800" <= piece[-1] <= "\udbff":
            piece, self._half_pair = piece[:-1], piece[-1]
        self._emit(piece)

    def counted(self, piece: str) -> str:
        """All that is kept passes through here, so that an endless stream cannot fill memory."""
        self.started = True
        self.outputs += bool(piece)
        self._length += len(piece)
        if self._length > limits.MAX_VALUE_BYTES:
            raise ValueError(f"the reply passed {limits.MAX_VALUE_BYTES // limits.MIB} MiB")
        return piece

    def extend(self, part: Json, name: str, piece: str | None) -> None:
        part[name] = (part.get(name) or "") + self.counted(piece or "")

    def end(self, ending: Ending, reason: str) -> None:
        self.ending = "refused" if self.refusing else ending
        self.reason = "refusal" if self.refusing else reason
        self._emit(self._half_pair)
        self._half_pair = ""

    @property
    def is_answering(self) -> bool:
        return bool(self._pieces or self.calls)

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
        if "json_schema" in model.features and (not request.tools or _takes_both(provider)):
            native = native_schema(request.reply_schema, support)
        # The model never sees a grammar. Small models answer worse when shown the schema too, so
        # it is shown only if it has something to say to them.
        if native is None or (support == "grammar" and native.annotated):
            instruction = f"{_SCHEMA_INSTRUCTION}\n{as_json(request.reply_schema)}"
            if request.tools:
                instruction = f"{_TOOLS_FIRST}\n{instruction}"
            system = f"{system}\n\n{instruction}" if system else instruction
    effort = effort_for(model, request.effort)
    translated = provider.effort_bodies.get(effort) if effort else None
    names = ToolNames(request.tools)
    cache_priced = all(rates.cache_write is not None for rates in (model.price, *model.price.steps))
    return Outgoing(
        model=model.wire_name,
        prompt=storable(request.prompt),
        system=storable(system) if system else None,
        native=native,
        effort=effort if translated is None else None,
        max_output_tokens=min(request.max_output_tokens, model.max_output_tokens),
        vendor_fields=provider.extra_body | (translated or {}),
        tools=[offered(tool, names) for tool in request.tools],
        history=past_turns(provider.api, request.history, names),
        names=names,
        cache=bool(request.tools) and cache_priced,
    )


def _takes_both(provider: Provider) -> bool:
    """Elsewhere than at Anthropic and OpenAI, an enforced schema may rule out calling a tool."""
    return provider.api != "openai_chat" and provider.base_url is None and not provider.local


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
