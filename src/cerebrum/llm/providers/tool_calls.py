"""Puts tool calls together from streamed fragments, and reads their arguments.

Compatible servers omit, reuse and renumber ids and indexes, repeat names and whole calls, and may
send the arguments so far in place of the next piece.
"""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from cerebrum.errors import InputError
from cerebrum.util.text import storable
from cerebrum.util.values import as_text, clean

_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)
_SPACE = re.compile(r"\s*")
_MAX_WRAPPINGS = 3
# A piece that repeats this much of the previous one cannot be doing so by chance.
_SURE_REPEAT_CHARS = 256


@dataclass(frozen=True)
class CallFragment:
    id: str
    name: str
    position: int | None
    piece: str

    @property
    def opens_object(self) -> bool:
        return self.piece.lstrip().startswith("{")


@dataclass(eq=False)
class PartialToolCall:
    """A tool call that is still being streamed."""

    id: str = ""
    name: str = ""
    position: int | None = None
    pieces: list[str] = field(default_factory=list)
    whole: Any = None
    """Arguments that came in one event. They are used only if no pieces follow."""
    extra: dict[str, Any] = field(default_factory=dict)
    rejection: str | None = None
    name_restated: bool = False
    """Its name came again after its latest piece, which may be the start of another call."""

    @property
    def arguments(self) -> str:
        """The JSON object that the pieces plainly mean, or else the text as it was written."""
        text = "".join(self.pieces) or as_text(self.whole or "")
        plain = _plain_arguments(text) or _plain_arguments(_without_repeats(self.pieces) or text)
        return storable(plain or text)

    @property
    def is_complete(self) -> bool:
        last = next((piece for piece in reversed(self.pieces) if piece.strip()), "")
        return last.rstrip().endswith(("}", '}"', "```")) and as_object(self.arguments) is not None

    def add(self, fragment: CallFragment) -> str:
        """Take the fragment in, and return the part of it that is new."""
        self.id = self.id or fragment.id
        name, piece = "" if fragment.name == self.name else fragment.name, fragment.piece
        self.name += name.removeprefix(self.name)
        if not piece:
            self.name_restated |= bool(fragment.name)
            return name
        self.name_restated = False
        last = self.pieces[-1] if self.pieces else ""
        # Keeping every version of cumulative arguments would take memory by the square of them.
        if len(last) >= _SURE_REPEAT_CHARS and last[0] == "{" and piece.startswith(last):
            self.pieces[-1] = piece
            return piece[len(last) :]
        self.pieces.append(piece)
        return name + piece


def add_fragment(
    calls: list[PartialToolCall], fragment: CallFragment
) -> tuple[PartialToolCall, str]:
    """Add the fragment to its call, or to a new one. Return that call, and the text that is new."""
    call = _call_for(calls, fragment)
    if call is None:
        calls.append(call := PartialToolCall(position=fragment.position))
    elif (
        fragment.opens_object
        and call.name_restated
        and call.is_complete
        and as_object(call.arguments)
    ):
        calls.append(call := PartialToolCall(call.id, call.name, call.position))
    return call, call.add(fragment)


def _call_for(calls: list[PartialToolCall], fragment: CallFragment) -> PartialToolCall | None:
    """Return the call that the fragment continues, or None if it starts another."""
    in_place = [call for call in calls if fragment.position in (None, call.position)]
    same_id = [call for call in calls if fragment.id and call.id == fragment.id]
    if in_place:
        call = next((call for call in reversed(same_id) if call in in_place), in_place[-1])
        if fragment.name:
            return call if _continues_by_name(call, fragment) else None
        if call is not calls[-1] and not fragment.id and call.is_complete:
            # Some servers number a call where it opens, and give all its pieces the index 0.
            return call if calls[-1].is_complete else calls[-1]
        return call
    # The index is new, but some servers count chunks with it, and not calls.
    if same_id and not fragment.name:
        return same_id[-1]
    if not (calls and fragment.piece) or (last := (same_id or calls)[-1]).is_complete:
        return None
    if same_id:
        return last if fragment.name == last.name else None
    is_another = fragment.name or (fragment.id and fragment.opens_object and last.pieces)
    return None if is_another else last


def _continues_by_name(call: PartialToolCall, fragment: CallFragment) -> bool:
    """Whether a fragment that has a name belongs to the call at its index."""
    if not call.name:
        return True
    other_id = bool(fragment.id and call.id and fragment.id != call.id)
    if fragment.name != call.name:
        # The name itself may come in pieces, before any arguments.
        return bool(call.id) and not (fragment.id or call.pieces or fragment.position is None)
    if other_id:
        # Some servers make up an id for every chunk.
        return bool(fragment.piece) and not fragment.opens_object and not call.is_complete
    unmarked = not fragment.id and fragment.position is None
    if not ((unmarked or fragment.opens_object) and call.is_complete):
        return True
    is_placeholder = call.arguments == "{}" or fragment.piece.strip() == "{}"
    return is_placeholder and bool(fragment.id)


def distinct_calls(calls: list[PartialToolCall]) -> list[PartialToolCall]:
    """Drop the calls that were sent again. Equal calls with ids of their own are all kept."""
    kept: dict[object, PartialToolCall] = {}
    ids = {call.position: call.id for call in reversed(calls) if call.id}
    with_arguments = {(call.id, call.name) for call in calls if call.pieces or call.whole}
    for call in calls:
        is_bare = not (call.pieces or call.whole)
        if is_bare and (not call.name or (call.id and (call.id, call.name) in with_arguments)):
            continue
        identity = call.id or ids.get(call.position) or call.position
        arguments = call.arguments
        same = json.dumps(as_object(arguments) or arguments, sort_keys=True)
        kept.setdefault((identity, call.name, same), call)
    return list(kept.values())


def as_object(text: str) -> dict[str, Any] | None:
    with suppress(ValueError, RecursionError, InputError):
        if isinstance(value := clean(json.loads(text)), dict):
            return value
    return None


def _without_repeats(pieces: list[str]) -> str:
    """Join the pieces, but let one that starts with all the text before it replace that text."""
    text = ""
    for piece in pieces:
        if piece.startswith(text):
            text = piece
        else:
            text += piece
    return text


def _plain_arguments(text: str) -> str | None:
    """Return the one JSON object in the text, without its wrapping. Nothing is ever repaired."""
    for _ in range(_MAX_WRAPPINGS + 1):
        if (bare := text.strip()) in ("", "null"):
            return "{}"
        if fenced := _FENCED.fullmatch(bare):
            text = fenced[1].strip()
            continue
        try:
            values = _json_values(bare)
        except (ValueError, RecursionError):
            return None
        if len(values) == 1 and isinstance(values[0][0], str):
            text = values[0][0]
            continue
        if not all(isinstance(value, dict) for value, _ in values):
            return None
        # An empty object beside another is the placeholder with which some servers open a call.
        objects = {json.dumps(value, sort_keys=True): source for value, source in values if value}
        return None if len(objects) > 1 else next(iter(objects.values()), "{}")
    return None


def _json_values(text: str) -> list[tuple[Any, str]]:
    """Return each of the JSON values that follow one another in the text, with its source."""
    decoder, values, start = json.JSONDecoder(), [], 0
    while start < len(text):
        value, end = decoder.raw_decode(text, start)
        values.append((value, text[start:end]))
        start = space.end() if (space := _SPACE.match(text, end)) else end
    return values
