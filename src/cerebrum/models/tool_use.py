"""Tools and a loop's history, put into a form that every wire protocol takes, and back."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, count
from typing import Any

from pydantic import BaseModel

from cerebrum.errors import InputError
from cerebrum.models.calls import Exchange, ToolCall, ToolResult, ToolSpec, Turn
from cerebrum.models.entries import Api
from cerebrum.text import storable
from cerebrum.values import as_text, clean

Json = dict[str, Any]

_ILLEGAL = re.compile(r"[^A-Za-z0-9_-]")
_LONGEST_NAME = 64
# Providers refuse these at the root of a tool's schema. The tool still checks its own arguments.
_NOT_AT_ROOT = {"$schema", "$id", "anyOf", "oneOf", "allOf", "not", "enum"}


class Native(BaseModel, frozen=True):
    """What `Turn.native` holds."""

    api: Api
    parts: list[Json]
    """In the adapter's own layout. Arguments are left out: the turn's calls have them."""
    tokens: int
    """The most reasoning tokens that the parts stand for, however short they are."""


@dataclass
class Draft:
    """A call that is still arriving."""

    id: str = ""
    name: str = ""
    position: int | None = None
    pieces: list[str] = field(default_factory=list)
    whole: Any = None
    """Arguments that came at once, which count only if no pieces follow."""
    extra: Json = field(default_factory=dict)

    @property
    def arguments(self) -> str:
        text = "".join(self.pieces) or as_text(self.whole or "")
        return storable(text) if text.strip() not in ("", "null") else "{}"


@dataclass(frozen=True)
class PastCall:
    id: str
    name: str
    arguments: Json
    result: str
    is_error: bool

    @property
    def marked_result(self) -> str:
        """For the protocols that have no field for a failure."""
        unmarked = self.is_error and self.result[:5].lower() != "error"
        return f"Error: {self.result}" if unmarked else self.result


@dataclass(frozen=True)
class PastTurn:
    text: str
    calls: list[PastCall]
    parts: list[Json]
    hidden_tokens: int

    def interleaved(self, kind: str) -> Iterator[tuple[Json, PastCall | None]]:
        """Each part, with the call that it stands for if it is of this kind."""
        calls = iter(self.calls)
        for part in self.parts:
            if part.get("type") != kind:
                yield part, None
            elif call := next(calls, None):
                yield part, call
        for call in calls:
            yield {"type": kind}, call


class ToolNames:
    """`server.tool` goes as `server__tool`. A name that is already legal is never changed."""

    def __init__(self, tools: Iterable[ToolSpec]) -> None:
        names = sorted({tool.name for tool in tools}, key=lambda name: (_legal(name) != name, name))
        taken: set[str] = set()
        self._sent = {name: _unused(_legal(name), taken) for name in names}
        self._own = {sent: name for name, sent in self._sent.items()}

    def sent(self, name: str) -> str:
        return self._sent.get(name) or _legal(name)

    def own(self, name: str) -> str:
        return self._own.get(name, name)


def offered(tool: ToolSpec, names: ToolNames) -> ToolSpec:
    schema = {key: value for key, value in tool.parameters.items() if key not in _NOT_AT_ROOT}
    return ToolSpec(
        name=names.sent(tool.name),
        description=storable(tool.description),
        parameters=clean({"properties": {}} | schema | {"type": "object"}),
    )


def past_turns(api: Api, history: list[Exchange], names: ToolNames) -> list[PastTurn]:
    taken: set[str] = set()

    def past(call: ToolCall, result: ToolResult) -> PastCall:
        # Chat vendors may read meaning into their own ids, and some reuse them each turn.
        id = storable(call.id) if api == "openai_chat" else _unused(_legal(call.id), taken)
        text = storable(result.text) if result.text.strip() else "(no output)"
        # Broken arguments would get the whole request refused. The result says what was wrong.
        arguments = as_object(call.arguments) or {}
        return PastCall(id, names.sent(call.name), arguments, text, result.is_error)

    turns = []
    for exchange in history:
        calls = [past(*pair) for pair in zip(exchange.turn.calls, exchange.results, strict=True)]
        native = Native.model_validate(exchange.turn.native) if exchange.turn.native else None
        parts, tokens = (native.parts, native.tokens) if native and native.api == api else ([], 0)
        turns.append(PastTurn(storable(exchange.turn.text), calls, parts, tokens))
    return turns


def new_turn(
    text: str, drafts: list[Draft], native: Native | None, names: ToolNames, number: int
) -> Turn:
    taken: set[str] = set()
    calls = [
        ToolCall(
            id=_unused(storable(draft.id) or f"call_{number}_{place}", taken),
            name=names.own(storable(draft.name)),
            arguments=draft.arguments,
        )
        for place, draft in enumerate(drafts, 1)
    ]
    return Turn(text=text, calls=calls, native=native and clean(native.model_dump()))


def as_object(text: str) -> Json | None:
    with suppress(ValueError, RecursionError, InputError):
        if isinstance(value := clean(json.loads(text)), dict):
            return value
    return None


def _legal(name: str) -> str:
    name = _ILLEGAL.sub("_", name.replace(".", "__"))
    return (name if re.match("[A-Za-z_]", name) else f"_{name}")[:_LONGEST_NAME]


def _unused(name: str, taken: set[str]) -> str:
    numbered = (f"{name[: _LONGEST_NAME - 8]}_{n}" for n in count(2))
    free = next(choice for choice in chain([name], numbered) if choice not in taken)
    taken.add(free)
    return free
