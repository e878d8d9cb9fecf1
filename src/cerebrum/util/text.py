"""Decoding text, and making it safe to store and to print."""

import re

# Postgres cannot store a NUL, and UTF-8 cannot hold half a surrogate pair.
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# With more legacy encodings as candidates, chardet misreads short Western text as one of them.
_ENCODINGS = (
    *("cp1252", "utf-8", "utf-8-sig"),
    *("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
)


def detect_encoding(content: bytes) -> str:
    """Return the codec of a user's file: one of the UTF family, or Windows-1252."""
    import chardet  # Imported late, because it adds 0.1 s to the start of a command.

    found = chardet.detect(
        content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS, compat_names=False
    )
    return found["encoding"] or "utf-8"


def decode(content: bytes) -> str:
    """Return a user's file as text, with LF line ends and no byte order mark."""
    return normalize(content.decode(detect_encoding(content), "replace"))


def normalize(text: str) -> str:
    """Drop the byte order mark, and make every line end LF."""
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def storable(text: str) -> str:
    """Replace what cannot be stored with U+FFFD, after rejoining split surrogate pairs."""
    if not _UNSTORABLE.search(text):
        return text
    joined = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return joined.replace("\x00", "\ufffd")


def printable(text: str) -> str:
    """Escape control characters, so that the text cannot send commands to a terminal."""
    lines = storable(text).replace("\r\n", "\n")
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), lines)


def clip(text: str, limit: int) -> str:
    """Shorten text to about `limit` characters, with a note of how many were cut."""
    if len(text) <= limit:
        return text
    return f"{text[:limit]}… [{len(text) - limit:,} more characters]"
