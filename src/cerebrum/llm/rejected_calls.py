"""Turns a provider's rejection of a tool call into a call that the model can be told about."""

import json
import re
from contextlib import suppress

from cerebrum.llm.providers.base import StreamState
from cerebrum.llm.providers.tool_calls import PartialToolCall, as_object
from cerebrum.util.secrets import redact
from cerebrum.util.text import clip, storable

_UNNAMED = "unknown_tool"
_MAX_QUOTED_CHARS = 1_000
_MARKUP = re.compile(r"<function=([\w.-]+)[>=\s]*(.*?)(?:>?</function>|\Z)", re.DOTALL)
_NAME = re.compile(r'"name"\s*:\s*"([\w.-]+)"')


def rejected_call(stream: StreamState, reason: str, generation: str) -> PartialToolCall:
    """Return the call that was rejected. `generation` is what the model wrote, if that is known."""
    call = _read_generation(generation)
    if not call.name and stream.calls and not generation:
        call = stream.calls[-1]
    call.name = call.name or _UNNAMED
    call.rejection = _quotable(reason)
    if generation.strip() and not as_object(call.arguments):
        # The history can hold only a JSON object, so the model would not see what it did wrong.
        call.rejection += f"\nYou wrote: {_quotable(generation)}"
    return call


def _read_generation(text: str) -> PartialToolCall:
    if markup := _MARKUP.search(text):
        return PartialToolCall(name=markup[1], whole=markup[2])
    with suppress(ValueError, RecursionError):
        written, _ = json.JSONDecoder().raw_decode(text, text.index("{"))
        if isinstance(name := written.get("name"), str):
            arguments = written.get("arguments", written.get("parameters"))
            return PartialToolCall(name=name, whole=arguments)
    named = _NAME.search(text)
    return PartialToolCall(name=named[1] if named else "")


def _quotable(text: str) -> str:
    return clip(storable(redact(text)), _MAX_QUOTED_CHARS)
