"""Validate a capability's arguments, from a pattern, a model or a person, against its schema."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from cerebrum.errors import ErrorCode, InputError
from cerebrum.spec.json_schema.validator import coerce_inputs, violations, with_defaults
from cerebrum.spec.scenario import JsonSchema

_WHOLE_OBJECT_KEYWORDS = ("required", "anyOf", "oneOf", "minProperties", "dependentRequired")


@dataclass(frozen=True)
class ResolvedArguments:
    arguments: dict[str, Any]
    unset: list[str]
    """Arguments that got no valid value, whether or not they have a default."""
    missing: dict[str, str]
    """Arguments that still need a value, each with the error of any that was given."""
    problems: list[str]


def argument_names(schema: JsonSchema | None) -> list[str]:
    named = (name for key in ("properties", "required") for name in (schema or {}).get(key, ()))
    return list(dict.fromkeys(named))


def resolve_arguments(
    schema: JsonSchema | None, sources: Sequence[Mapping[str, Any]]
) -> ResolvedArguments:
    """Take each argument from the first source that has a valid value for it."""
    arguments: dict[str, Any] = {}
    invalid: dict[str, str] = {}
    names = argument_names(schema)
    for name, value in (pair for source in sources for pair in source.items()):
        if name in arguments or value is None:
            continue
        try:
            arguments[name] = _coerce(schema, name, value) if schema else value
        except InputError as error:
            if name in names:
                invalid.setdefault(name, error.message)
    if schema is None:
        return ResolvedArguments(arguments, [], {}, [])
    unset = [name for name in names if name not in arguments]
    arguments = with_defaults(schema, arguments)
    # A default must not silently replace an invalid value.
    needed = {*invalid, *(name for name in schema.get("required", ()) if name not in arguments)}
    missing = {name: invalid.get(name, "") for name in unset if name in needed}
    problems = [*filter(None, missing.values()), *violations(schema, arguments)]
    return ResolvedArguments(arguments, unset, missing, problems)


def _is_list_of_choices(schema: Any) -> bool:
    items = schema.get("items") if isinstance(schema, dict) else None
    return isinstance(items, dict) and "enum" in items


def _coerce(schema: JsonSchema, name: str, value: Any) -> Any:
    partial = {key: part for key, part in schema.items() if key not in _WHOLE_OBJECT_KEYWORDS}
    candidates = [value]
    if isinstance(value, str):
        for text in (value, f"[{value}]"):  # People write a list of numbers with no brackets.
            with suppress(InputError):
                candidates.append(coerce_inputs(partial, {name: text})[name])
        if _is_list_of_choices(schema.get("properties", {}).get(name)):
            candidates.append([part.strip() for part in value.split(",")])
    elif type(value) in (int, float):
        candidates.append(str(value))
    for candidate in candidates:
        if not violations(partial, {name: candidate}):
            return candidate
    raise InputError(ErrorCode.INVALID_ARGUMENTS, "; ".join(violations(partial, {name: value})))
