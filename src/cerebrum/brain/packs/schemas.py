"""Turn the schemas of OpenAPI documents and MCP tools into small, self-contained JSON Schemas.

A result may accept more than its source does, as the service checks its own input.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from referencing import Registry, Resource
from referencing.exceptions import Unresolvable

from cerebrum.brain.packs.operations import Unsupported
from cerebrum.brain.packs.phrases import plain_text
from cerebrum.spec.regexes import compile_pattern
from cerebrum.spec.scenario import JsonSchema

_TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems")
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_DESCRIPTION_CHARS = 200
_MAX_REFERENCES = 32
# Each try is a depth, and the most subschemas that it may visit.
_TRIES = ((5, 300), (3, 300), (2, 1_000), (1, 10_000), (0, 10_000))


class _TooLarge(Exception):
    pass


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def sequence(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


class SchemaReader:
    """Reads the parts of one document. It follows references within it, and fetches nothing."""

    def __init__(self, document: dict[str, Any]) -> None:
        self._resolver = Registry().with_resource("", Resource.opaque(document)).resolver()
        self._targets: dict[str, Any] = {}
        self._visits_left = 0

    def follow(self, node: Any) -> dict[str, Any]:
        """Return what a node refers to, with the keys that stand beside its `$ref`."""
        for _ in range(_MAX_REFERENCES):
            if not isinstance(reference := mapping(node).get("$ref"), str):
                return mapping(node)
            node = self._lookup(reference) | {k: v for k, v in node.items() if k != "$ref"}
        raise Unsupported("one of its references leads back to itself")

    def arguments(self, schema: Any) -> JsonSchema:
        """Return the schema of what is sent, cut at the greatest depth that keeps it small."""
        for depth, visits in _TRIES:
            self._visits_left = visits
            with suppress(_TooLarge, RecursionError):
                return self._convert(schema, depth, ())
        return {}

    def result(self, schema: Any, depth: int = 1) -> JsonSchema:
        """Return only the types of a result and its fields. Services break their other rules."""
        try:
            node = self.follow(schema)
        except Unsupported:
            return {}
        types = _types(node)
        shape: JsonSchema = {"type": list(dict.fromkeys([*types, "null"]))} if types else {}
        if depth and types == ["array"] and mapping(node.get("items")):
            with suppress(Unsupported):
                if _types(items := self.follow(node["items"])) != ["array"]:
                    shape["items"] = self.result(items)
        elif depth and (fields := mapping(node.get("properties"))):
            shape["properties"] = {name: self.result(part, 0) for name, part in fields.items()}
        return shape

    def _lookup(self, reference: str) -> dict[str, Any]:
        if not reference.startswith("#"):
            raise Unsupported(f"it refers to another document, {plain_text(reference, 100)}")
        if reference not in self._targets:
            try:
                self._targets[reference] = self._resolver.lookup(reference).contents
            except (Unresolvable, ValueError, TypeError):
                raise Unsupported(f"{plain_text(reference, 100)} is not defined") from None
        return mapping(self._targets[reference])

    def _convert(self, schema: Any, depth: int, inside: tuple[Any, ...]) -> JsonSchema:
        self._visits_left -= 1
        if self._visits_left < 0:
            raise _TooLarge
        try:
            node = self.follow(schema)
        except Unsupported:
            return {}
        own = dict(_constraints(node))
        if (reference := mapping(schema).get("$ref")) in inside:
            return own
        inside = (*inside, reference) if reference else inside
        if depth:
            own |= self._members(node, depth - 1, inside)
        for part in sequence(node.get("allOf")):
            own = _intersect(own, self._convert(part, depth, inside))
        # `oneOf` becomes `anyOf`, since a value may fit several branches once they are cut.
        options = sequence(node.get("anyOf") or node.get("oneOf"))
        branches = [self._convert(part, depth, inside) for part in options]
        # OpenAPI 3.1 writes an optional value as a choice between it and null.
        if len(branches) == 2 and {"type": "null"} in branches:
            branches.remove({"type": "null"})
            own = _nullable(_intersect(own, branches[0]))
        elif len(branches) == 1:
            own = _intersect(own, branches[0])
        elif branches and all(branches):
            own["anyOf"] = branches
        return _nullable(own) if node.get("nullable") or node.get("x-nullable") else own

    def _members(self, node: dict[str, Any], depth: int, inside: tuple[Any, ...]) -> JsonSchema:
        found: JsonSchema = {}
        fields = {
            name: self._convert(part, depth, inside)
            for name, part in mapping(node.get("properties")).items()
        }
        if fields:
            found["properties"] = fields
        if required := [name for name in sequence(node.get("required")) if isinstance(name, str)]:
            found["required"] = list(dict.fromkeys(required))
        if "prefixItems" not in node and mapping(node.get("items")):
            found["items"] = self._convert(node["items"], depth, inside)
        if not fields and mapping(extra := node.get("additionalProperties")):
            found["additionalProperties"] = self._convert(extra, depth, inside)
        return found


def writable(schema: JsonSchema) -> JsonSchema:
    """Return a converted schema without its `readOnly` fields, which only a response has."""
    kept = dict(schema)
    if fields := schema.get("properties"):
        dropped = {name for name, part in fields.items() if part.get("readOnly")}
        kept["properties"] = {k: writable(part) for k, part in fields.items() if k not in dropped}
        if "required" in schema:
            kept["required"] = [name for name in schema["required"] if name not in dropped]
    if "items" in schema:
        kept["items"] = writable(schema["items"])
    if "anyOf" in schema:
        kept["anyOf"] = list(map(writable, schema["anyOf"]))
    return kept


def _types(node: dict[str, Any]) -> list[str]:
    declared = sequence(node.get("type")) or [node.get("type")]
    return [name for name in _TYPES if name in declared]


def _constraints(node: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield the keywords that are well formed and have no subschema.

    `default` is left to the service: sent with an update, it would reset a field unasked.
    """
    if types := _types(node):
        yield "type", types if len(types) > 1 else types[0]
    if text := plain_text(node.get("description"), _DESCRIPTION_CHARS):
        yield "description", text
    if isinstance(node.get("format"), str) and "string" in types:
        yield "format", node["format"]
    if node.get("readOnly") is True:
        yield "readOnly", True
    values = [node["const"]] if "const" in node else sequence(node.get("enum"))
    # Documents often put the values of an array's items on the array, or leave numbers unquoted.
    is_misplaced = types == ["array"] or (types == ["string"] and str not in map(type, values))
    if values and not is_misplaced:
        yield "enum", values
    yield from ((key, node[key]) for key in _COUNTS if type(node.get(key)) is int and node[key] > 0)
    for key in _BOUNDS:
        if type(bound := node.get(key)) is int or (type(bound) is float and math.isfinite(bound)):
            is_exclusive = node.get(f"exclusive{key.title()}") is True  # before OpenAPI 3.1
            yield f"exclusive{key.title()}" if is_exclusive else key, bound
    if isinstance(pattern := node.get("pattern"), str) and not pattern.startswith("/"):
        with suppress(ValueError):
            compile_pattern(pattern)
            yield "pattern", pattern


def _intersect(first: JsonSchema, second: JsonSchema) -> JsonSchema:
    """Merge the parts of an `allOf`, so that their properties can be separate arguments."""
    merged = second | first
    if "properties" in first and "properties" in second:
        ours, theirs = first["properties"], second["properties"]
        merged["properties"] = {
            name: _intersect(ours.get(name, {}), theirs.get(name, {})) for name in ours | theirs
        }
    if "required" in first and "required" in second:
        merged["required"] = list(dict.fromkeys([*first["required"], *second["required"]]))
    return merged


def _nullable(schema: JsonSchema) -> JsonSchema:
    extra = {"type": "null", "enum": None, "anyOf": {"type": "null"}}
    for key in extra.keys() & schema.keys():
        values = sequence(schema[key]) or [schema[key]]
        schema[key] = values if extra[key] in values else [*values, extra[key]]
    return schema
