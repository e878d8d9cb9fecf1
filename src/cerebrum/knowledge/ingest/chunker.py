"""The chunker, which splits a document by headings and then by size."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

MAX_CHARS = 1_500
_TITLE_CHARS = 120
# Split points, in order of preference.
_BOUNDARIES = tuple(map(re.compile, (r"\n\s*\n", r"[.!?]\s|[\u3002\uff01\uff1f]", r"\n", r"\s")))


@dataclass(frozen=True)
class Section:
    """A heading and the text under it. What comes before any heading has depth 0."""

    depth: int
    title: str
    body: str


def split_sections(sections: Sequence[Section]) -> list[str]:
    """Return the chunks. Each starts with its headings, so that it can be read on its own."""
    result: list[str] = []
    ancestors: list[Section] = []
    for section, following in zip(sections, [*sections[1:], None], strict=False):
        ancestors = [*(outer for outer in ancestors if outer.depth < section.depth), section]
        titles = (" ".join(outer.title.split()) for outer in ancestors)
        path = " > ".join(dict.fromkeys(title[:_TITLE_CHARS] for title in titles if title))
        is_long_title = len(section.title) > _TITLE_CHARS
        body = (f"{section.title}\n\n{section.body}" if is_long_title else section.body).strip()
        if body:
            result += [f"{path}\n\n{piece}" if path else piece for piece in _split_text(body)]
        elif path and not (following and following.depth > section.depth):
            result.append(path)
    return result


def _split_text(text: str) -> Iterator[str]:
    start = 0
    while (remaining := len(text) - start) > MAX_CHARS:
        even = remaining // math.ceil(remaining / MAX_CHARS)  # so that the last piece is not tiny
        end = _find_boundary(text, start + even // 2, start + even, start + MAX_CHARS)
        if piece := text[start:end].strip():
            yield piece
        start = end
    yield text[start:].strip()


def _find_boundary(text: str, earliest: int, ideal: int, latest: int) -> int:
    for boundary in _BOUNDARIES:
        if ends := [match.end() for match in boundary.finditer(text, earliest, latest)]:
            return min(ends, key=lambda end: abs(end - ideal))
    return ideal
