"""Plain JSON data: the only kind of value that a job stores or passes on."""

import dataclasses
import json
import math
from collections.abc import Hashable, Iterable, Iterator, Mapping
from enum import Enum
from typing import Any

from cerebrum import limits
from cerebrum.errors import ErrorCode, InputError
from cerebrum.util.text import clip, storable

# Python refuses to print or parse an integer with more digits.
_MAX_DIGITS = 4_300
_INT_LIMIT = 10**_MAX_DIGITS


class _NotJsonError(Exception):
    """A value is not JSON. Its path is built as the error propagates, to keep success cheap."""

    def __init__(self, reason: str) -> None:
        self.reason = reason
        self.path: list[str | int] = []


def clean(value: Any) -> Any:
    """Return a copy of `value` as storable JSON data. Raises InputError with the invalid path."""
    try:
        return _clean(value, limits.MAX_NESTING)
    except _NotJsonError as error:
        where = f" at {clip(path_text(error.path), 200)}" if error.path else ""
        raise InputError(ErrorCode.INVALID_VALUE, f"The value{where} {error.reason}.") from None


def as_text(value: Any) -> str:
    """Return a string unchanged, and any other data as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def preview(value: Any, limit: int = 60) -> str:
    """Return the start of a value as JSON, for a message."""
    return clip(json.dumps(value, ensure_ascii=False, default=repr), limit)


def path_text(path: Iterable[str | int]) -> str:
    """Format a path in template syntax: `rows[0].name`, `levels["my-level"]`."""
    steps = (
        f".{step}" if isinstance(step, str) and step.isidentifier() else f"[{preview(step)}]"
        for step in path
    )
    return "".join(steps).removeprefix(".")


def strings_in(value: Any) -> Iterator[str]:
    """Yield every string in JSON data, except the keys of objects."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from strings_in(member)


def fingerprint(value: Any) -> Hashable:
    """Return a key that compares as JSON does: 1 equals 1.0 but not true, in any key order."""
    if isinstance(value, dict):
        return frozenset((key, fingerprint(item)) for key, item in value.items())
    if isinstance(value, list):
        return tuple(map(fingerprint, value))
    return (isinstance(value, bool), value)


def answer_key(value: Any) -> Hashable:
    """Like `fingerprint`, but ignore the case and surrounding space of a string."""
    return fingerprint(value.strip().casefold() if isinstance(value, str) else value)


def _clean(value: Any, depth_left: int) -> Any:
    kind = type(value)
    if kind is str:
        return value if value.isascii() and "\x00" not in value else storable(value)
    if kind is int:
        if abs(value) >= _INT_LIMIT:
            raise _NotJsonError(f"is an integer of more than {_MAX_DIGITS:,} digits; use a string")
        return value
    if kind is dict or kind is list:
        return _clean_members(value, depth_left)
    if kind is float:
        if not math.isfinite(value):
            raise _NotJsonError(
                f"is {json.dumps(value)}, which JSON cannot hold; use null or a string"
            )
        return value
    if value is None or kind is bool:
        return value
    return _clean(_to_builtin(value), depth_left)


def _clean_members(value: dict[Any, Any] | list[Any], depth_left: int) -> Any:
    if not depth_left:
        raise _NotJsonError(f"is nested more than {limits.MAX_NESTING} deep; flatten it")
    depth_left -= 1
    members: dict[str, Any] = {}
    items: list[Any] = []
    try:
        if isinstance(value, list):
            for item in value:
                items.append(_clean(item, depth_left))
            return items
        for key, item in value.items():
            name = "?"
            name = (
                key if type(key) is str and key.isascii() and "\x00" not in key else _clean_key(key)
            )
            members[name] = _clean(item, depth_left)
        return members
    except _NotJsonError as error:
        error.path.insert(0, len(items) if isinstance(value, list) else name)
        raise


def _clean_key(key: Any) -> str:
    if key is None or isinstance(key, str | int | float | Enum):
        return as_text(_clean(key, 1))
    raise _NotJsonError(f"has a key of type {type(key).__name__}; use a string")


def _to_builtin(value: Any) -> Any:
    """Convert an enum, model, dataclass or subclass to a built-in type, one layer deep."""
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, Mapping):
        return {key: value[key] for key in value}
    from pydantic import BaseModel  # Slow to import, and `--help` imports this module.

    if isinstance(value, BaseModel):
        try:
            return value.model_dump(mode="json")
        except ValueError as error:
            raise _NotJsonError(f"cannot be written as JSON: {clip(str(error), 200)}") from None
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    raise _NotJsonError(
        f"is of type {type(value).__name__}, which is not JSON data; "
        "use a string, number, boolean, null, list or object"
    )


def pretty(value: object) -> str:
    """Return text as it is, and any other value as indented JSON."""
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)


def is_none(value: object) -> bool:
    """For `exclude_if`, which keeps a newer field out of dumps, so that checksums stay the same."""
    return value is None


def is_empty(value: object) -> bool:
    """Like `is_none`, for a field whose default is empty, zero or false."""
    return not value
