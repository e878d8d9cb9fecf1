"""Converts a column to numbers or dates, in the one convention that fits all its cells."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from cerebrum.documents.tables.dates import DATE_ORDERS, date_readings
from cerebrum.documents.tables.grid import Grid, ReadOptions, trimmed
from cerebrum.documents.tables.numbers import DECIMAL_MARKS, number_readings
from cerebrum.errors import ErrorCode, InputError
from cerebrum.spec.problems import quoted

CellValue = str | int | float | None


@dataclass(frozen=True)
class _ColumnType:
    name: str
    argument: str
    """The argument that states the convention."""
    conventions: Sequence[str]
    stated: str | None
    readings: Callable[[str], Mapping[str, CellValue]]


def convert_column(
    grid: Grid, options: ReadOptions, key: str, column: str, cells: Sequence[tuple[int, str]]
) -> list[CellValue]:
    """Convert the cells, each with its row number, to the type that `types` gives under `key`."""
    kind = _column_type(grid, options, key)
    empty = {"", *options.null_values}
    possible = {kind.stated} if kind.stated else set(kind.conventions)
    no_value = dict.fromkeys(kind.conventions)
    all_readings: list[Mapping[str, CellValue]] = []
    narrowed_by: tuple[int, str] | None = None

    def error(code: ErrorCode, row: int, cell: str, problem: str) -> InputError:
        where = f"{grid.name}, row {row}, column {quoted(column)}"
        return InputError(code, f"{where}: {quoted(cell)} {problem}")

    for row, cell in cells:
        readings = no_value if trimmed(cell) in empty else kind.readings(cell)
        all_readings.append(readings)
        if possible <= readings.keys():
            continue
        if possible.isdisjoint(readings):
            raise error(
                ErrorCode.INVALID_CELL, row, cell, _describe_mismatch(kind, readings, narrowed_by)
            )
        possible.intersection_update(readings)
        narrowed_by = row, cell
    fitting = [convention for convention in kind.conventions if convention in possible]
    for (row, cell), readings in zip(cells, all_readings, strict=True):
        if len(values := dict.fromkeys(readings[each] for each in fitting)) > 1:
            problem = (
                f"could be {' or '.join(map(str, values))}, and nothing in its column tells "
                f"which. Set `{kind.argument}` to {_choices(fitting)}."
            )
            raise error(ErrorCode.AMBIGUOUS_CELL, row, cell, problem)
    return [readings[fitting[0]] for readings in all_readings]


def _column_type(grid: Grid, options: ReadOptions, key: str) -> _ColumnType:
    is_number = options.types[key] == "number"
    setting = options.decimal if is_number else options.date_order
    stated = setting.get(key) if isinstance(setting, Mapping) else setting
    if is_number:
        return _ColumnType("number", "decimal", DECIMAL_MARKS, stated, number_readings)
    readings = partial(date_readings, epoch=grid.epoch, stated_order=stated)
    return _ColumnType("date", "date_order", DATE_ORDERS, stated, readings)


def _describe_mismatch(
    kind: _ColumnType, fitting: Iterable[str], narrowed_by: tuple[int, str] | None
) -> str:
    if not fitting:
        return (
            f"is not a {kind.name}. Correct it, list it in `null_values` if it stands for no "
            "value, or leave its row out with `first_row` or `last_row`."
        )
    needs = f"needs `{kind.argument}` {_choices(fitting)}"
    if narrowed_by is None:
        return f'{needs}, and it is set to "{kind.stated}".'
    row, cell = narrowed_by
    return f"{needs}, which {quoted(cell)} in row {row} contradicts. Write them all one way."


def _choices(conventions: Iterable[str]) -> str:
    return " or ".join(f'"{each}"' for each in conventions)
