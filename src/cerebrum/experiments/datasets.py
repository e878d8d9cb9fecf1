"""Reads a data set: what each column of a file means, and the row that each record makes."""

import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from cerebrum import limits
from cerebrum.errors import ErrorCode, InputError
from cerebrum.experiments.dataset_records import DataRecord, invalid, read_records
from cerebrum.payloads.experiments import DataRow
from cerebrum.spec.json_schema.validator import (
    coerce_text,
    load_schema,
    violations,
    with_defaults,
)
from cerebrum.spec.problems import quoted
from cerebrum.util.text import clip
from cerebrum.util.values import as_text, clean, preview

_ColumnPath = tuple[str, ...]

_KEYS = {
    **{key: key for key in DataRow.model_fields},
    **dict.fromkeys(("expectedoutput", "expectedanswer", "expectedresult"), "expected"),
    "file": "files",
}
_FILE_SEPARATORS = (r"[\r\n]+", r"[\r\n;|]+", r"[\r\n;|,]+")


def read_dataset(
    path: Path | str,
    schema: dict[str, Any] | None = None,
    *,
    needs_expected: bool = False,
    warn: Callable[[str], None] = lambda _: None,
) -> list[DataRow]:
    """Return the file's rows, with absolute paths as their `files`. Raises InputError.

    `schema` is the scenario's `inputs`, which gives cells their types, and which each row must
    fit. A path in `files` exists, and may be a folder. `warn` is told of what is left out.
    """
    path = Path(path)
    try:
        with path.open("rb") as file:
            content = file.read(limits.MAX_JOB_FILE_BYTES + 1)
    except OSError as error:
        message = f"Cannot read {path}: {error.strerror}."
        raise InputError(ErrorCode.INVALID_INPUT, message) from None
    if len(content) > limits.MAX_JOB_FILE_BYTES:
        message = f"{path} is over the limit of {limits.MAX_JOB_FILE_BYTES // limits.MIB} MiB."
        raise InputError(ErrorCode.LIMIT_EXCEEDED, message)
    warn_once = cache(warn)
    builder = _RowBuilder(path, schema, needs_expected, warn_once)
    rows = []
    for record in read_records(str(path), content, builder.is_known, warn_once):
        try:
            rows.append(builder.build(record))
        except InputError as error:
            raise invalid(record.where, error.message) from None
    if not rows:
        raise InputError(ErrorCode.INVALID_INPUT, f"{path} has no rows.")
    if blank := sum(row.expected == "" for row in rows):
        warn(f"{path}: `expected` is empty in {blank:,} of the rows, so their output must be too.")
    return rows


def cell_value(cell: str) -> Any:
    """Return the object or list that a cell holds as JSON, and otherwise its text.

    Text that would be taken for JSON can be written as a JSON string.
    """
    if cell.lstrip().startswith(("{", "[", '"')):
        with suppress(ValueError, RecursionError, InputError):
            value = clean(json.loads(cell, strict=False))
            if not isinstance(value, str) or cell_value(value) != value:
                return value
    return cell


class _RowBuilder:
    def __init__(
        self,
        path: Path,
        schema: dict[str, Any] | None,
        needs_expected: bool,
        warn: Callable[[str], None],
    ) -> None:
        self._path, self._schema, self._warn = path, schema, warn
        self._needs_expected = needs_expected
        self._root = load_schema(schema or {})
        self._declared = self._properties(())
        self._column_path = cache(self._find_column_path)

    def is_known(self, column: str) -> bool:
        is_nested = _normalized(column.partition(".")[0]) in ("inputs", "expected")
        return is_nested or _normalized(column) in _KEYS or _normalized(column) in self._declared

    def build(self, record: DataRecord) -> DataRow:
        row: dict[str, Any] = {}
        paths = {column: self._column_path(column) for column in record.values}
        for column in sorted(paths, key=lambda column: len(paths[column])):
            if path := paths[column]:
                value = record.values[column]
                for typed in self._from_cell(path, value) if record.is_text else [value]:
                    _put(row, path, typed, column)
        columns = clip(", ".join(map(quoted, record.values)), 500) or "nothing"
        if self._needs_expected and "expected" not in row:
            fix = "Give that name to the right answer, or give the scenario other `scorers`."
            raise _problem(
                f"there is no `expected`, which the scorers need. It has {columns}. {fix}"
            )
        row["prompt"] = "" if row.get("prompt") is None else as_text(row["prompt"])
        row["inputs"] = inputs = {} if row.get("inputs") is None else row["inputs"]
        row["files"] = self._files(row.get("files"))
        if not isinstance(inputs, dict):
            raise _problem(f"`inputs` must be a JSON object, and is {preview(inputs)}.")
        if not (row["prompt"].strip() or row["files"] or any(v != "" for v in inputs.values())):
            if not {("prompt",), ("inputs",)} & set(paths.values()):
                raise _problem(f"there is no `prompt`, `inputs` or `files`. It has {columns}.")
            self._warn(f"{record.where} has no prompt, inputs or files.")
        if self._schema and (
            found := violations(self._schema, with_defaults(self._schema, inputs))
        ):
            raise _problem(f"the inputs do not fit the scenario: {'; '.join(found)}.")
        return DataRow(**row)

    def _find_column_path(self, column: str) -> _ColumnPath:
        """Return where a column's value goes in a row, or nothing if the scenario refuses it."""
        head, *rest = (part.strip() for part in column.split("."))
        key = _normalized(head)
        if rest and key == "expected":
            return ("expected", *rest)
        if rest and key in ("inputs", "input"):
            return ("inputs", *self._input_path(rest))
        if not rest and key in _KEYS and (key == _KEYS[key] or key not in self._declared):
            return (_KEYS[key],)
        if _normalized(column) in self._declared:
            return ("inputs", *self._input_path([column]))
        if rest and key in self._declared:
            return ("inputs", *self._input_path([head, *rest]))
        # A heading such as `Customer Name` becomes a name that a template can read.
        is_name = column.isidentifier() and not column[0].isupper()
        name = column if is_name else re.sub(r"\W+", "_", column).strip("_").lower() or column
        closed = ("additionalProperties", "unevaluatedProperties")
        if any(e.validator in closed and not e.path for e in self._root.errors({name: ""})):
            self._warn(
                f"{self._path}: {quoted(column)} is left out, as it is not among the inputs."
            )
            return ()
        return ("inputs", name)

    def _input_path(self, names: Sequence[str]) -> _ColumnPath:
        """Return the names as the schema spells them."""
        path: _ColumnPath = ()
        for name in names:
            spellings = self._properties(path).get(_normalized(name), [name])
            path += (name if name in spellings else spellings[0],)
        return path

    def _parts(self, path: _ColumnPath) -> list[Any]:
        """Return the parts of the schema that describe the input at `path`."""
        parts = self._root.applicable()
        for name in path:
            parts = [
                each for p in parts for member in p.members(name) for each in member.applicable()
            ]
        return parts

    def _properties(self, path: _ColumnPath) -> Mapping[str, list[str]]:
        spellings: dict[str, list[str]] = {}
        for part in self._parts(path):
            for name in part.keywords.get("properties", ()):
                spellings.setdefault(_normalized(name), []).append(name)
        return spellings

    def _from_cell(self, path: _ColumnPath, cell: str) -> list[Any]:
        """Return the cell's value in a list, which is empty if the cell stands for no value."""
        is_blank = not cell.strip()
        if path == ("prompt",):
            return [cell]
        if path[0] == "expected":
            return [cell_value(cell)]
        if len(path) == 1:
            return [] if is_blank else [cell_value(cell)]
        if not (parts := self._parts(path[1:])):
            return [cell_value(cell)]
        if is_blank:
            fits = not any("default" in part.keywords or part.violations(cell) for part in parts)
            return [cell] if fits else []
        try:
            return [coerce_text(".".join(path[1:]), cell, parts)]
        except InputError:
            from cerebrum.documents.tables.numbers import number_readings

            # A spreadsheet writes a number as `$1,200.50` or `3,5`. It must read in one way only.
            readings = set(number_readings(cell.strip()).values())
            numbers = [n for n in readings if not any(part.violations(n) for part in parts)]
            if len(numbers) > 1:
                choices = " or ".join(map(str, sorted(numbers)))
                raise _problem(
                    f"{quoted(cell)} in `{path[-1]}` could be {choices}. Write which."
                ) from None
            if not numbers:
                raise
            return numbers

    def _files(self, value: Any) -> list[str]:
        if value is None or value == "":
            return []
        if isinstance(value, str):
            # A name may hold a separator, so the cell is split no further than it has to be.
            splits = [re.split(pattern, value) for pattern in _FILE_SEPARATORS]
            lists = [[name.strip() for name in names if name.strip()] for names in splits]
            value = next((names for names in lists if all(map(self._find, names))), lists[-1])
        if not isinstance(value, list) or not all(isinstance(name, str) for name in value):
            raise _problem(f"`files` must be a path or a list of paths, and is {preview(value)}.")
        found = [self._find(name) for name in value]
        if "" in found:
            name, folder = value[found.index("")], self._path.absolute().parent
            raise _problem(f"there is no file {quoted(name)}. Paths start from {folder}.")
        return found

    def _find(self, name: str) -> str:
        """Return the absolute path of the file, or "" if there is none."""
        for spelling in (name, name.replace("\\", "/")) if name else ():
            path = self._path.absolute().parent / os.path.expanduser(spelling)  # noqa: PTH111
            if os.path.exists(path):  # noqa: PTH110 (Path raises for a name that is too long)
                return str(path)
        return ""


def _put(row: dict[str, Any], path: _ColumnPath, value: Any, column: str) -> None:
    """Set the value at `path`. A blank cell gives way to another column."""
    *parents, last = path
    for name in parents:
        if row.get(name) in (None, ""):
            row[name] = {}
        if not isinstance(row[name], dict):
            if value == "":
                return
            raise _problem(f"{quoted(column)} is a field of `{name}`, which is not an object.")
        row = row[name]
    if row.get(last) in (None, ""):
        row[last] = value
    elif value not in ("", row[last]):
        raise _problem(f"`{'.'.join(path)}` is given twice, once as {quoted(column)}.")


def _normalized(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).casefold()


def _problem(text: str) -> InputError:
    return InputError(ErrorCode.INVALID_INPUT, text)
