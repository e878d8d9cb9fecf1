"""Static types of the values that conditions and templates read."""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field
from typing import Any

from cerebrum.spec import names
from cerebrum.spec.conditions.evaluator import json_type
from cerebrum.spec.paths import KeyPath, format_path
from cerebrum.spec.problems import did_you_mean, quoted, suggest
from cerebrum.spec.scenario import GateLevel, LlmLevel, VerifyLevel
from cerebrum.spec.templates.renderer import is_template
from cerebrum.spec.validation.draft import Draft, LocatedLevel

_SCHEMA_TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")


@dataclass(frozen=True)
class Shape:
    types: frozenset[str] = frozenset()
    """The JSON types that the value can have. Empty when that is not known."""
    fields: Mapping[str, Shape] = field(default_factory=dict)
    closed: bool = False
    items: Shape | None = None
    values: tuple[Any, ...] | None = None

    def may_be(self, *types: str) -> bool:
        return not self.types or not self.types.isdisjoint(types)

    def __str__(self) -> str:
        return " or ".join(sorted(self.types)) or "any value"


def shape_of(kind: str, *values: Any) -> Shape:
    return Shape(frozenset({kind}), values=values or None)


def record(fields: Mapping[str, Shape], closed: bool = True) -> Shape:
    return Shape(frozenset({"object"}), fields, closed)


ANY, TEXT, NUMBER, BOOLEAN = Shape(), shape_of("string"), shape_of("number"), shape_of("boolean")
DECISION = shape_of("string", "approved", "rejected", "answered")
_GATE_OUTPUT = record(dict.fromkeys(("by", "comment", "text"), TEXT))
_FILE = record({"id": TEXT, "name": TEXT, "media_type": TEXT, "bytes": NUMBER})
_TURN = record({"prompt": TEXT, "output": ANY})
_FINDING = record(
    {
        "status": shape_of("string", "pass", "fail", "error", "skipped"),
        "score": NUMBER,
        "message": TEXT,
        "findings": shape_of("array"),
    }
)
_OUTPUTS = {
    "wait": record({"data": ANY, "timed_out": BOOLEAN}),
    "http": record({"status": NUMBER, "headers": record({}, closed=False), "body": ANY}),
}


class UnresolvedPath(Exception):
    def __init__(self, message: str, fix: str, depth: int) -> None:
        self.message, self.fix = message, fix
        self.depth = depth
        """How many steps of the path resolved."""


def from_schema(schema: Any) -> Shape:
    """Return the type that a schema states directly. `$ref` and `anyOf` could only narrow it."""
    if not isinstance(schema, dict):
        return ANY
    declared, properties, values = (schema.get(key) for key in ("type", "properties", "enum"))
    listed = declared if isinstance(declared, list) else [declared]
    types = {"number" if kind == "integer" else kind for kind in listed if kind in _SCHEMA_TYPES}
    values = tuple(values) if isinstance(values, list) else None
    properties = properties if isinstance(properties, dict) else {}
    return Shape(
        frozenset(types or map(json_type, values or ())),
        {name: from_schema(inner) for name, inner in properties.items()},
        schema.get("additionalProperties") is False and "patternProperties" not in schema,
        None if "prefixItems" in schema else from_schema(schema.get("items")),
        values,
    )


def resolve(shape: Shape, path: KeyPath) -> Shape:
    for depth, step in enumerate(path):
        if not shape.may_be("array" if isinstance(step, int) else "object"):
            message = f"{format_path(path[:depth])} is of type {shape}: it has no {quoted(step)}"
            raise UnresolvedPath(message, "Check the path against the schema.", depth)
        if isinstance(step, int):
            shape = shape.items or ANY
        elif step in shape.fields or not shape.closed:
            shape = shape.fields.get(step, ANY)
        else:
            inside = f" in {format_path(path[:depth])}" if depth else ""
            message = f"unknown name {quoted(step)}{inside}"
            raise UnresolvedPath(message, suggest(step, shape.fields), depth)
    return shape


class NameScope:
    """The names that a scenario's conditions and templates can read."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._reader: LocatedLevel | None = None
        self._levels = {
            name: _level_shape(located if draft.is_intact(located.loc) else None)
            for name, located in draft.by_id.items()
        }
        self._shared = {
            "levels": record(self._levels, closed=False),
            "inputs": from_schema(draft.scenario.inputs),
            "budget": record(dict.fromkeys(names.BUDGET_FIELDS, NUMBER)),
            "files": Shape(frozenset({"array"}), items=_FILE),
            "session": Shape(frozenset({"string", "null"})),
            "history": Shape(frozenset({"array"}), items=_TURN),
        }

    def at(self, reader: LocatedLevel) -> NameScope:
        """Return the scope of one level, which can also read the siblings that it depends on."""
        scope = copy(self)
        scope._reader = reader
        return scope

    def for_when(self, has_item: bool) -> Shape:
        """Return the names that a level's own `when` can read."""
        item = {"item": ANY, "item_index": NUMBER} if has_item else {}
        return record({**_level_shape(None).fields, **self._shared, **item})

    def after(self, level_id: str) -> Shape:
        """Return the names that the edges from a level can read."""
        return record({**self._levels.get(level_id, _level_shape(None)).fields, **self._shared})

    def template(self, has_item: bool, has_role: bool = False) -> Shape:
        known = {**dict.fromkeys(names.TEMPLATE_NAMES, ANY), **self._shared}
        known["workspace"] = record(dict.fromkeys(names.WORKSPACE_FIELDS, ANY))
        hidden = [*(() if has_item else names.ITEM_NAMES), *(() if has_role else ["role"])]
        return record({name: shape for name, shape in known.items() if name not in hidden})

    def resolve(self, visible: Shape, path: KeyPath) -> Shape:
        first = str(path[0])
        is_level = first == "levels" and len(path) > 1
        if is_level and (problem := self._draft.unreadable_level(str(path[1]), self._reader)):
            raise UnresolvedPath(*problem, 1)
        try:
            return resolve(visible, path)
        except UnresolvedPath as error:
            if error.depth == 0:
                error.fix = self._fix_for_name(first, visible)
            raise

    def _fix_for_name(self, name: str, visible: Shape) -> str:
        if name in names.ITEM_NAMES:
            return "Only the levels under a for_each have an item."
        if name in self._levels:
            return f"Did you mean 'levels.{name}'?"
        if name in self._shared["inputs"].fields:
            return f"Did you mean 'inputs.{name}'?"
        return did_you_mean(name, [*visible.fields, "true", "false", "null"]) or (
            f"If it is text, put it in quotes. {suggest(name, visible.fields)}"
        )


def _values_shape(value: Any) -> Shape:
    if isinstance(value, dict):
        return record({key: _values_shape(member) for key, member in value.items()})
    return ANY if isinstance(value, str) and is_template(value) else shape_of(json_type(value))


def _level_shape(located: LocatedLevel | None) -> Shape:
    fields = {**dict.fromkeys(names.LEVEL_FIELDS, NUMBER), "verdict": TEXT, "decision": DECISION}
    fields |= {"model": TEXT, "output": ANY, "scores": record({}, closed=False)}
    fields["children"] = record(dict.fromkeys(names.CHILDREN_FIELDS, NUMBER))
    if located is None:
        return record(fields)
    level, output = located.level, ANY
    verifiers = [use.key for use in level.verifiers]
    if isinstance(level, LlmLevel):
        output = from_schema(level.reply_schema)
    elif isinstance(level, GateLevel):
        values = {"values": from_schema(level.form)} if level.form else {}
        output = record({**_GATE_OUTPUT.fields, **values})
    elif isinstance(level, VerifyLevel):
        output = record(dict.fromkeys(verifiers, _FINDING))
    elif level.kind == "set":
        output = _values_shape(level.values)
    else:
        output = _OUTPUTS.get(level.kind, ANY)
    fields["confidence"] = output.fields.get("confidence", NUMBER)
    if located.parents or level.on_fail == "continue":  # a failure leaves {error} as the output
        types = output.types and output.types | {"object"}
        output = Shape(
            types, {"error": ANY, "item": ANY, **output.fields}, output.closed, output.items
        )
    return record(fields | {"output": output, "scores": record(dict.fromkeys(verifiers, NUMBER))})
