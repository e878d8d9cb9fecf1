"""JSON Schema 2020-12 for replies and job inputs. No reference is ever fetched."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from cerebrum import limits
from cerebrum.errors import InputError
from cerebrum.values import clean, preview

if TYPE_CHECKING:
    from cerebrum.spec.schema_parts import Part

_WORDS = {
    **dict.fromkeys(("true", "yes", "on", "1"), True),
    **dict.fromkeys(("false", "no", "off", "0"), False),
    **dict.fromkeys(("null", "none", ""), None),
}
_KIND_KEYWORDS = ("type", "enum", "const", "anyOf", "oneOf")


def schema_problems(schema: Any) -> list[str]:
    """Why this schema cannot be used; empty if it can."""
    try:
        return list(_compile(json.dumps(clean(schema)))[1])
    except InputError as error:
        return [error.message]


def violations(schema: Any, value: Any) -> list[str]:
    """The first few ways in which `value` breaks the schema; empty if it fits."""
    return _usable(schema).violations(value)


def with_defaults(schema: Any, inputs: dict[str, Any]) -> dict[str, Any]:
    """A copy of `inputs` with the schema's defaults filled in, in every object that is there."""
    parts = [] if schema is None else [_usable(schema)]
    filled: dict[str, Any] = _fill(parts, inputs, limits.MAX_NESTING)
    return filled


def coerce_inputs(schema: dict[str, Any] | None, pairs: Mapping[str, str]) -> dict[str, Any]:
    """Read `--input` values: each stays a string unless the schema wants something else."""
    if schema is None:
        return dict(pairs)
    parts = _usable(schema).in_force()
    return {key: _coerce(key, text, _members(parts, key)) for key, text in pairs.items()}


@lru_cache(maxsize=512)
def _compile(text: str) -> tuple[Part | None, tuple[str, ...]]:
    # Importing jsonschema is slow, and many commands never meet a schema.
    from cerebrum.spec.schema_parts import compile_schema

    return compile_schema(json.loads(text))


def _usable(schema: Any) -> Part:
    root, problems = _compile(json.dumps(clean(schema)))
    if root is None:
        raise InputError("invalid_schema", f"The schema cannot be used: {'; '.join(problems)}")
    return root


def _members(parts: list[Part], key: str | int) -> list[Part]:
    return [member for part in parts for member in part.members(key)]


def _fill(parts: list[Part], value: Any, room: int) -> Any:
    if not isinstance(value, dict | list):
        return value
    if not room:
        raise InputError(
            "invalid_input",
            f"With their defaults, the inputs are nested more than {limits.MAX_NESTING} deep. "
            "Look for a default in a schema that refers to itself.",
        )
    parts = [inner for part in parts for inner in part.in_force()]
    if isinstance(value, list):
        return [_fill(_members(parts, at), item, room - 1) for at, item in enumerate(value)]
    filled = dict(value)
    for key in (key for part in parts for key in part.keywords.get("properties", ())):
        for inner in (inner for member in _members(parts, key) for inner in member.in_force()):
            if "default" in inner.keywords:
                filled.setdefault(key, inner.keywords["default"])
    return {key: _fill(_members(parts, key), item, room - 1) for key, item in filled.items()}


def _coerce(key: str, text: str, parts: list[Part]) -> Any:
    """The first reading that fits; failing that, the first of the right kind."""
    of_right_kind = []
    for reading in _readings(text):
        errors = [error for part in parts for error in part.errors(reading)]
        if not errors:
            return reading
        if not any(error.validator in _KIND_KEYWORDS and not error.path for error in errors):
            of_right_kind.append(reading)
    if of_right_kind:
        return of_right_kind[0]
    reason = next(found for part in parts for found in part.violations(text))
    advice = (
        " Write a list or an object as JSON." if "array" in reason or "object" in reason else ""
    )
    raise InputError("invalid_input", f"The input {preview(key)} is wrong: {reason}.{advice}")


def _readings(text: str) -> Iterator[Any]:
    yield text
    for parse in (json.loads, int, float):
        with suppress(ValueError, RecursionError, InputError):
            if not isinstance(value := clean(parse(text)), str):
                yield value
    if (word := text.strip().lower()) in _WORDS:
        yield _WORDS[word]
