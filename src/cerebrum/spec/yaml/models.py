"""Validating a YAML document against a pydantic model, with errors worded for its author."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, Tag, ValidationError
from pydantic_core import ErrorDetails

from cerebrum.spec import files
from cerebrum.spec.paths import KeyPath, format_path
from cerebrum.spec.problems import InvalidFile, Problem, closest, quoted, suggest
from cerebrum.spec.scenario import NAME_PATTERN
from cerebrum.spec.yaml.reader import Document, read_yaml

M = TypeVar("M", bound=BaseModel)

_MAX_ERRORS = 500
_NAME_RULE = "Use ASCII letters, digits, '_' and '-', and start with a letter."
# For each of pydantic's type errors: what was expected, and the fix.
_TYPE_ERRORS = {
    "string_type": ("text", "Put it in quotes."),
    "int_type": ("a whole number", "Write it in digits, with no quotes, units or separators."),
    "float_type": ("a number", "Write it like 0.5, with no quotes, units or separators."),
    "bool_type": ("true or false", "Write true or false, with no quotes."),
    "list_type": ("a list", "Write it as [a, b], or start each entry with '- '."),
    "dict_type": ("a mapping", "Write it as indented 'key: value' lines."),
    "model_type": ("a mapping", "Write it as indented 'key: value' lines."),
}


@dataclass(frozen=True)
class FieldError:
    """A value that failed validation."""

    loc: KeyPath
    message: str
    fix: str
    unknown_key: bool = False
    suggestion: str | None = None
    """The key that an unknown one was probably meant to be."""

    def problem(self, document: Document) -> Problem:
        return Problem(document.file, document.line(self.loc), self.message, self.fix)


def load_model(path: Path, model: type[M], code: str) -> M:
    return parse_model(read_yaml(files.read_bytes(path, code), str(path)), model, code)


def parse_model(
    document: Document,
    model: type[M],
    code: str,
    check: Callable[[M], Iterable[FieldError]] = lambda _: (),
) -> M:
    """Validate a document, or raise InvalidFile. `check` finds the errors that span fields."""
    result = validate(model, document.data) if document.root else []
    errors = result if isinstance(result, list) else check(result)
    problems = [*document.problems, *(e.problem(document) for e in errors)]
    if problems or isinstance(result, list):
        raise InvalidFile(code, problems)
    return result


def validate(model: type[M], data: Any) -> M | list[FieldError]:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        errors = [_field_error(model, details) for details in error.errors()[:_MAX_ERRORS]]
    # Report a mistake once: each branch of a union fails, and a misspelt key is also missing.
    covered = {e.loc[:size] for e in errors for size in range(len(e.loc))}
    covered |= {(*e.loc[:-1], e.suggestion) for e in errors if e.suggestion}
    unique = {e.loc: e for e in reversed(errors) if e.loc not in covered}
    return list(unique.values())


def _field_error(model: type[BaseModel], details: ErrorDetails) -> FieldError:
    loc, owner = locate(model, details["loc"])
    kind, value = details["type"], details["input"]
    fields = {field.alias or name: field for name, field in owner.model_fields.items()}
    key = str(loc[-1]) if loc else ""
    inside = f" in {format_path(loc[:-1])}" if len(loc) > 1 else ""
    if kind == "extra_forbidden":
        message = f"unknown key {quoted(key)}{inside}"
        return FieldError(loc, message, suggest(key, fields), True, closest(key, fields))
    if kind == "missing":
        return FieldError(loc, f"the key '{key}' is missing{inside}", "Add it.")
    if kind.startswith("union_tag") and isinstance(value, dict):
        tags = re.findall(r"'([^']*)'", details.get("ctx", {}).get("expected_tags", ""))
        tag = value.get("kind")
        fix = suggest(str(tag), tags) if tags else "Name one, or remove the key."
        return FieldError((*loc, "kind"), f"unknown kind {quoted(tag)}", fix)
    message, fix = _explain(details, format_path(loc) or "the file")
    if key in fields and (examples := fields[key].examples):
        fix = f"Write it like {' or '.join(map(str, examples))}."
    return FieldError(loc, message, fix)


def _explain(error: ErrorDetails, name: str) -> tuple[str, str]:
    kind, value = error["type"], error["input"]
    if value is None:
        return f"{name} has no value", "Give it one, or remove it."
    if kind == "literal_error":
        allowed = re.findall(r"'([^']*)'", error["ctx"]["expected"])
        return f"{name} cannot be {quoted(value)}", suggest(str(value), allowed)
    if kind in _TYPE_ERRORS:
        expected, fix = _TYPE_ERRORS[kind]
        return f"{name} must be {expected}, not {quoted(value)}", fix
    if kind == "string_pattern_mismatch":
        pattern = error["ctx"]["pattern"]
        rule = _NAME_RULE if pattern == NAME_PATTERN else f"Make it match {pattern}"
        return f"{name} cannot be {quoted(value)}", rule
    if kind == "too_short" and not value:
        return f"{name} is empty", "Add an entry."
    if kind == "too_long":
        return f"{name} passes the limit of {error['ctx']['max_length']:,} entries", "Shorten it."
    reason = error["msg"].removeprefix("Value error, ")
    if isinstance(value, dict | list):
        return f"{name}: {reason}", ""
    return f"{name} cannot be {quoted(value)}", f"{reason.replace('Input', 'It', 1).rstrip('.')}."


def locate(model: type[BaseModel], error_loc: KeyPath) -> tuple[KeyPath, type[BaseModel]]:
    """Return an error's location without union labels, and the model that owns that field."""
    loc: list[str | int] = []
    owner = model
    current: Any = model
    for step in error_loc:
        members = _union_members(current)
        if len(members) > 1:
            current = next((member for member in members if _has_label(member, str(step))), Any)
            continue
        (current,) = members
        if get_origin(current) is Annotated:
            current = get_args(current)[0]
        if step != "[key]":
            loc.append(step)
        if isinstance(current, type) and issubclass(current, BaseModel):
            owner = current
            types = {f.alias or name: f.annotation for name, f in owner.model_fields.items()}
            current = types.get(str(step), Any)
        else:
            current = (Any, *get_args(current))[-1]
    return tuple(loc), owner


def _union_members(annotation: Any) -> list[Any]:
    bare = get_args(annotation)[0] if get_origin(annotation) is Annotated else annotation
    if get_origin(bare) not in (Union, UnionType):
        return [annotation]
    return [member for member in get_args(bare) if member is not NoneType]


def _has_label(member: Any, label: str) -> bool:
    if get_origin(member) is Annotated:
        return Tag(label) in get_args(member)[1:]
    return label.partition("[")[0] == getattr(member, "__name__", None)
