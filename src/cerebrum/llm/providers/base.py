"""The interface of a protocol adapter, and the types and helpers that all adapters use."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from cerebrum import limits
from cerebrum.catalog.entries import CacheMark, Provider, SchemaSupport
from cerebrum.catalog.pricing import Usage
from cerebrum.llm.error_table import Outcome, rule_for_finish
from cerebrum.llm.providers.tool_calls import PartialToolCall
from cerebrum.llm.structured_output import NativeSchema
from cerebrum.payloads.messages import (
    AssistantMessage,
    FilePart,
    MediaPart,
    Message,
    ToolCall,
    ToolResult,
    ToolSpec,
    UserMessage,
)
from cerebrum.spec.scenario import Effort
from cerebrum.util.text import storable

Json = dict[str, Any]

MAX_TOKENS = 10**9


@dataclass(frozen=True)
class PreparedRequest:
    """A request, prepared for one model. Each tool call's arguments are a valid JSON object."""

    model: str
    messages: list[Message]
    system: str | None
    native: NativeSchema | None
    effort: Effort | None
    """Also None if the catalog's `effort_bodies` has put the effort in `vendor_fields`."""
    max_output_tokens: int
    vendor_fields: Json
    tools: list[ToolSpec]
    cache: CacheMark
    """Where to ask for caching, if the next turn will repeat this one's input."""
    sampling: Json
    """Those of `temperature`, `top_p` and `stop` that are set, and that the model takes."""


class ErrorResponse(Exception):
    """The provider sent an error, as a response or inside a stream."""

    def __init__(
        self, body: object, status: int = 200, headers: Mapping[str, str] | None = None
    ) -> None:
        self.body = body
        self.status = status
        self.headers = headers or {}


class StreamState:
    """The reply that a stream has delivered so far."""

    def __init__(self, on_text: Callable[[str], None]) -> None:
        self.started = False
        """The model has generated something, if only reasoning."""
        self.outputs = 0
        """The number of output chunks received, not counting pings and empty deltas."""
        self.reasoning = False
        """The provider has opened a block of reasoning, whose text it may not send."""
        self.opening_usage: Usage | None = None
        """The usage that the provider reported before any output."""
        self.finish_reason: Outcome | None = None
        self.raw_finish_reason = ""
        """The finish reason in the provider's own words."""
        self.refusing = False
        self.tier: str | None = None
        """The service tier or region that the provider says it bills the call in."""
        self.generated_bytes = 0
        """The size of all that the model is known to have written, reasoning included."""
        self.showed_reasoning = False
        """The provider sent the model's reasoning itself, and not a summary of it."""
        self.counts: Json = {}
        """Running totals, for a protocol that reports usage in parts."""
        self.usage: Usage | None = None
        self.calls: list[PartialToolCall] = []
        self.parts: dict[object, Json] = {}
        """Content blocks or items in order, keyed by the protocol's own index."""
        self._on_text = on_text
        self._pieces: list[str] = []
        self._half_pair = ""

    def add(self, piece: str) -> None:
        if not piece:
            return
        piece, self._half_pair = self._half_pair + self.count(piece), ""
        if "\ud800" <= piece[-1] <= "\udbff":
            piece, self._half_pair = piece[:-1], piece[-1]
        self._emit(piece)

    def count(self, piece: str) -> str:
        """Count the piece against the size limit, so that an endless stream cannot fill memory."""
        self.started = True
        self.outputs += bool(piece)
        self.generated_bytes += len(piece.encode(errors="replace"))
        if self.generated_bytes > limits.MAX_VALUE_BYTES:
            raise ValueError(f"the reply passed {limits.MAX_VALUE_BYTES // limits.MIB} MiB")
        return piece

    def extend(self, part: Json, name: str, piece: str | None) -> None:
        part[name] = (part.get(name) or "") + self.count(piece or "")

    def end(self, outcome: Outcome, reason: str) -> None:
        self.finish_reason = "refused" if self.refusing else outcome
        self.raw_finish_reason = "refusal" if self.refusing else reason
        self._emit(self._half_pair)
        self._half_pair = ""

    def finish(self, reason: str) -> None:
        """End with the outcome that the error table has for this finish reason."""
        self.end(rule_for_finish(reason).outcome, reason)

    def replace_text(self, text: str) -> None:
        self._pieces = [storable(text)]

    @property
    def is_answering(self) -> bool:
        return bool(self._pieces or self.calls)

    @property
    def announced_calls(self) -> bool:
        return self.raw_finish_reason.lower() in ("tool_use", "tool_calls", "function_call")

    @property
    def reasoning_bytes(self) -> int:
        """The size of the reasoning that the provider sent in a field of its own."""
        if not self.showed_reasoning:
            return 0
        calls = (piece for call in self.calls for piece in (call.name, *call.pieces))
        answer = "".join([*self._pieces, *calls])
        return max(0, self.generated_bytes - len(answer.encode(errors="replace")))

    def text(self) -> str:
        return "".join(self._pieces)

    def _emit(self, piece: str) -> None:
        if piece:
            self._pieces.append(piece := storable(piece))
            self._on_text(piece)


class Adapter(Protocol):
    """A module that translates messages to one wire protocol and back. It does no I/O."""

    PATH: str
    SCHEMA_SUPPORT: SchemaSupport
    """The default for a provider's `schemas`."""
    SCHEMA_WITH_TOOLS: bool
    """Whether the vendor's own API can enforce a reply schema while tools are offered."""
    KEEPS_CALL_IDS: bool
    """Whether call ids are sent back unchanged. Otherwise they are made legal and unique."""

    def encode_request(self, provider: Provider, prepared: PreparedRequest) -> Json: ...

    def encode_tool(self, spec: ToolSpec) -> Json: ...

    def encode_message(self, provider: Provider, message: Message) -> list[Json]: ...

    def read_event(self, event: Json, stream: StreamState) -> None: ...

    def blocks_to_echo(self, stream: StreamState) -> list[Json]:
        """Return the blocks of a finished reply that must be sent back, without call arguments."""


def echoed_blocks(message: AssistantMessage, kind: str) -> Iterator[tuple[Json, ToolCall | None]]:
    """Yield each block to send back. Those of type `kind` are paired with the tool calls."""
    calls = iter(message.tool_calls)
    for block in message.reasoning.blocks if message.reasoning else ():
        if block.get("type") != kind:
            yield block, None
        elif call := next(calls, None):
            yield block, call
    for call in calls:
        yield {"type": kind}, call


def marked_text(result: ToolResult) -> str:
    """Return the text, marked if it is an error, for protocols that have no field for that."""
    unmarked = result.is_error and result.text[:5].lower() != "error"
    return f"Error: {result.text}" if unmarked else result.text


def as_json(value: object) -> str:
    return storable(json.dumps(value, ensure_ascii=False))


def at(value: Any, *path: str) -> Any:
    """Return the value at a path of keys, or None: providers omit or null almost anything."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def parse_usage(
    prompt: Any, output: Any, *, cache_read: Any, cache_write: Any, reasoning: Any, inclusive: bool
) -> Usage | None:
    """Return the usage, or None if implausible. `inclusive`: `prompt` includes cached tokens."""
    counts = [prompt, output, cache_read or 0, cache_write or 0, reasoning or 0]
    if not all(type(count) in (int, float) and 0 <= count <= MAX_TOKENS for count in counts):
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


def user_content(
    message: UserMessage, text_type: str, encode_media: Callable[[MediaPart], Json]
) -> str | list[Json]:
    """Return plain text if that is all it holds, since some servers take nothing else."""
    if not any(isinstance(part, MediaPart) for part in message.parts):
        return message.text
    return [
        encode_media(part)
        if isinstance(part, MediaPart)
        else {"type": text_type, "text": part.text}
        for part in message.parts
        if not isinstance(part, FilePart)
    ]
