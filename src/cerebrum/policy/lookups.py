"""Reading a scenario's `output` and `for_each` paths."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from cerebrum.spec import conditions
from cerebrum.spec.paths import MISSING, lookup, parse_path

Paths = str | dict[str, str] | None


def needs(tests: Iterable[str], paths: Paths) -> list[tuple[str | int, ...]]:
    tested = (path for test in tests for path in conditions.reads(test))
    return [*tested, *map(parse_path, _written(paths))]


def size(tests: Iterable[str], paths: Paths) -> int:
    return sum(map(len, (*tests, *_written(paths))))


def _written(paths: Paths) -> Iterable[str]:
    return [paths] if isinstance(paths, str) else (paths or {}).values()


def read(paths: Paths, names: Mapping[str, Any]) -> Any:
    """The value at a path, or MISSING. In a map, a branch that did not run gives null."""
    if paths is None:
        return MISSING
    if isinstance(paths, str):
        return lookup(names, parse_path(paths))
    found = {name: read(path, names) for name, path in paths.items()}
    return {name: None if value is MISSING else value for name, value in found.items()}
