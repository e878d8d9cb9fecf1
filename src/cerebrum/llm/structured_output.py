"""Decides whether a provider can enforce a reply schema, without an error or a change of meaning.

Providers document only subsets of JSON Schema, so anything not known to work goes in the prompt.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from cerebrum.catalog.entries import SchemaSupport
from cerebrum.spec.scenario import JsonSchema

_TYPES = ("string", "number", "boolean", "null", "array", "object")
_SHAPE = {"type", "properties", "required", "additionalProperties", "items", "enum", "anyOf"}
_ANNOTATIONS = {"title", "description"}
_BOUNDS = {"minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems", "const"}
_MAX_DEPTH = 5
_MAX_SUBSCHEMAS = 100
_MAX_UNIONS = 16
_MAX_CHARS = 15_000
# A grammar spells out each repetition.
_MAX_REPEATS = 1_000


@dataclass(frozen=True)
class NativeSchema:
    schema: JsonSchema
    strict: bool
    """It is within the subset that providers enforce."""

    @property
    def annotated(self) -> bool:
        return any("description" in part for part in _subschemas(self.schema, _MAX_DEPTH))


def native_schema(schema: JsonSchema, support: SchemaSupport) -> NativeSchema | None:
    schema = {key: value for key, value in schema.items() if key not in ("$schema", "$id")}
    if support == "grammar":
        schema = _list_required(schema)
    parts = list(_subschemas(schema, _MAX_DEPTH))
    if len(parts) > _MAX_SUBSCHEMAS or len(repr(schema)) > _MAX_CHARS:
        return None
    if not all(map(_is_plain, parts)):
        return None
    if schema.get("type") != "object" or "enum" in schema or not all(map(_is_complete, parts)):
        return NativeSchema(schema, strict=False) if support == "grammar" else None
    unions = sum("anyOf" in part or isinstance(part.get("type"), list) for part in parts)
    strict = unions <= _MAX_UNIONS and all(map(_is_closed, parts))
    return NativeSchema(schema, strict) if strict or support != "closed" else None


def _subschemas(schema: Any, depth: int) -> Iterator[Any]:
    """Yield the schema and each subschema, with None for any that is nested too deep."""
    yield schema if depth >= 0 else None
    if depth < 0 or not isinstance(schema, dict):
        return
    inner = [*schema.get("properties", {}).values(), *schema.get("anyOf", [])]
    if "items" in schema:
        inner.append(schema["items"])
    for part in inner:
        yield from _subschemas(part, depth - 1)


def _is_plain(part: Any) -> bool:
    """Whether it uses only common keywords, and describes every property that it requires."""
    return (
        isinstance(part, dict)
        and part.keys() <= _SHAPE | _ANNOTATIONS | _BOUNDS
        and not part.keys().isdisjoint({"type", "enum", "anyOf", "const"})
        and not ("anyOf" in part and part.keys() - _ANNOTATIONS - {"anyOf"})
        and isinstance(part.get("additionalProperties", True), bool)
        and set(part.get("required", ())) <= part.get("properties", {}).keys()
        and all(
            part[bound] <= _MAX_REPEATS for bound in part if bound.endswith(("Length", "Items"))
        )
    )


def _is_complete(part: JsonSchema) -> bool:
    """Whether an object lists its properties, and an array its items."""
    return ("object" not in _types(part) or bool(part.get("properties"))) and (
        "array" not in _types(part) or "items" in part
    )


def _is_closed(part: JsonSchema) -> bool:
    if part.keys() & _BOUNDS or part.keys().isdisjoint({"type", "anyOf"}):
        return False
    if "enum" in part and (
        isinstance(part["type"], list) or any(isinstance(v, dict | list) for v in part["enum"])
    ):
        return False
    return "object" not in _types(part) or (
        part.get("additionalProperties") is False
        and set(part.get("required", ())) == part.get("properties", {}).keys()
    )


def _types(part: JsonSchema) -> list[str]:
    named = part.get("type", [])
    return named if isinstance(named, list) else [named]


def _list_required(schema: JsonSchema) -> JsonSchema:
    """Return the schema with every required property listed, as a grammar writes only those."""
    listed = schema.get("properties", {})
    unlisted = [name for name in schema.get("required", ()) if name not in listed]
    if not unlisted or schema.get("additionalProperties", True) is not True:
        return schema
    return {**schema, "properties": listed | {name: {"type": list(_TYPES)} for name in unlisted}}
