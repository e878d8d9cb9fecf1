"""Replacing one passage of a text file, and leaving every other byte as it was."""

from __future__ import annotations

import difflib
import re
from dataclasses import dataclass

from cerebrum.text import clip, storable
from cerebrum.tools.api import ToolError

# UTF-32 first: its little-endian mark begins with UTF-16's.
_MARKED = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "utf-8")
_HINT_LINES = 20_000


@dataclass(frozen=True)
class Text:
    """A file's characters, with their line ends, and how it stores them."""

    characters: str
    encoding: str = "utf-8"
    mark: bytes = b""

    @staticmethod
    def of(content: bytes) -> Text | None:
        """None for a binary file."""
        marks = (("\ufeff".encode(name), name) for name in _MARKED)
        mark, marked = next((each for each in marks if content.startswith(each[0])), (b"", ""))
        for encoding in [marked] if marked else _likely(content):
            try:
                characters = content[len(mark) :].decode(encoding, _errors(encoding))
            except UnicodeDecodeError:
                continue
            return None if "\0" in characters else Text(characters, encoding, mark)
        return None

    @property
    def line_end(self) -> str:
        return _line_end(self.characters) or "\n"

    def encoded(self, characters: str) -> bytes:
        return self.mark + characters.encode(self.encoding, _errors(self.encoding))

    def rewritten(self, characters: str) -> bytes:
        """Other text, saved as this file is: a model cannot see line ends or an encoding."""
        kept = characters if "\r" in characters else characters.replace("\n", self.line_end)
        try:
            return self.encoded(kept.removeprefix("\ufeff") if self.mark else kept)
        except UnicodeEncodeError:
            return kept.encode()


def edited(text: Text, old: str, new: str, name: str) -> tuple[bytes, int]:
    """The file's new bytes, and the line at which the change begins."""
    if text.mark:
        old, new = old.removeprefix("\ufeff"), new.removeprefix("\ufeff")
    whole = text.characters
    if not old and whole:
        raise ToolError("edit_failed", "`old` is empty. To replace a whole file, use write_file.")
    pattern = "(?:\r\n|(?<!\r)\n|\r(?!\n))".join(map(re.escape, lines_of(old)))
    # A look-ahead, so that matches which overlap are counted too.
    spans = [found.span(1) for found in re.finditer(f"(?=({pattern}))", whole)]
    if not spans:
        raise ToolError("edit_failed", f"`old` was not found in {name}. {_hint(whole, old)}")
    lines = [len(lines_of(whole[:start])) for start, _ in spans[:10]]
    if len(spans) > 1:
        raise ToolError(
            "edit_failed",
            f"`old` is ambiguous: it occurs {len(spans)} times in {name}, at lines "
            f"{', '.join(map(str, lines))}{', …' * (len(spans) > 10)}. Nothing was changed. "
            "Include more of the lines around it, so that it matches once.",
        )
    start, end = spans[0]
    line_end = _line_end(whole[start:end]) or text.line_end
    try:
        return text.encoded(whole[:start] + line_end.join(lines_of(new)) + whole[end:]), lines[0]
    except UnicodeEncodeError as error:
        raise ToolError(
            "edit_failed",
            f"{name} is saved as {text.encoding}, which has no {error.object[error.start]!r}. "
            "Use another character or an escape.",
        ) from None


def lines_of(characters: str) -> list[str]:
    return re.split("\r\n|\r|\n", characters)


def _likely(content: bytes) -> list[str]:
    if content[:2].count(0) == 1 and content[2:4].count(0) == 1:
        return ["utf-16-le" if content[0] else "utf-16-be"]
    # UTF-8 with a few stray bytes is still UTF-8, if it has anything else beyond ASCII.
    if content.isascii() or not content.decode(errors="ignore").isascii():
        return ["utf-8"]
    return ["cp1252", "latin-1"]


def _errors(encoding: str) -> str:
    return "surrogateescape" if encoding == "utf-8" else "strict"


def _line_end(characters: str) -> str | None:
    """The commonest, if there is any."""
    both = characters.count("\r\n")
    counts = {
        "\n": characters.count("\n") - both,
        "\r\n": both,
        "\r": characters.count("\r") - both,
    }
    return max(counts, key=counts.__getitem__) if any(counts.values()) else None


def _hint(whole: str, old: str) -> str:
    advice = "Nothing was changed. Copy it exactly from the file, with its indentation."
    lines, wanted = lines_of(whole)[:_HINT_LINES], lines_of(old.strip())
    bare = [line.strip()[:200] for line in lines]
    for offset, line in enumerate(wanted[:3]):
        if line.strip() and (close := difflib.get_close_matches(line.strip()[:200], bare, n=1)):
            at = max(0, bare.index(close[0]) - offset)
            passage = clip(storable("\n".join(lines[at : at + len(wanted) + 1])), 1500)
            return f"{advice} The closest text is at line {at + 1}:\n{passage}"
    return f"{advice} Read the file again: it may have changed."
