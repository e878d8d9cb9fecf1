"""Reads a CSV, TSV or XLSX file as a list of objects."""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from itertools import chain

from cerebrum.documents.formats import detect_format, refusing_damage
from cerebrum.documents.tables.csv_reader import read_csv
from cerebrum.documents.tables.grid import (
    Grid,
    GridRow,
    ReadOptions,
    UncomputedFormula,
    check_table_size,
)
from cerebrum.documents.tables.header import (
    SAMPLE_ROWS,
    column_names,
    could_be_header,
    find_header,
    name_key,
)
from cerebrum.documents.tables.totals import ends_in_total
from cerebrum.documents.tables.typed_columns import CellValue, convert_column
from cerebrum.documents.tables.xlsx_reader import XlsxWorkbook
from cerebrum.errors import ErrorCode, InputError
from cerebrum.spec.problems import quoted
from cerebrum.util.text import clip


def read_table(
    name: str, content: bytes, options: ReadOptions, warn: Callable[[str], None] = lambda _: None
) -> list[dict[str, CellValue]]:
    """Return an object for each row under the header. It blocks, and raises InputError.

    `warn` is told of a row that may be data, and was left out without being asked.
    """
    grid = _read_grid(name, content, options)
    if not grid.rows:
        return []
    fill_merged(grid, across=False)  # A title that is merged across the table is still one cell.
    header, rows = _split_header(grid, options, warn)
    rows = [row for row in rows if row.number >= (options.first_row or 0)]
    if not options.keep_total and ends_in_total(rows):
        total = rows.pop()
        if options.keep_total is None:
            warn(
                f"{grid.name}: row {total.number} adds up the others, and was left out. "
                "Set `keep_total` to true to keep it, or to false to agree."
            )
    fill_merged(grid, across=True)
    check_cells(grid, header, rows)
    used = sorted({x for row in (header, *rows) for x, cell in enumerate(row.cells) if cell})
    check_table_size(grid.name, len(rows), len(rows) * len(used))
    names = column_names([header.cell(x) for x in used])
    keys = _typed_columns(grid, header, names, options)
    columns: list[Sequence[CellValue]] = []
    for x, column in zip(used, names, strict=True):
        if (key := keys.get(column)) is not None and options.types[key] != "text":
            cells = [(row.number, row.cell(x)) for row in rows]
            columns.append(convert_column(grid, options, key, column, cells))
        else:
            columns.append([str(row.cell(x)) for row in rows])
    return [dict(zip(names, values, strict=True)) for values in zip(*columns, strict=True)]


def _read_grid(name: str, content: bytes, options: ReadOptions) -> Grid:
    match detect_format(name, content):
        case "other":
            return read_csv(name, content, options)
        case "xlsx":
            with refusing_damage(name):
                book = XlsxWorkbook(name, content, options)
                return book.grid(_choose_sheet(name, book, options))
        case found:
            way = "Show it to a model with `attach`" if found == "picture" else "Use read_document"
            message = f"{name} is not a CSV, TSV or XLSX file. {way}."
            raise InputError(ErrorCode.UNSUPPORTED_FILE, message)


def _choose_sheet(name: str, book: XlsxWorkbook, options: ReadOptions) -> str:
    """Return the sheet that was asked for, or else the only one that can be meant."""
    titles = book.sheet_names
    if not titles:
        raise ValueError("it has no worksheet, or was saved as Strict Open XML")
    if options.sheet is not None:
        by_key = {str(n): title for n, title in enumerate(titles, 1)}
        by_key |= {name_key(title): title for title in titles}
        if title := by_key.get(name_key(str(options.sheet))):
            return title
        message = f"{name} has no sheet {quoted(options.sheet)}. Its sheets: {_listed(titles)}."
        raise InputError(ErrorCode.INVALID_INPUT, message)
    titles = book.visible_names or titles
    if len(titles) > 1:
        tops = {title: book.grid(title, SAMPLE_ROWS).rows for title in titles}
        ranks = {title: _sheet_rank(rows, options) for title, rows in tops.items()}
        best = max(ranks.values())
        titles = [title for title in titles if ranks[title] == best][: None if any(best) else 1]
    if len(titles) > 1:
        message = f"{name} has several sheets. Set `sheet` to one of {_listed(titles)}."
        raise InputError(ErrorCode.AMBIGUOUS_CELL, message)
    return titles[0]


def _sheet_rank(rows: list[GridRow], options: ReadOptions) -> tuple[bool, bool, bool]:
    """Whether it has the columns in `types`, whether it is more than notes, and has any cell."""
    wanted = set(map(name_key, options.types))
    has_columns = bool(wanted) and any(wanted <= {*map(name_key, row.cells)} for row in rows)
    return has_columns, sum(sum(map(bool, row.cells)) > 1 for row in rows) > 1, bool(rows)


def fill_merged(grid: Grid, across: bool) -> None:
    """Repeat each merged cell's text down its first column or, with `across`, in all of them."""
    numbers = [row.number for row in grid.rows] if grid.merged else []
    for ys, xs in grid.merged:
        rows = grid.rows[bisect_left(numbers, ys.start) : bisect_left(numbers, ys.stop)]
        if rows and rows[0].number == ys.start and (text := rows[0].cell(xs.start)):
            width = len(xs) if across else 1
            for row in rows:
                row.cells.extend([""] * (xs.start - len(row.cells)))
                row.cells[xs.start : xs.start + width] = [text] * width


def _split_header(
    grid: Grid, options: ReadOptions, warn: Callable[[str], None]
) -> tuple[GridRow, list[GridRow]]:
    if options.header_row == 0:
        return GridRow(0, []), grid.rows
    if options.header_row is None:
        at = find_header(grid.name, grid.rows, options.types)
        # A column that `types` names shows which row is the header.
        titles = () if options.types else grid.rows[:at]
        if title := next((row for row in titles if could_be_header(row, grid.rows[at])), None):
            warn(
                f"{grid.name}: row {title.number} was taken for a title, and left out. Set "
                f"`header_row` to {title.number} if it is the header, or to "
                f"{grid.rows[at].number} to agree."
            )
    else:
        at = next((n for n, row in enumerate(grid.rows) if row.number == options.header_row), -1)
        if at < 0:
            message = f"{grid.name}: row {options.header_row} is empty, so it is not the header."
            raise InputError(ErrorCode.INVALID_INPUT, message)
    return grid.rows[at], grid.rows[at + 1 :]


def check_cells(grid: Grid, header: GridRow, rows: list[GridRow]) -> None:
    width = len(header.cells)
    for row in chain([header], rows):
        # In a text file, this is the sign of a separator in an unquoted cell, which shifts others.
        if grid.separator and width and (extra := next(filter(None, row.cells[width:]), None)):
            raise InputError(
                ErrorCode.INVALID_CELL,
                f"{grid.name}, row {row.number}: {quoted(extra)} is past the {width} columns of "
                f"the header in row {header.number}. Put quotes round a cell that holds "
                f"{grid.separator!r}, or set `separator` or `header_row`.",
            )
        if UncomputedFormula in (kinds := list(map(type, row.cells))):
            x = kinds.index(UncomputedFormula)
            raise InputError(
                ErrorCode.INVALID_CELL,
                f"{grid.name}, row {row.number}, column {quoted(header.cell(x) or x + 1)}: the "
                f"formula {quoted(row.cells[x])} was saved without its result. "
                "Open the file in a spreadsheet program, and save it.",
            )


def _typed_columns(
    grid: Grid, header: GridRow, names: list[str], options: ReadOptions
) -> dict[str, str]:
    """Return the key in `types` of each column that has one."""
    for setting in (options.decimal, options.date_order):
        for key in setting.keys() - options.types.keys() if isinstance(setting, Mapping) else ():
            message = f"{quoted(key)} has a `decimal` or a `date_order`, but is not in `types`."
            raise InputError(ErrorCode.INVALID_INPUT, message)
    similar = {name_key(name): name for name in reversed(names)}
    keys = {}
    for key in options.types:
        if (column := key if key in names else similar.get(name_key(key))) is None:
            raise InputError(
                ErrorCode.INVALID_INPUT,
                f"{grid.name} has no column {quoted(key)}, which `types` names. "
                f"The columns in row {header.number} are {_listed(names)}.",
            )
        keys[column] = key
    return keys


def _listed(names: Sequence[str]) -> str:
    return clip(", ".join(map(quoted, names)), 4_000)
