"""Rewrites the tables of plain text and reStructuredText as Markdown."""

import re
import textwrap
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import takewhile
from typing import Any

from docutils import ApplicationError, nodes
from docutils.core import publish_doctree
from docutils.parsers.rst import tableparser
from docutils.statemachine import StringList

from cerebrum.documents import aligned_tables
from cerebrum.documents.aligned_tables import Phrase
from cerebrum.documents.markdown_tables import MergedCell, Table, from_rows, split_row, unmerge

_Found = tuple[str, int] | None
"""A table's Markdown, and the number of lines that it replaces."""

_CORNERS = "┌┬┐├┼┤└┴┘╭╮╰╯┏┳┓┡╇┩┣╋┫┗┻┛╔╦╗╠╬╣╚╩╝╞╪╡╒╤╕╘╧╛"
_BOX = str.maketrans(f"─━═│┃║{_CORNERS}", "--=|||" + "+" * len(_CORNERS))
_SIMPLE_BORDER = re.compile(r"=+(?: +=+)+")
_DIRECTIVE = re.compile(r"\.\. +(?:list|csv)-table::")
_PHRASE = re.compile(r"\S+(?: \S+)*")
_FILLER = "\0"
_DOCUTILS_SETTINGS = {
    "report_level": 5,
    "halt_level": 5,
    "file_insertion_enabled": False,
    "raw_enabled": False,
    "_disable_config": True,
}


def convert(text: str) -> str:
    lines, at = text.split("\n"), 0
    result: list[str] = []
    readers: tuple[Callable[[list[str], int], _Found], ...]
    readers = (_read_directive, _read_simple, _read_piped, _read_tabbed, _read_aligned)
    paragraph_start = 0
    while at < len(lines):
        paragraph_start = paragraph_start if lines[at].strip() else at + 1
        # Looking only near a paragraph's start keeps a long log from taking quadratic time.
        may_start = 0 <= at - paragraph_start < 10
        found = next(filter(None, (read(lines, at) for read in readers if may_start)), None)
        markdown, count = found or (lines[at], 1)
        result.append(f"\n{markdown}\n" if found else markdown)
        at += count
        paragraph_start = at if found else paragraph_start
    return "\n".join(result)


def _take(lines: list[str], start: int, belongs: Callable[[str], object]) -> list[str]:
    return list(takewhile(belongs, (lines[at] for at in range(start, len(lines)))))


def _is_rule(line: str) -> bool:
    marks = line.translate(_BOX).strip()
    return not marks.strip("-=+|: ") and ("--" in marks or "==" in marks)


def _read_directive(lines: list[str], start: int) -> _Found:
    """Read a `list-table` or a `csv-table`."""
    if not _DIRECTIVE.match(lines[start].lstrip()):
        return None
    margin = " " * (len(lines[start]) - len(lines[start].lstrip()) + 1)
    block = [
        lines[start],
        *_take(lines, start + 1, lambda s: not s or s.startswith((margin, "\t"))),
    ]
    tree = publish_doctree(textwrap.dedent("\n".join(block)), settings_overrides=_DOCUTILS_SETTINGS)
    if (table := tree.next_node(nodes.table)) is None:
        return None
    rows = [[cell.astext() for cell in row.children] for row in table.findall(nodes.row)]
    head, title = table.next_node(nodes.thead), table.next_node(nodes.title)
    markdown = from_rows(rows, len(head) if head else 1).text
    return (f"{title.astext()}\n\n{markdown}" if title else markdown), len(block)


def _read_simple(lines: list[str], start: int) -> _Found:
    """Read a table between borders such as `===  ===`. Its last border ends a paragraph."""
    if not _SIMPLE_BORDER.fullmatch(lines[start].strip()):
        return None
    borders = (
        at for at in range(start + 1, len(lines)) if _SIMPLE_BORDER.fullmatch(lines[at].strip())
    )
    end = next(borders, None)
    if end and "".join(lines[end + 1 : end + 2]).strip():
        end = next(borders, end)
    if end and (table := _parse(tableparser.SimpleTableParser(), lines[start : end + 1])):
        return table.text, end + 1 - start
    return None


def _read_piped(lines: list[str], start: int) -> _Found:
    """Read a table with bars between its cells: a grid, or what a database's client prints."""
    block = _take(lines, start, lambda s: "|" in s.translate(_BOX) or _is_rule(s))
    block = [line.translate(_BOX) for line in block]
    rules = [number for number, line in enumerate(block) if _is_rule(line)]
    rows = [split_row(line) for line in block if not _is_rule(line)]
    if len(rows) < 2 or len(rows[0]) < 2 or (rules[:1] == [0] and "+" not in block[0]):
        return None
    # In a grid, a row can take several lines. With no rule between the rows, each line is one.
    is_grid = len(rules) > 3 or any(len(row) != len(rows[0]) or not row[0] for row in rows[1:])
    is_grid = is_grid and (len(rules) > 3 or any("=" in block[number] for number in rules))
    if is_grid and (table := _parse(tableparser.GridTableParser(), block)):
        return table.text, len(block)
    # With no outer bars, a first cell can be empty.
    if not block[0].lstrip().startswith(("|", "+")):
        rows = [line.split("|") for line in block if not _is_rule(line)]
    if rules or (len(rows) > 2 and len(set(map(len, rows))) == 1):
        return from_rows(rows).text, len(block)
    return None


def _read_tabbed(lines: list[str], start: int) -> _Found:
    if "\t" not in lines[start].strip():
        return None
    block = _take(lines, start, str.strip)
    while "\t" not in block[-1]:
        block.pop()
    rows = [line.split("\t") for line in block if not _is_rule(line.expandtabs())]
    # Several tabs in a row of the header are there to align it, and are not empty cells.
    if len(rows) < 3 or not all(rows[0][1:]) or max(map(len, rows)) > len(rows[0]):
        return None
    return from_rows(rows).text, len(block)


def _read_aligned(lines: list[str], start: int) -> _Found:
    if len(_phrases(lines[start])) < 2 or _is_rule(lines[start]):
        return None
    block = _take(lines, start, str.strip)
    numbers = [number for number, line in enumerate(block) if not _is_rule(line)]
    if found := aligned_tables.read_rows([_phrases(block[number]) for number in numbers]):
        return from_rows(found.rows).text, numbers[found.line_count - 1] + 1
    return None


def _phrases(line: str) -> list[Phrase]:
    padded = _pad_wide(line.expandtabs())
    return [Phrase(m[0].replace(_FILLER, ""), *m.span()) for m in _PHRASE.finditer(padded)]


def _pad_wide(line: str) -> str:
    """Give a character that is two columns wide two places, so that an index is a column."""
    if line.isascii():
        return line
    return "".join(c + _FILLER * (unicodedata.east_asian_width(c) in "WF") for c in line)


def _parse(parser: tableparser.TableParser, lines: list[str]) -> Table | None:
    block = StringList(_pad_wide(textwrap.dedent("\n".join(lines))).split("\n"))
    with suppress(ApplicationError, AssertionError, IndexError):  # It is malformed.
        _, head, body = parser.parse(block)
        return from_rows(unmerge(_cells([*head, *body])), len(head))
    return None


def _cells(rows: list[list[Any]]) -> Iterator[MergedCell]:
    for y, row in enumerate(rows):
        for x, cell in enumerate(row):
            if cell:
                more_rows, more_columns, _, lines = cell
                text = " ".join(lines).replace(_FILLER, "").strip()
                text = "" if text in ("\\", "..") else text  # reStructuredText's empty first cell
                yield MergedCell(text, range(y, y + more_rows + 1), range(x, x + more_columns + 1))
