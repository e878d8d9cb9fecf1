"""Cutting a document into chunks: by its headings, and then by size."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

MAX_CHARS = 1_500
_TITLE_CHARS = 120
# Where to cut, best first.
_SEAMS = tuple(map(re.compile, (r"\n\s*\n", r"[.!?]\s|[\u3002\uff01\uff1f]", r"\n", r"\s")))


@dataclass(frozen=True)
class Section:
    """A heading and the text under it. What comes before any heading has depth 0."""

    depth: int
    title: str
    body: str


def chunks(sections: Sequence[Section]) -> list[str]:
    """Each starts with the headings above it, so that it can be found and read alone."""
    made: list[str] = []
    above: list[Section] = []
    for section, following in zip(sections, [*sections[1:], None], strict=False):
        above = [*(outer for outer in above if outer.depth < section.depth), section]
        titles = (" ".join(outer.title.split()) for outer in above)
        trail = " > ".join(dict.fromkeys(title[:_TITLE_CHARS] for title in titles if title))
        cut_short = len(section.title) > _TITLE_CHARS
        body = (f"{section.title}\n\n{section.body}" if cut_short else section.body).strip()
        if body:
            made += [f"{trail}\n\n{piece}" if trail else piece for piece in _pieces(body)]
        elif trail and not (following and following.depth > section.depth):
            made.append(trail)
    return made


def _pieces(text: str) -> Iterator[str]:
    start = 0
    while (left := len(text) - start) > MAX_CHARS:
        even = left // math.ceil(left / MAX_CHARS)  # so that the last piece is no scrap
        end = _seam(text, start + even // 2, start + even, start + MAX_CHARS)
        if piece := text[start:end].strip():
            yield piece
        start = end
    yield text[start:].strip()


def _seam(text: str, earliest: int, ideal: int, latest: int) -> int:
    for seam in _SEAMS:
        if ends := [found.end() for found in seam.finditer(text, earliest, latest)]:
            return min(ends, key=lambda end: abs(end - ideal))
    return ideal
