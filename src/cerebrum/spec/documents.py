"""A YAML file as a strict model, with pydantic's errors put in the author's terms."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, Tag, ValidationError
from pydantic_core import ErrorDetails

from cerebrum.spec import files
from cerebrum.spec.paths import Steps, format_path
from cerebrum.spec.problems import InvalidFile, Problem, choices, closest, quoted
from cerebrum.spec.scenario import NAME_PATTERN
from cerebrum.spec.yaml_reader import Document, read_yaml

M = TypeVar("M", bound=BaseModel)

_MOST_FAULTS = 500
_NAME_RULE = "Use ASCII letters, digits, '_' and '-', and start with a letter."
_WANTED = {
    "string_type": "text",
    "int_type": "a whole number",
    "float_type": "a number",
    "bool_type": "true or false",
    "list_type": "a list",
    "dict_type": "a mapping",
    "model_type": "a mapping",
}
_FIX_BY_TYPE = {
    "string_type": "Put it in quotes.",
    "int_type": "Write it in digits, with no quotes, units or separators.",
    "float_type": "Write it like 0.5, with no quotes, units or separators.",
    "bool_type": "Write true or false, with no quotes.",
    "list_type": "Write it as [a, b], or start each entry with '- '.",
}


@dataclass(frozen=True)
class Fault:
    """One value that the model refuses."""

    place: Steps
    message: str
    fix: str
    unknown_key: bool = False
    meant: str | None = None
    """The key that an unknown one was probably meant to be."""

    def problem(self, document: Document) -> Problem:
        return Problem(document.file, document.line(self.place), self.message, self.fix)


def load_model(path: Path, model: type[M], code: str) -> M:
    return checked(read_yaml(files.read_bytes(path, code), str(path)), model, code)


def checked(
    document: Document,
    model: type[M],
    code: str,
    check: Callable[[M], Iterable[Fault]] = lambda _: (),
) -> M:
    """Raises InvalidFile, with every problem. `check` finds the faults that span fields."""
    result = validate(model, document.data) if document.root else []
    faults = result if isinstance(result, list) else check(result)
    problems = [*document.problems, *(fault.problem(document) for fault in faults)]
    if problems or isinstance(result, list):
        raise InvalidFile(code, problems)
    return result


def validate(model: type[M], data: Any) -> M | list[Fault]:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        faults = [_fault(model, details) for details in error.errors()[:_MOST_FAULTS]]
    # Each branch of a union complains, and a misspelt key is also a missing one: say it once.
    covered = {fault.place[:size] for fault in faults for size in range(len(fault.place))}
    covered |= {(*fault.place[:-1], fault.meant) for fault in faults if fault.meant}
    once = {fault.place: fault for fault in reversed(faults) if fault.place not in covered}
    return list(once.values())


def _fault(model: type[BaseModel], error: ErrorDetails) -> Fault:
    place, owner = locate(model, error["loc"])
    kind, value = error["type"], error["input"]
    fields = {field.alias or name: field for name, field in owner.model_fields.items()}
    key = str(place[-1]) if place else ""
    inside = f" in {format_path(place[:-1])}" if len(place) > 1 else ""
    if kind == "extra_forbidden":
        message = f"unknown key {quoted(key)}{inside}"
        return Fault(place, message, choices(key, fields), True, closest(key, fields))
    if kind == "missing":
        return Fault(place, f"the key '{key}' is missing{inside}", "Add it.")
    if kind.startswith("union_tag") and isinstance(value, dict):
        tags = re.findall(r"'([^']*)'", error.get("ctx", {}).get("expected_tags", ""))
        tag = value.get("kind")
        fix = choices(str(tag), tags) if tags else "Name one, or remove the key."
        return Fault((*place, "kind"), f"unknown kind {quoted(tag)}", fix)
    message, fix = _explain(error, format_path(place) or "the file")
    if key in fields and (examples := fields[key].examples):
        fix = f"Write it like {' or '.join(map(str, examples))}."
    return Fault(place, message, fix)


def _explain(error: ErrorDetails, name: str) -> tuple[str, str]:
    kind, value = error["type"], error["input"]
    if value is None:
        return f"{name} has no value", "Give it one, or remove it."
    if kind == "literal_error":
        allowed = re.findall(r"'([^']*)'", error["ctx"]["expected"])
        return f"{name} cannot be {quoted(value)}", choices(str(value), allowed)
    if kind in _WANTED:
        fix = _FIX_BY_TYPE.get(kind, "Write it as indented 'key: value' lines.")
        return f"{name} must be {_WANTED[kind]}, not {quoted(value)}", fix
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


def locate(model: type[BaseModel], error_loc: Steps) -> tuple[Steps, type[BaseModel]]:
    """An error's place in the data, without union labels, and the model whose field it is."""
    place: list[str | int] = []
    owner = model
    current: Any = model
    for step in error_loc:
        members = _members(current)
        if len(members) > 1:
            current = next((member for member in members if _labelled(member, str(step))), Any)
            continue
        (current,) = members
        if get_origin(current) is Annotated:
            current = get_args(current)[0]
        if step != "[key]":
            place.append(step)
        if isinstance(current, type) and issubclass(current, BaseModel):
            owner = current
            types = {f.alias or name: f.annotation for name, f in owner.model_fields.items()}
            current = types.get(str(step), Any)
        else:
            current = (Any, *get_args(current))[-1]
    return tuple(place), owner


def _members(annotation: Any) -> list[Any]:
    bare = get_args(annotation)[0] if get_origin(annotation) is Annotated else annotation
    if get_origin(bare) not in (Union, UnionType):
        return [annotation]
    return [member for member in get_args(bare) if member is not NoneType]


def _labelled(member: Any, label: str) -> bool:
    if get_origin(member) is Annotated:
        return Tag(label) in get_args(member)[1:]
    return label.partition("[")[0] == getattr(member, "__name__", None)
