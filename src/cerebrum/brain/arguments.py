"""Fitting what a pattern, a model or a person gave to a capability's schema."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from cerebrum.errors import InputError
from cerebrum.spec.json_schemas import coerce_inputs, violations, with_defaults
from cerebrum.spec.scenario import JsonSchema

_OF_THE_WHOLE = ("required", "anyOf", "oneOf", "minProperties", "dependentRequired")


@dataclass(frozen=True)
class Fitted:
    arguments: dict[str, Any]
    unset: list[str]
    """Arguments that were given no good value, whether or not they have a default."""
    missing: dict[str, str]
    """Those that need one, each with what was wrong."""
    problems: list[str]


def names_in(schema: JsonSchema | None) -> list[str]:
    named = (name for key in ("properties", "required") for name in (schema or {}).get(key, ()))
    return list(dict.fromkeys(named))


def fit(schema: JsonSchema | None, sources: Sequence[Mapping[str, Any]]) -> Fitted:
    """Each argument comes from the first source that has a good value for it."""
    arguments: dict[str, Any] = {}
    wrong: dict[str, str] = {}
    names = names_in(schema)
    for name, value in (pair for source in sources for pair in source.items()):
        if name in arguments or value is None:
            continue
        try:
            arguments[name] = _read(schema, name, value) if schema else value
        except InputError as error:
            if name in names:
                wrong.setdefault(name, error.message)
    if schema is None:
        return Fitted(arguments, [], {}, [])
    unset = [name for name in names if name not in arguments]
    arguments = with_defaults(schema, arguments)
    # A default must not quietly stand in for a value that was given and is wrong.
    lacking = {*wrong, *(name for name in schema.get("required", ()) if name not in arguments)}
    missing = {name: wrong.get(name, "") for name in unset if name in lacking}
    problems = [*filter(None, missing.values()), *violations(schema, arguments)]
    return Fitted(arguments, unset, missing, problems)


def _read(schema: JsonSchema, name: str, value: Any) -> Any:
    alone = {key: part for key, part in schema.items() if key not in _OF_THE_WHOLE}
    readings = [value]
    if isinstance(value, str):
        for text in (value, f"[{value}]"):  # People write a list of numbers with no brackets.
            with suppress(InputError):
                readings.append(coerce_inputs(alone, {name: text})[name])
    elif type(value) in (int, float):
        readings.append(str(value))
    for reading in readings:
        if not violations(alone, {name: reading}):
            return reading
    raise InputError("invalid_arguments", "; ".join(violations(alone, {name: value})))
