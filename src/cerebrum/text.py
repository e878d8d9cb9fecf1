"""Making text from users, models and plugins safe to store and to show."""

from __future__ import annotations

import re

# Postgres cannot store a NUL, and UTF-8 cannot hold half a surrogate pair.
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def storable(text: str) -> str:
    """Replace what cannot be stored with U+FFFD, after rejoining split surrogate pairs."""
    if not _UNSTORABLE.search(text):
        return text
    joined = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return joined.replace("\x00", "\ufffd")


def printable(text: str) -> str:
    """Spell out control characters, so that text cannot drive a terminal."""
    lines = storable(text).replace("\r\n", "\n")
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), lines)


def clip(text: str, limit: int) -> str:
    """Shorten text to about `limit` characters, and say so."""
    if len(text) <= limit:
        return text
    return f"{text[:limit]}… [{len(text) - limit:,} more characters]"
