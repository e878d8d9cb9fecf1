"""Finds the tables on a PDF page, ruled or not, and keeps the other text in its reading order."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from pdfplumber.page import Page
from pdfplumber.table import Table as RuledTable
from pdfplumber.utils.clustering import cluster_objects

from cerebrum.documents import aligned_tables
from cerebrum.documents.aligned_tables import Extent, Phrase
from cerebrum.documents.markdown_tables import MergedCell, Row, unmerge

Word = dict[str, Any]

_TOLERANCE = 3  # points
# These two are in heights of the text.
_CELL_GAP = 0.6
_TABLE_GAP = 2.5
_MAX_MARGIN_LINES = 3
_MAX_EDGES = 5_000  # More are a drawing, whose crossings would take minutes to find.


@dataclass
class PdfTable:
    rows: list[Row]
    columns: list[Extent]
    words: list[Word]
    header_rows: int = 1
    is_ruled: bool = False
    continues: "PdfTable | None" = None
    """The table on an earlier page that these rows belong to."""


@dataclass
class PageLayout:
    words: list[Word] = field(default_factory=list)
    tables: list[PdfTable] = field(default_factory=list)
    margins: set[str] = field(default_factory=set)
    """The first and last lines without their digits, to recognize a running header."""
    open_table: PdfTable | None = None
    """The last table, if no more than a footer follows it."""

    def blocks(self) -> Iterator[str | PdfTable]:
        """Yield the lines and tables in the order in which the page draws them."""
        owners = {id(word): table for table in self.tables for word in table.words}
        shown: set[int] = set()
        line: list[Word] = []
        for word in self.words:
            table = owners.get(id(word))
            if line and (table or abs(word["top"] - line[-1]["top"]) > _TOLERANCE):
                yield _text(line)
                line = []
            if table is None:
                line.append(word)
            elif id(table) not in shown:
                shown.add(id(table))
                yield table
        yield _text(line)


def read_layout(page: Page, previous: PageLayout) -> PageLayout:
    words = page.extract_words(use_text_flow=True, return_chars=True, x_tolerance_ratio=0.15)
    lines = _lines([word for word in words if word["upright"]])
    margins = {
        _without_digits(line) for line in lines[:_MAX_MARGIN_LINES] + lines[-_MAX_MARGIN_LINES:]
    }
    # The lines at which a table of the page before could go on.
    starts: list[Word] = []
    for line in lines[: _MAX_MARGIN_LINES + 1] if previous.open_table else ():
        starts.append(line[0])
        if _without_digits(line) not in previous.margins and not re.search(
            r"(?i)\bcont", _text(line)
        ):
            break
    ruled = page.find_tables() if len(page.edges) <= _MAX_EDGES else []
    tables = [table for found in ruled if (table := _read_ruled(found, words))]
    taken = {id(word) for table in tables for word in table.words}
    free = _lines([word for line in lines for word in line if id(word) not in taken])
    for group in _group_close_lines(free):
        tables += _read_aligned(group, previous.open_table, starts)
    tables.sort(key=lambda table: min(word["top"] for word in table.words))
    if tables and (before := previous.open_table) and _continues(tables[0], before, starts):
        tables[0].continues = before.continues or before
    bottom = max((word["top"] for word in tables[-1].words), default=0) if tables else 0
    is_open = tables and sum(line[0]["top"] > bottom for line in lines) <= _MAX_MARGIN_LINES
    return PageLayout(words, tables, margins, tables[-1] if is_open else None)


def _continues(table: PdfTable, before: PdfTable, starts: list[Word]) -> bool:
    if len(table.columns) != len(before.columns) or table.is_ruled != before.is_ruled:
        return False
    pairs = zip(table.columns, before.columns, strict=True)
    is_aligned = all(a[0] < b[1] and b[0] < a[1] for a, b in pairs)
    lines = _lines(table.words)
    is_repeat = table.rows[0] == (before.continues or before).rows[0]
    is_new = _is_bold(lines[0]) and not _is_bold(lines[-1]) and not is_repeat
    return is_aligned and not is_new and any(word is start for word in lines[0] for start in starts)


def _is_bold(line: list[Word]) -> bool:
    return all("bold" in word["chars"][0]["fontname"].lower() for word in line)


def _read_ruled(found: RuledTable, page_words: list[Word]) -> PdfTable | None:
    words = _inside(found.bbox, page_words)
    xs, ys = (sorted({box[at] for box in found.cells for at in axis}) for axis in ((0, 2), (1, 3)))
    if len(xs) < 3 or not words or _lacks_outer_rules(found) or _is_only_header(found):
        return None
    cells, bands = [], {}
    for left, top, right, bottom in found.cells:
        if (top, bottom) not in bands:
            bands[top, bottom] = _inside((xs[0], top, xs[-1], bottom), words)
        lines = _lines(_inside((left, top, right, bottom), bands[top, bottom]))
        if left == xs[0] and len(ys) <= 4 and len(lines) > _MAX_MARGIN_LINES:
            return None  # A frame, or a table with no rules between its rows.
        rows, columns = (
            range(ys.index(top), ys.index(bottom)),
            range(xs.index(left), xs.index(right)),
        )
        is_banner = len(columns) == len(xs) - 1
        cells.append(MergedCell(" ".join(map(_text, lines)), rows, columns[: is_banner or None]))
    grid = unmerge(cells)
    # A lone shaded row is better read with the unshaded rows round it.
    if len(grid[0]) != len(xs) - 1 or (len(grid) < 2 and not _is_stroked(found)):
        return None
    first = [cell for cell in cells if cell.rows.start == 0]
    has_groups = any(len(cell.columns) > 1 for cell in first) or len(first) == 1
    header_rows = max(1 + has_groups, *(len(cell.rows) for cell in first))
    header_rows = header_rows if header_rows < len(grid) else 1
    return PdfTable(grid, list(pairwise(xs)), words, header_rows, is_ruled=True)


def _is_stroked(found: RuledTable) -> bool:
    left, top, _, bottom = found.bbox
    return any(
        edge.get("stroke") and abs(edge["x0"] - left) < _TOLERANCE
        for edge in found.page.vertical_edges
        if edge["top"] < bottom and top < edge["bottom"]
    )


def _is_only_header(found: RuledTable) -> bool:
    """Whether its columns run on below it, round rows that have no rule under them."""
    left, _, right, bottom = found.bbox
    return len(found.rows) <= 2 and any(
        left < edge["x0"] < right and edge["top"] <= bottom < edge["bottom"] - 5 * _TOLERANCE
        for edge in found.page.vertical_edges
    )


def _lacks_outer_rules(found: RuledTable) -> bool:
    """Whether its rows run on past its box, which then holds only the inner columns."""
    left, top, right, bottom = found.bbox
    margin = 5 * _TOLERANCE
    return any(
        top < edge["top"] < bottom
        and any(edge["x0"] < x < edge["x1"] for x in (left - margin, right + margin))
        for edge in found.page.horizontal_edges
    )


def _read_aligned(
    lines: list[list[Word]], before: PdfTable | None, starts: list[Word]
) -> Iterator[PdfTable]:
    phrases, at = list(map(_phrases, lines)), 0
    while at < len(lines):
        found = None
        if before and not before.is_ruled and any(lines[at][0] is start for start in starts):
            found = aligned_tables.read_rows(phrases[at:], before.columns)
        if found := found or aligned_tables.read_rows(phrases[at:]):
            words = [word for line in lines[at : at + found.line_count] for word in line]
            yield PdfTable(found.rows, found.columns, words)
        at += found.line_count if found else 1


def _group_close_lines(lines: list[list[Word]]) -> list[list[list[Word]]]:
    """Group the lines that have no large gap between them."""
    groups = [lines[:1]]
    for above, line in pairwise(lines):
        if line[0]["top"] - above[0]["bottom"] > _TABLE_GAP * line[0]["height"]:
            groups.append([])
        groups[-1].append(line)
    return groups


def _phrases(line: list[Word]) -> list[Phrase]:
    groups = [line[:1]]
    for before, word in pairwise(line):
        # In a font of fixed width, one space is as wide as a letter.
        widths = {round(char["width"], 1) for char in before["chars"] + word["chars"]}
        space = 1.1 * widths.pop() if len(widths) == 1 and word["text"].isascii() else 0
        if word["x0"] - before["x1"] > max(_CELL_GAP * word["height"], space):
            groups.append([])
        groups[-1].append(word)
    return [Phrase(_text(group), group[0]["x0"], group[-1]["x1"]) for group in groups]


def _inside(box: Sequence[float], words: list[Word]) -> list[Word]:
    left, top, right, bottom = box
    return [
        word
        for word in words
        if left <= (word["x0"] + word["x1"]) / 2 < right
        and top <= (word["top"] + word["bottom"]) / 2 < bottom
    ]


def _lines(words: list[Word]) -> list[list[Word]]:
    lines = cluster_objects(words, "top", _TOLERANCE)
    return [sorted(line, key=lambda word: word["x0"]) for line in lines]


def _text(words: list[Word]) -> str:
    return " ".join(word["text"] for word in words)


def _without_digits(line: list[Word]) -> str:
    return re.sub(r"\d+", "", _text(line))
