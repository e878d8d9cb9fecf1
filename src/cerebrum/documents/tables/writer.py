"""Writes rows as a CSV, TSV or XLSX file. The same rows always give the same bytes."""

import io
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import chain
from pathlib import PurePath
from typing import Any

import xlsxwriter  # type: ignore[import-untyped]
from xlsxwriter.worksheet import Worksheet  # type: ignore[import-untyped]

from cerebrum import limits
from cerebrum.documents.formats import is_binary
from cerebrum.documents.tables.formula_guard import guard, looks_like_formula
from cerebrum.documents.tables.grid import check_table_size, trimmed
from cerebrum.errors import ErrorCode, InputError
from cerebrum.spec.problems import quoted
from cerebrum.util.values import as_text, preview

_MAX_CELL_CHARS = 32_767
_MAX_COLUMNS = 16_384
_MAX_EXACT_INTEGER = 10**15 - 1  # Excel keeps 15 digits.
_CREATED = datetime(2000, 1, 1, tzinfo=UTC)
_MEASURED_ROWS = 100
_COLUMN_WIDTHS = range(10, 61)
# Any of these may be the separator for the program that opens the file.
_NEEDS_QUOTES = re.compile(r'[",;|\t\r\n]|^[<\s]')
_NOT_XML = r"\x00-\x08\x0b-\x1f\ufffe\uffff"
# These are written as _xHHHH_, and so is an underscore that would be read as the start of that.
_NEEDS_ESCAPE = re.compile(rf"[{_NOT_XML}]|_(?=x[0-9A-Fa-f]{{4}}[_{_NOT_XML}])")


class _EscapingWorksheet(Worksheet):  # type: ignore[misc]
    @staticmethod
    def _escape_control_characters(value: object) -> str:
        """XlsxWriter's own misses an escape that overlaps another, as in `_x0041_x0042_`."""
        return _NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", str(value))


def table_bytes(name: str, rows: Sequence[Any], columns: Sequence[str] = ()) -> bytes:
    """Return the file, in the format that its name ends with. `columns` come first."""
    suffix = PurePath(name).suffix.lower()
    if suffix not in (".csv", ".tsv", ".xlsx"):
        message = f"{name} does not end in .csv, .tsv or .xlsx."
        raise InputError(ErrorCode.UNSUPPORTED_FILE, message)
    for at, row in enumerate(rows):
        if not isinstance(row, dict):
            message = f"Each row must be an object, and rows[{at}] is {preview(row)}."
            raise InputError(ErrorCode.INVALID_ARGUMENTS, message)
    names = list(dict.fromkeys(chain(columns, (key for row in rows for key in row))))
    check_table_size(name, len(rows), len(rows) * len(names))
    lines = chain([names], ([row.get(key) for key in names] for row in rows)) if names else [[]]
    if suffix != ".xlsx":
        return _csv_bytes(lines, "," if suffix == ".csv" else "\t")
    if len(rows) >= limits.MAX_TABLE_ROWS or len(names) > _MAX_COLUMNS:
        limit = f"{limits.MAX_TABLE_ROWS:,} rows with its header, and {_MAX_COLUMNS:,} columns"
        raise InputError(ErrorCode.LIMIT_EXCEEDED, f"{name}: a sheet holds {limit}. Write a CSV.")
    return _xlsx_bytes(name, names, lines)


def _csv_bytes(lines: Iterable[Sequence[Any]], separator: str) -> bytes:
    text = "".join(separator.join(map(_csv_cell, line)) + "\n" for line in lines)
    # Without a byte order mark, Excel reads a legacy encoding, and takes `ID` for a SYLK file.
    is_plain = text.isascii() and not text.startswith("ID") and not is_binary(text)
    return text.encode("ascii" if is_plain else "utf-8-sig")


def _csv_cell(value: Any) -> str:
    if isinstance(value, int | float):
        return str(value).upper()
    text = "" if value is None else guard(as_text(value))
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _xlsx_bytes(name: str, names: list[str], lines: Iterable[Sequence[Any]]) -> bytes:
    output, widths = io.BytesIO(), [_COLUMN_WIDTHS.start] * len(names)
    with (
        tempfile.TemporaryDirectory(prefix="cerebrum-table-") as folder,
        xlsxwriter.Workbook(output, {"constant_memory": True, "tmpdir": folder}) as book,
    ):
        book.set_properties({"created": _CREATED})
        sheet = book.add_worksheet(worksheet_class=_EscapingWorksheet)
        sheet.freeze_panes(1, 0)
        integer = book.add_format({"num_format": "0"})  # General shows 12 digits as 1.2E+11.
        # These keep a cell as text even after someone edits it.
        styles = {
            (is_header, is_exact): book.add_format(
                {"num_format": "@" * (not is_exact), "bold": is_header, "quote_prefix": is_exact}
            )
            for is_header in (False, True)
            for is_exact in (False, True)
        }
        for y, x, value in _filled_cells(lines):
            if isinstance(value, bool):
                sheet.write_boolean(y, x, value)
            elif isinstance(value, float):
                sheet.write_number(y, x, value)
            elif isinstance(value, int) and abs(value) <= _MAX_EXACT_INTEGER:
                sheet.write_number(y, x, value, integer)
            else:
                text = as_text(value)
                _check_length(name, y, names[x], text)
                is_exact = looks_like_formula(text) or trimmed(text) != text
                sheet.write_string(y, x, text, styles[y == 0, is_exact])
            if y < _MEASURED_ROWS:
                widths[x] = max(widths[x], min(len(str(value)) + 2, _COLUMN_WIDTHS[-1]))
        for x, width in enumerate(widths):
            sheet.set_column(x, x, width)
    return output.getvalue()


def _filled_cells(lines: Iterable[Sequence[Any]]) -> Iterator[tuple[int, int, Any]]:
    for y, line in enumerate(lines):
        yield from ((y, x, value) for x, value in enumerate(line) if value not in (None, ""))


def _check_length(name: str, y: int, column: str, text: str) -> None:
    # Excel counts in UTF-16, where an emoji is two characters.
    if (length := len(text.encode("utf-16-le")) // 2) > _MAX_CELL_CHARS:
        raise InputError(
            ErrorCode.LIMIT_EXCEEDED,
            f"{name}, row {y + 1}, column {quoted(column)}: {length:,} characters are over "
            f"Excel's limit of {_MAX_CELL_CHARS:,} for a cell. Shorten it, or write a CSV.",
        )
