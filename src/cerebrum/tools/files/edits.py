"""Replaces one passage of a text file, and leaves every other byte unchanged."""

import difflib
import re
from collections import Counter
from dataclasses import dataclass
from typing import Self

from cerebrum.errors import ErrorCode
from cerebrum.tools.base import ToolError
from cerebrum.util.text import clip, detect_encoding, storable

_BOM = "\ufeff"
_LINE_END = re.compile("\r\n|\r|\n")
_HINT_LINES = 20_000
# Western text has its accents among ASCII letters. Other scripts are also read as Windows-1252.
_NOT_WESTERN = re.compile(rb"[\x80-\xff]{4}")


@dataclass(frozen=True)
class TextFile:
    """A file's text with its original line ends, and the encoding to save it in."""

    characters: str
    encoding: str
    bom: str
    is_sure: bool
    """Whether the encoding is known. If not, only ASCII can safely be added."""

    @classmethod
    def decode(cls, content: bytes) -> Self | None:
        """Return None for a binary file."""
        # The codecs that handle a byte order mark themselves would not keep the byte order.
        encoding, is_sure = detect_encoding(content).removesuffix("-sig"), True
        if encoding in ("utf-16", "utf-32"):
            encoding += "-le" if content.startswith(b"\xff\xfe") else "-be"
        elif encoding == "cp1252" and content.isascii():
            encoding = "utf-8"  # It reads the same, and an edit can add any character.
        elif encoding == "cp1252" and not content.decode(errors="ignore").isascii():
            encoding, is_sure = "utf-8", False  # Only some of it is UTF-8.
        elif encoding == "cp1252":
            is_sure = not _NOT_WESTERN.search(content)
        try:
            text = content.decode(encoding, _error_handler(encoding))
        except UnicodeDecodeError:
            return None
        bom = _BOM if text.startswith(_BOM) else ""
        return None if "\0" in text else cls(text.removeprefix(bom), encoding, bom, is_sure)

    @property
    def line_end(self) -> str:
        return _line_end(self.characters) or "\n"

    def encode(self, characters: str) -> bytes:
        return (self.bom + characters).encode(self.encoding, _error_handler(self.encoding))

    def rewrite(self, characters: str, name: str) -> bytes:
        """Encode new text with this file's line ends and encoding, which a model cannot see."""
        text = characters if "\r" in characters else characters.replace("\n", self.line_end)
        advice = "To save the whole file as UTF-8, delete it and then write it."
        self.check_addition(self.characters, text, name, advice)
        try:
            return self.encode(text.removeprefix(self.bom))
        except UnicodeEncodeError as error:
            if self.encoding == "cp1252":  # usually ASCII with a stray quote, and not a choice
                return text.encode()
            raise self.missing_character(error, name, advice) from None

    def check_addition(self, old: str, new: str, name: str, advice: str) -> None:
        """Refuse new characters that might be saved in another encoding than the rest."""
        added = sorted(char for char in set(new) - set(old) if not char.isascii())
        if added and not self.is_sure:
            raise ToolError(
                ErrorCode.EDIT_FAILED,
                f"{name} is not valid UTF-8 and its encoding is uncertain, so adding {added[0]!r} "
                f"could mix two encodings. Nothing was changed. Use ASCII or an escape. {advice}",
            )

    def missing_character(
        self, error: UnicodeEncodeError, name: str, advice: str = ""
    ) -> ToolError:
        return ToolError(
            ErrorCode.EDIT_FAILED,
            f"{name} is saved as {self.encoding}, which has no {error.object[error.start]!r}. "
            f"Use another character or an escape. {advice}".rstrip(),
        )


def replace_once(text: TextFile, old: str, new: str, name: str) -> tuple[bytes, int]:
    """Replace `old` with `new`. Return the file's new bytes and the first changed line."""
    old, new = old.removeprefix(text.bom), new.removeprefix(text.bom)
    source = text.characters
    if not old and source:
        raise ToolError(
            ErrorCode.EDIT_FAILED, "`old` is empty. To replace a whole file, use write_file."
        )
    pattern = "(?:\r\n|(?<!\r)\n|\r(?!\n))".join(map(re.escape, split_lines(old)))
    # A look-ahead, so that matches which overlap are counted too.
    spans = [match.span(1) for match in re.finditer(f"(?=({pattern}))", source)]
    if not spans:
        raise ToolError(
            ErrorCode.EDIT_FAILED, f"`old` was not found in {name}. {_hint(source, old)}"
        )
    lines = [len(split_lines(source[:start])) for start, _ in spans[:10]]
    if len(spans) > 1:
        raise ToolError(
            ErrorCode.EDIT_FAILED,
            f"`old` is ambiguous: it occurs {len(spans)} times in {name}, at lines "
            f"{', '.join(map(str, lines))}{', …' * (len(spans) > 10)}. Nothing was changed. "
            "Include more of the lines around it, so that it matches once.",
        )
    start, end = spans[0]
    line_end = _line_end(source[start:end]) or text.line_end
    text.check_addition(old, new, name, "Or convert the file to UTF-8 first, as with iconv.")
    edited = source[:start] + line_end.join(split_lines(new)) + source[end:]
    try:
        return text.encode(edited), lines[0]
    except UnicodeEncodeError as error:
        raise text.missing_character(error, name) from None


def split_lines(characters: str) -> list[str]:
    return _LINE_END.split(characters)


def _error_handler(encoding: str) -> str:
    """Invalid bytes survive a round trip only in an ASCII-compatible encoding."""
    return "strict" if encoding.startswith(("utf-16", "utf-32")) else "surrogateescape"


def _line_end(characters: str) -> str | None:
    """Return the most common line end, or None if there is none."""
    counts = Counter(match[0] for match in _LINE_END.finditer(characters))
    return max(("\n", "\r\n", "\r"), key=counts.__getitem__) if counts else None


def _hint(source: str, old: str) -> str:
    """Return advice for an `old` that was not found, with the closest passage if there is one."""
    advice = "Nothing was changed. Copy it exactly from the file, with its indentation."
    lines, old_lines = split_lines(source)[:_HINT_LINES], split_lines(old.strip())
    stripped = [line.strip()[:200] for line in lines]
    for offset, line in enumerate(old_lines[:3]):
        if line.strip() and (close := difflib.get_close_matches(line.strip()[:200], stripped, n=1)):
            at = max(0, stripped.index(close[0]) - offset)
            passage = clip(storable("\n".join(lines[at : at + len(old_lines) + 1])), 1500)
            return f"{advice} The closest text is at line {at + 1}:\n{passage}"
    return f"{advice} Read the file again: it may have changed."
