"""Decoding text, and making it safe to store and to print."""

import re
from typing import NamedTuple

# Postgres cannot store a NUL, and UTF-8 cannot hold half a surrogate pair.
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# Without "ascii" as a candidate, chardet reports much plain ASCII as Windows-1252.
_ENCODINGS = (
    *("ascii", "cp1252", "utf-8", "utf-8-sig"),
    *("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *("gb18030", "big5hkscs", "cp932", "euc_jis_2004", "cp949", "cp874", "koi8-r"),
    *("cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256"),
)
# chardet gives Western text about 0.05 in every encoding, so less than this shows nothing.
_MIN_CONFIDENCE = 0.1
_CLEAR_LEAD = 2.5
_TIE = 0.75


class Detection(NamedTuple):
    encoding: str
    is_sure: bool


def detect(content: bytes) -> Detection:
    """Return the codec of a user's file. With no evidence for another, it is Windows-1252."""
    import chardet  # Imported late, because it adds 0.1 s to the start of a command.

    sample = _evidence(content)
    best, *others = chardet.detect_all(
        sample,
        ignore_threshold=True,
        max_bytes=len(sample) + 1,
        include_encodings=_ENCODINGS,
        compat_names=False,
    )
    encoding, confidence = best["encoding"] or "utf-8", best["confidence"]
    if encoding.startswith("utf"):
        return Detection(encoding, True)
    if content.isascii():  # Every other candidate reads it alike.
        return Detection("utf-8", True)
    scores = {result["encoding"]: result["confidence"] for result in others}
    if encoding == "cp1252" or confidence < _MIN_CONFIDENCE:
        return Detection(
            "cp1252", scores.get("cp1252", 0) >= _TIE * confidence or encoding == "cp1252"
        )
    return Detection(encoding, confidence >= _CLEAR_LEAD * max(scores.values(), default=0))


def detect_encoding(content: bytes) -> str:
    return detect(content).encoding


def _evidence(content: bytes) -> bytes:
    """Leave out the ASCII lines, in which chardet would miss a source file's few comments."""
    if content.isascii() or b"\0" in content or content.startswith((b"\xff\xfe", b"\xfe\xff")):
        return content
    return b"".join(
        line
        for number, line in enumerate(content.splitlines(keepends=True))
        if not line.isascii() or (number < 2 and b"coding" in line)
    )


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
