"""A gate's form: what its schema says about each field, and editing and checking its values."""

from __future__ import annotations

import copy
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any

from jsonschema import FormatChecker, ValidationError

from cerebrum import limits
from cerebrum.errors import ErrorCode, InputError
from cerebrum.spec.json_schema.compiler import Subschema, describe_violation
from cerebrum.spec.json_schema.validator import coerce_inputs, load_schema, with_defaults
from cerebrum.spec.paths import MISSING, KeyPath, format_path, lookup, parse_path
from cerebrum.spec.problems import suggest
from cerebrum.util.text import clip
from cerebrum.util.values import fingerprint, preview

_JSON_TYPES: dict[type, str] = {
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    list: "array",
    dict: "object",
    type(None): "null",
}
# In JSON Schema a `format` is only a hint. On a form, people expect these to be checked.
_FORMATS = FormatChecker(["date", "email", "uuid"])
_FORMATS.checks("date-time", raises=ValueError)(lambda v: bool(datetime.fromisoformat(str(v))))
_EXAMPLES = {
    "date": "a date such as 2026-03-31",
    "date-time": "a time such as 2026-03-31T09:00:00Z",
    "email": "an email address",
    "uuid": "a UUID",
}
_MAX_PROBLEMS = 20
NO_SUCH_FIELD = "there is no such field"


def json_type(value: Any) -> str | None:
    return _JSON_TYPES.get(type(value))


class FieldSchema:
    """The parts of a form's schema that describe one value, with references followed."""

    def __init__(self, parts: Iterable[Subschema]) -> None:
        self._parts = [inner for part in parts for inner in part.applicable()]
        self._alternatives = [
            FieldSchema([part.inner(schema)])
            for part in self._parts
            for key in ("anyOf", "oneOf")
            for schema in part.keywords.get(key, ())
        ]
        # "This or null" is how generated schemas spell an optional field.
        others = [each for each in self._alternatives if each.types != {"null"}]
        if len(others) == 1:
            self._parts += others[0]._parts

    @classmethod
    def of(cls, form: dict[str, Any]) -> FieldSchema:
        return cls([load_schema(form)])

    def get(self, keyword: str, default: Any = None) -> Any:
        return next((p.keywords[keyword] for p in self._parts if keyword in p.keywords), default)

    def member(self, key: str | int) -> FieldSchema:
        return FieldSchema(member for part in self._parts for member in part.members(key))

    def at(self, path: KeyPath) -> FieldSchema:
        return self.member(path[0]).at(path[1:]) if path else self

    @cached_property
    def properties(self) -> list[str]:
        keys = (key for part in self._parts for key in part.keywords.get("properties", ()))
        return list(dict.fromkeys(keys))

    def requires(self, key: str) -> bool:
        return any(key in part.keywords.get("required", ()) for part in self._parts)

    @cached_property
    def choices(self) -> list[Any]:
        """The only values that the field takes, if the schema lists them."""
        if self._alternatives and all(e.choices or e.types == {"null"} for e in self._alternatives):
            return [choice for each in self._alternatives for choice in each.choices]
        const = self.get("const", MISSING)
        return list(self.get("enum", [] if const is MISSING else [const]))

    @cached_property
    def types(self) -> set[str]:
        """The JSON types that the field takes. Empty if the schema does not say."""
        if self._alternatives and all(each.types for each in self._alternatives):
            return {name for each in self._alternatives for name in each.types}
        if declared := self.get("type"):
            return {declared} if isinstance(declared, str) else set(declared)
        return {name for choice in self.choices if (name := json_type(choice))}

    def types_for(self, current: Any) -> list[str]:
        """Return the field's types. If the schema gives none, it keeps that of its value."""
        implied = "object" if self.properties else "array" if self.get("items") else None
        name = implied or json_type(current) or "string"
        return sorted(self.types) or [{"integer": "number", "null": "string"}.get(name, name)]

    def takes_type_of(self, value: Any) -> bool:
        name = json_type(value)
        is_number = name in ("integer", "number") and bool(self.types & {"integer", "number"})
        return not self.types or name in self.types or is_number

    def knows(self, key: str) -> bool:
        """Whether an object may have this key. One that lists no properties may have any."""
        if key in self.properties or any(p.schema for p in self.member(key)._parts):
            return True
        branches = self._alternatives + [
            FieldSchema([part.inner(schema)])
            for part in self._parts
            for schema in (
                *(part.keywords[word] for word in ("then", "else") if word in part.keywords),
                *part.keywords.get("dependentSchemas", {}).values(),
            )
        ]
        listing = [each for each in (self, *branches) if each.properties]
        return not listing or any(each is not self and each.knows(key) for each in listing)

    def read(self, text: str, current: Any = MISSING) -> Any:
        """Return typed text as a value of the field's type, or unchanged if it is not one."""
        wanted = {"enum": self.choices} if self.choices else {"type": self.types_for(current)}
        with suppress(InputError):
            return coerce_inputs({"properties": {"value": wanted}}, {"value": text})["value"]
        return text


@dataclass
class FormEdit:
    """A change to a form's proposed values, as a decision carries it."""

    values: dict[str, Any] = field(default_factory=dict)
    unset: list[str] = field(default_factory=list)
    """The paths of fields to leave without a value."""

    @classmethod
    def between(cls, proposed: Mapping[str, Any], edited: Mapping[str, Any]) -> FormEdit:
        edit = cls()
        edit.values = edit._changes(proposed, edited, ())
        return edit

    def _changes(
        self, old: Mapping[str, Any], new: Mapping[str, Any], path: KeyPath
    ) -> dict[str, Any]:
        self.unset += [format_path((*path, key)) for key in old if key not in new]
        changes = {}
        for key, value in new.items():
            if isinstance(value, dict) and isinstance(old.get(key), dict):
                if inner := self._changes(old[key], value, (*path, key)):
                    changes[key] = inner
            elif key not in old or json.dumps(value) != json.dumps(old[key]):
                changes[key] = value
        return changes

    def applied_to(self, form: dict[str, Any], proposed: dict[str, Any]) -> dict[str, Any]:
        """Return the edited values. Objects are merged field by field, and a list is replaced."""
        edited = _merge(proposed, self.values)
        # What the edit adds, such as a list's new item, gets the schema's defaults too.
        edited = with_defaults(form, edited) if self.values else copy.deepcopy(edited)
        for text in self.unset:
            *outer, key = path = field_path(text)
            if isinstance(parent := lookup(edited, outer), dict | list):
                if lookup(parent, [key]) is not MISSING:
                    del parent[key]  # type: ignore[arg-type]
                    continue
                if isinstance(key, str) and FieldSchema.of(form).at(path[:-1]).knows(key):
                    continue
            raise InputError(ErrorCode.INVALID_FORM_VALUES, f"There is no field {preview(text)}.")
        return dict(edited)


def _merge(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {key: _merge(old.get(key), value) for key, value in new.items()}


def field_path(text: str) -> KeyPath:
    """Read a field's path, such as `lines[0].amount`. Text that is no path is one field's name."""
    with suppress(InputError):
        return parse_path(f"values{'.' * (not text.startswith('['))}{text}")[1:]
    return (text,)


def with_text(form: dict[str, Any], values: dict[str, Any], name: str, text: str) -> dict[str, Any]:
    """Return a copy of `values` in which the field at this path is set from typed text."""
    root = FieldSchema.of(form)
    path = (name,) if name in root.properties else field_path(name)
    if len(path) > limits.MAX_NESTING:
        message = f"{preview(name)} is nested more than {limits.MAX_NESTING} deep."
        raise InputError(ErrorCode.INVALID_FORM_VALUES, message)
    edited = copy.deepcopy(values)
    parent: Any = edited
    for depth, step in enumerate(path):
        if isinstance(parent, list) and str(step).isdecimal() and len(str(step)) < 19:
            step = int(step)
            path = (*path[:depth], step, *path[depth + 1 :])
            parent += [None] * (step == len(parent))
        if isinstance(parent, list) and lookup(parent, [step]) is MISSING:
            where = format_path(path[:depth])
            message = f"There is no {format_path(path[: depth + 1])}: {where} has {len(parent)}."
            raise InputError(ErrorCode.INVALID_FORM_VALUES, f"{message} The first is {where}[0].")
        if isinstance(parent, dict):
            step = str(step)
        current = lookup(parent, [step])
        if depth == len(path) - 1:
            parent[step] = _merge(current, root.at(path).read(text, current))
        elif not isinstance(current, dict | list):
            parent[step] = [] if "array" in root.at(path[: depth + 1]).types else {}
        parent = parent[step]
    return edited


def form_problems(
    form: dict[str, Any], values: dict[str, Any], proposed: dict[str, Any] | None = None
) -> dict[str, str]:
    """Return what is wrong with the values, by the path of each field. "" is the whole form.

    `proposed` is what they were edited from, if they were.
    """
    problems: dict[str, str] = {}
    found = [
        *_edit_problems(FieldSchema.of(form), values, proposed, ()),
        *(problem for error in load_schema(form).errors(values) for problem in _explain(error)),
    ]
    for path, message in found:
        if len(problems) < _MAX_PROBLEMS:
            problems.setdefault(clip(format_path(path), 200), message)
    return problems


def describe_problems(problems: Mapping[str, str]) -> str:
    return "; ".join(f"{path}: {why}" if path else why for path, why in problems.items())


def _explain(error: ValidationError) -> Iterator[tuple[KeyPath, str]]:
    path = tuple(error.absolute_path)
    if error.validator == "required":
        missing = (key for key in error.validator_value if key not in error.instance)  # type: ignore[union-attr,operator]
        yield from (((*path, key), "a value is required") for key in missing)
    else:
        yield describe_violation(error)


def _edit_problems(
    schema: FieldSchema, value: Any, proposed: Any, path: KeyPath
) -> Iterator[tuple[KeyPath, str]]:
    """Yield what a schema alone allows: unknown fields, bad formats and changes to `readOnly` ones.

    A field that the job proposed is known, even if the schema does not list it.
    """
    if isinstance(value, list):
        typical = _union(proposed if isinstance(proposed, list) else [])
        for index, item in enumerate(value):
            yield from _edit_problems(schema.member(index), item, typical, (*path, index))
    elif isinstance(value, dict):
        before = proposed if isinstance(proposed, dict) else {}
        for key in dict.fromkeys([*value, *before]):
            member, old, new = schema.member(key), before.get(key, MISSING), value.get(key, MISSING)
            if old is MISSING and not schema.knows(key):
                hint = suggest(key, schema.properties).removesuffix(".")
                yield (*path, key), f"{NO_SUCH_FIELD}. {hint}".removesuffix(". ")
            elif proposed is not None and is_read_only(member, path) and _differ(old, new):
                yield (*path, key), "it cannot be changed"
            else:
                yield from _edit_problems(
                    member, new, None if proposed is None else old, (*path, key)
                )
    elif isinstance(value, str) and not is_in_format(value, name := schema.get("format", "")):
        yield path, f"{preview(value)} is not {_EXAMPLES[name]}"


def _differ(old: Any, new: Any) -> bool:
    return fingerprint(old) != fingerprint(new)


def _union(items: list[Any]) -> Any:
    """Return one value with every field that any of the items has."""
    members: dict[str, list[Any]] = {}
    for item in items:
        for key, member in item.items() if isinstance(item, dict) else ():
            members.setdefault(key, []).append(member)
    if members:
        return {key: _union(found) for key, found in members.items()}
    return [inner for item in items if isinstance(item, list) for inner in item]


def is_in_format(text: str, name: str) -> bool:
    return _FORMATS.conforms(text, name)


def is_read_only(schema: FieldSchema, path: KeyPath) -> bool:
    """Inside a list `readOnly` is not applied, because items can be added and reordered."""
    return bool(schema.get("readOnly")) and not any(isinstance(step, int) for step in path)
