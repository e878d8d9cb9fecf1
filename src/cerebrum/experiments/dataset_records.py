"""Reads the records of a JSON Lines, JSON, CSV or XLSX file, each with its place in the file."""

import json
import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from cerebrum.documents.formats import detect_format, refusing_damage
from cerebrum.errors import ErrorCode, InputError
from cerebrum.spec.problems import quoted
from cerebrum.util.text import decode
from cerebrum.util.values import clean, preview

if TYPE_CHECKING:
    from cerebrum.documents.tables.grid import Grid, GridRow

_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_JSON_START = re.compile(r'\s*(?:\[\s*\{|\{\s*")')
_SPACE = re.compile(r"[\s\ufeff\x1a]*")
_EXAMPLE = 'Write one object on each line, such as {"prompt": "2 + 2?", "expected": "4"}.'
_MAX_TITLE_ROWS = 10


class DataRecord(NamedTuple):
    where: str
    """The file, and the line or row."""
    values: dict[str, Any]
    is_text: bool
    """Whether the values are a table's cells, which have no types."""


def read_records(
    name: str, content: bytes, is_known: Callable[[str], bool], warn: Callable[[str], None]
) -> Iterator[DataRecord]:
    """Yield the records. `is_known` recognises column names, to find a header under a title."""
    match detect_format(name, content):
        case "xlsx":
            with refusing_damage(name):
                grid = _choose_sheet(name, content, is_known, warn)
            return _table_records(grid, is_known, warn)
        case "other":
            text = decode(content)
            if name.lower().endswith(_JSON_SUFFIXES) or _JSON_START.match(text) or not text.strip():
                return _json_records(name, text)
            return _table_records(_csv_grid(name, content, text, is_known), is_known, warn)
    raise InputError(ErrorCode.UNSUPPORTED_FILE, f"{name} is not a JSON Lines, CSV or XLSX file.")


def _json_records(name: str, text: str) -> Iterator[DataRecord]:
    """Read one value after another, so that an array or an indented object is accepted too."""
    decoder, at, line = json.JSONDecoder(strict=False), 0, 1
    while (start := _SPACE.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", at, start)
        where = f"{name}, line {line}"
        try:
            value, at = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            # A line that is cut short is noticed only on the next one.
            where = f"{name}, line {error.lineno}" if text[start] == "[" else where
            raise invalid(where, f"not JSON ({error.msg}). {_EXAMPLE}") from None
        except (ValueError, RecursionError):
            raise invalid(where, "it is nested too deeply, or a number is too long.") from None
        if isinstance(value, list):
            for number, item in enumerate(value, 1):
                yield _json_record(f"{where if line > 1 else name}, item {number}", item)
        else:
            yield _json_record(where, value)
        line += text.count("\n", start, at)


def _json_record(where: str, value: Any) -> DataRecord:
    if not isinstance(value, dict):
        raise invalid(where, f"{preview(value)} is not an object. {_EXAMPLE}")
    try:
        return DataRecord(where, clean(value), is_text=False)
    except InputError as error:
        raise invalid(where, error.message) from None


def _csv_grid(name: str, content: bytes, text: str, is_known: Callable[[str], bool]) -> "Grid":
    from cerebrum.documents.tables.csv_reader import read_csv
    from cerebrum.documents.tables.grid import ReadOptions

    first_line = text.lstrip().partition("\n")[0]
    is_one_column = not re.search(r"[,;|\t]", first_line) and is_known(first_line.strip('" '))
    # Space can be part of a prompt, so it is kept unless the header is written as `a, b`.
    is_padded = bool(re.search(r"[,;|] ", first_line))
    options = ReadOptions(separator="none" if is_one_column else None, trim=is_padded)
    return read_csv(name, content, options)


def _choose_sheet(
    name: str, content: bytes, is_known: Callable[[str], bool], warn: Callable[[str], None]
) -> "Grid":
    from cerebrum.documents.tables.grid import ReadOptions
    from cerebrum.documents.tables.xlsx_reader import XlsxWorkbook

    book = XlsxWorkbook(name, content, ReadOptions(trim=False))
    known = {
        title: max(_known_counts(book.grid(title, _MAX_TITLE_ROWS).rows, is_known), default=-1)
        for title in book.visible_names or book.sheet_names
    }
    title = max(known, key=known.__getitem__)
    if others := [other for other, count in known.items() if count > 0 and other != title]:
        warn(f"{name}: only the sheet {quoted(title)} is read, and not {quoted(others[0])}.")
    return book.grid(title)


def _known_counts(rows: "list[GridRow]", is_known: Callable[[str], bool]) -> list[int]:
    return [sum(map(is_known, row.cells)) for row in rows[:_MAX_TITLE_ROWS]]


def _table_records(
    grid: "Grid", is_known: Callable[[str], bool], warn: Callable[[str], None]
) -> Iterator[DataRecord]:
    from cerebrum.documents.tables.grid import trimmed
    from cerebrum.documents.tables.reader import check_cells, fill_merged

    fill_merged(grid, across=False)
    rows = [row for row in grid.rows if any(map(trimmed, row.cells))]
    if not rows:
        return
    counts = _known_counts(rows, is_known)
    at = counts.index(max(counts))  # A title, such as `Expected results`, may name a column too.
    header, body = rows[at], rows[at + 1 :]
    if at:
        warn(f"{grid.name}: row {header.number} is the header, and what is above it is left out.")
    check_cells(grid, header, body)
    columns: dict[str, int] = {}
    for x in range(max(len(row.cells) for row in rows[at:])):
        if not (column := trimmed(header.cell(x))):
            if any(trimmed(row.cell(x)) for row in body):
                warn(f"{grid.name}: column {x + 1} has no name, and is left out.")
        elif columns.setdefault(column, x) != x:
            where = f"{grid.name}, row {header.number}"
            raise invalid(where, f"two columns are named {quoted(column)}. Rename one.")
    for row in body:
        cells = {column: clean(row.cell(x)) for column, x in columns.items()}
        yield DataRecord(f"{grid.name}, row {row.number}", cells, is_text=True)


def invalid(where: str, problem: str) -> InputError:
    return InputError(ErrorCode.INVALID_INPUT, f"{where}: {problem}")
