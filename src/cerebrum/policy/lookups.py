"""Reading a scenario's `output` and `for_each` paths."""

from collections.abc import Iterable, Mapping
from typing import Any

from cerebrum.spec.conditions import evaluator
from cerebrum.spec.paths import MISSING, lookup, parse_path

Paths = str | dict[str, str] | None


def paths_read(expressions: Iterable[str], paths: Paths) -> list[tuple[str | int, ...]]:
    reads = (path for expression in expressions for path in evaluator.paths_read(expression))
    return [*reads, *map(parse_path, _path_texts(paths))]


def size(expressions: Iterable[str], paths: Paths) -> int:
    return sum(map(len, (*expressions, *_path_texts(paths))))


def _path_texts(paths: Paths) -> Iterable[str]:
    return [paths] if isinstance(paths, str) else (paths or {}).values()


def read(paths: Paths, names: Mapping[str, Any]) -> Any:
    """Return the value at a path, or MISSING. In a map, a branch that did not run gives null."""
    if paths is None:
        return MISSING
    if isinstance(paths, str):
        return lookup(names, parse_path(paths))
    values = {name: read(path, names) for name, path in paths.items()}
    return {name: None if value is MISSING else value for name, value in values.items()}
