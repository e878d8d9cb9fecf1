"""JSON Schema 2020-12 for replies and job inputs. No reference is ever fetched."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from cerebrum import limits
from cerebrum.errors import ErrorCode, InputError
from cerebrum.util.values import clean, preview

if TYPE_CHECKING:
    from cerebrum.spec.json_schema.compiler import Subschema

_WORDS = {
    **dict.fromkeys(("true", "yes", "on", "1"), True),
    **dict.fromkeys(("false", "no", "off", "0"), False),
    **dict.fromkeys(("null", "none", ""), None),
}
_TYPE_KEYWORDS = ("type", "enum", "const", "anyOf", "oneOf")


def schema_problems(schema: Any) -> list[str]:
    """Return the reasons why this schema cannot be used, if any."""
    try:
        return list(_compile(json.dumps(clean(schema)))[1])
    except InputError as error:
        return [error.message]


def violations(schema: Any, value: Any) -> list[str]:
    """Return the first few ways in which `value` violates the schema, if any."""
    return load_schema(schema).violations(value)


def with_defaults(schema: Any, inputs: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of `inputs` with the schema's defaults added to every object present."""
    parts = [] if schema is None else [load_schema(schema)]
    filled: dict[str, Any] = _fill(parts, inputs, limits.MAX_NESTING)
    return filled


def coerce_inputs(schema: dict[str, Any] | None, pairs: Mapping[str, str]) -> dict[str, Any]:
    """Read `--input` values: each stays a string unless the schema wants something else."""
    if schema is None:
        return dict(pairs)
    parts = load_schema(schema).applicable()
    return {key: coerce_text(key, text, _members(parts, key)) for key, text in pairs.items()}


@lru_cache(maxsize=512)
def _compile(text: str) -> tuple[Subschema | None, tuple[str, ...]]:
    # Importing jsonschema is slow, and many commands need no schema.
    from cerebrum.spec.json_schema.compiler import compile_schema

    return compile_schema(json.loads(text))


def load_schema(schema: Any) -> Subschema:
    root, problems = _compile(json.dumps(clean(schema)))
    if root is None:
        raise InputError(
            ErrorCode.INVALID_SCHEMA, f"The schema cannot be used: {'; '.join(problems)}"
        )
    return root


def _members(parts: list[Subschema], key: str | int) -> list[Subschema]:
    return [member for part in parts for member in part.members(key)]


def _fill(parts: list[Subschema], value: Any, depth: int) -> Any:
    if not isinstance(value, dict | list):
        return value
    if not depth:
        raise InputError(
            ErrorCode.INVALID_INPUT,
            f"With their defaults, the inputs are nested more than {limits.MAX_NESTING} deep. "
            "Look for a default in a schema that refers to itself.",
        )
    parts = [inner for part in parts for inner in part.applicable()]
    if isinstance(value, list):
        return [_fill(_members(parts, at), item, depth - 1) for at, item in enumerate(value)]
    filled = dict(value)
    for key in (key for part in parts for key in part.keywords.get("properties", ())):
        for inner in (inner for member in _members(parts, key) for inner in member.applicable()):
            if "default" in inner.keywords:
                filled.setdefault(key, inner.keywords["default"])
    return {key: _fill(_members(parts, key), item, depth - 1) for key, item in filled.items()}


def coerce_text(key: str, text: str, parts: list[Subschema]) -> Any:
    """Return the first parse of `text` that is valid, or else the first of the right type."""
    of_right_type = []
    for value in _possible_values(text):
        errors = [error for part in parts for error in part.errors(value)]
        if not errors:
            return value
        if not any(error.validator in _TYPE_KEYWORDS and not error.path for error in errors):
            of_right_type.append(value)
    if of_right_type:
        return of_right_type[0]
    reason = next(message for part in parts for message in part.violations(text))
    is_container = "array" in reason or "object" in reason
    advice = " Write a list or an object as JSON." if is_container else ""
    raise InputError(
        ErrorCode.INVALID_INPUT, f"The input {preview(key)} is wrong: {reason}.{advice}"
    )


def _possible_values(text: str) -> Iterator[Any]:
    yield text
    for parse in (json.loads, int, float):
        with suppress(ValueError, RecursionError, InputError):
            if not isinstance(value := clean(parse(text)), str):
                yield value
    if (word := text.strip().lower()) in _WORDS:
        yield _WORDS[word]
