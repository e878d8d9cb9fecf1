"""Finds a table's header under any titles, and names its columns."""

import re
from collections.abc import Collection, Sequence
from functools import cached_property

from cerebrum.documents.tables.grid import GridRow, trimmed
from cerebrum.errors import ErrorCode, InputError

SAMPLE_ROWS = 80
_MAX_TITLE_ROWS = 40
# A number, an amount or a date in digits. A year is left out, since it often names a column.
_VALUE = re.compile(r"(?!(?:19|20)\d\d$)(?:[A-Z]{3} )?\W{0,4}\d[\d\WTZ]*(?: [A-Z]{3})?")


class _RowShape:
    """The features of a row, and of the rows under it, that tell whether it is the header."""

    def __init__(self, rows: Sequence[GridRow], at: int) -> None:
        self.at, self.number = at, rows[at].number
        self.cells = {x: cell for x, cell in enumerate(rows[at].cells) if cell}
        self.follows_gap = at > 0 and rows[at - 1].number < self.number - 1
        self._below = rows[at + 1 :]
        self.is_text = not any(_VALUE.fullmatch(cell[:100]) for cell in self.cells.values())
        first = next(iter(self.cells.values()))
        self.word_count = len(first.split())
        self.is_comment = first.startswith(("# ", "//")) and not first.startswith("# of ")
        is_labels = len(self.cells) > 1 and all(c.endswith(":") for c in self.cells.values())
        self.has_label = ": " in f"{first} " and not is_labels
        self.is_caption = not self.is_text or self.has_label

    def heads_values(self, row_count: int = SAMPLE_ROWS) -> bool:
        """Whether it is all text, above a column of numbers or dates."""
        columns = (self._column(x, row_count) for x in self.cells)
        return self.is_text and any(
            3 * sum(bool(_VALUE.fullmatch(cell[:100])) for cell in column) > 2 * len(column)
            for column in columns
        )

    @cached_property
    def is_usual_width(self) -> bool:
        """Whether the rows below are as wide, so that it is not just one long row."""
        wide = sum(len(row.cells) > max(self.cells) for row in self._below)
        return 2 * wide >= len(self._below)

    def _column(self, x: int, row_count: int) -> list[str]:
        return [cell for row in self._below[:row_count] if (cell := row.cell(x))]


def find_header(name: str, rows: Sequence[GridRow], known_names: Collection[str]) -> int:
    """Return the header's index. `known_names` are columns that it is expected to have."""
    rows = rows[:SAMPLE_ROWS]
    wanted = set(map(name_key, known_names))
    named = [at for at, row in enumerate(rows) if wanted and wanted <= {*map(name_key, row.cells)}]
    header = _RowShape(rows, 0)
    for at in range(1, min(len(rows), _MAX_TITLE_ROWS + 1)):
        row = _RowShape(rows, at)
        if rows[at].cells == rows[header.at].cells:
            continue
        is_title, between = _is_title(header, row), at - header.at - 1
        if len(header.cells) > 1 and header.heads_values(between):
            # Labels beside their values can be a title above a wider table. Nothing else can.
            if len(header.cells) > 2:
                break
            if is_title and (between > 2 or len(row.cells) == 2):
                is_title = None if len(row.cells) > 2 else False
        if is_title is None and not named:
            raise InputError(
                ErrorCode.AMBIGUOUS_CELL,
                f"{name}: row {header.number} could be the header, or a title above it. "
                f"Set `header_row` to {header.number} or to {row.number}.",
            )
        header = row if is_title else header
    return named[0] if named and header.at not in named else header.at


def _is_title(upper: _RowShape, lower: _RowShape) -> bool | None:
    """Whether `upper` is a title and `lower` a better header, or None if nothing tells."""
    count, lower_count = len(upper.cells), len(lower.cells)
    is_next = lower.at == upper.at + 1
    if upper.is_comment and is_next and (count < lower_count or lower.heads_values()):
        return True
    if count > lower_count:
        return False
    if count == lower_count > 1 and not (is_next or lower.follows_gap or upper.has_label):
        return False  # A row of text, such as `n/a`, in a table whose columns are named by dates.
    is_sentence = count == 1 and upper.word_count > 3
    if lower.heads_values():
        if count < lower_count or upper.is_caption or (is_sentence and is_next):
            return True
        if not lower.follows_gap:
            return False
        return count > 1 if not is_next else count == 1 or None
    if count == lower_count:
        return is_next and lower.follows_gap and lower.is_text and (upper.is_caption or is_sentence)
    if not lower.is_usual_width:
        return False
    if not lower.is_text:
        return count == 1 and lower_count > 2
    if lower.follows_gap or upper.is_caption:
        return True
    if max(upper.cells) >= max(lower.cells) or (count > 1 and not is_next):
        return False
    return count == 1 or None


def could_be_header(title: GridRow, header: GridRow) -> bool:
    """Whether a row that was taken for a title names every column, but perhaps the first."""
    columns = [x for x, cell in enumerate(header.cells) if cell]
    return len(columns) > 1 and all(title.cell(x) for x in columns[1:])


def column_names(cells: Sequence[str]) -> list[str]:
    """Return distinct names: `column_3` for an empty one, and `amount_2` for a repeat."""
    taken, names = set(cells), dict[str, None]()
    repeats: dict[str, int] = {}
    for position, cell in enumerate(cells, 1):
        name = base = cell or f"column_{position}"
        while name in names or (name != cell and name in taken):
            repeats[base] = repeats.get(base, 1) + 1
            name = f"{base}_{repeats[base]}"
        names[name] = None
    return list(names)


def name_key(name: str) -> str:
    """Return a key under which names are equal whatever their case and spacing."""
    return " ".join(trimmed(name).split()).casefold()
