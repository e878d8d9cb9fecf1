"""Choose the capabilities that the classifier and the planner are shown."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from cerebrum.util.text import clip
from cerebrum.util.values import as_text

MAX_LISTED = 40
_DESCRIPTION_CHARS = 400
_REQUEST_CHARS = 32_000
_SCHEMA_CHARS = 2_000


def shortlist(
    entries: Mapping[str, Mapping[str, Any]], request: str, nearest: Sequence[str]
) -> list[dict[str, Any]]:
    """List `nearest` first, then by shared rare words, which cover each part of a long request."""
    request_words = _words(request[:_REQUEST_CHARS])
    shared = {
        name: request_words
        & _words(" ".join([name, entry["description"], *entry.get("anchors", ())]))
        for name, entry in entries.items()
    }
    frequency = Counter(word for words in shared.values() for word in words)
    ranked = sorted(
        entries, key=lambda name: -sum(math.log(len(entries) / frequency[w]) for w in shared[name])
    )
    chosen = list(dict.fromkeys([*(name for name in nearest if name in entries), *ranked]))
    return [
        {
            "id": name,
            "description": clip(entries[name]["description"], _DESCRIPTION_CHARS),
            "arguments": _outline(entries[name].get("arguments")),
        }
        for name in chosen[:MAX_LISTED]
    ]


def _outline(schema: Any) -> Any:
    """Cut a long schema, such as a pack's, to its arguments' types. A step is shown all of it."""
    if len(as_text(schema)) <= _SCHEMA_CHARS or "properties" not in schema:
        return schema
    types = {
        name: {"type": part["type"]} if isinstance(part, dict) and "type" in part else {}
        for name, part in schema["properties"].items()
    }
    return {"type": "object", "properties": types, "required": schema.get("required", [])}


def _words(text: str) -> set[str]:
    from cerebrum.knowledge.tokenizer import tokenize

    return set(tokenize(" ".join(re.findall(r"[^\W_]+", text.casefold()))))
