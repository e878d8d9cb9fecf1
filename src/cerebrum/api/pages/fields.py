"""A scenario's `inputs` schema as form fields, and those fields as inputs."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from cerebrum.errors import InputError
from cerebrum.spec.json_schemas import coerce_inputs
from cerebrum.spec.scenario import JsonSchema
from cerebrum.values import as_text, clean

Widget = Literal["text", "integer", "number", "checkbox", "choice", "lines", "json"]
_BY_TYPE: dict[str, Widget] = {
    "integer": "integer",
    "number": "number",
    "boolean": "checkbox",
    "array": "json",
    "object": "json",
}
_WHOLE = "inputs"


@dataclass(frozen=True)
class Field:
    name: str
    """In the form."""
    label: str
    widget: Widget
    help: str = ""
    required: bool = False
    default: str = ""
    choices: tuple[str, ...] = ()


def fields_of(schema: JsonSchema | None) -> list[Field]:
    """A schema that lists no properties gets one box for all of the inputs."""
    if schema is None:
        return []
    if not schema.get("properties"):
        return [Field(_WHOLE, "Inputs", "json", "An object.")]
    return [
        _field(key, member if isinstance(member, dict) else {}, key in schema.get("required", ()))
        for key, member in schema["properties"].items()
    ]


def read_inputs(schema: JsonSchema | None, form: Mapping[str, str]) -> dict[str, Any]:
    """An empty field is left out, so that its default applies."""
    typed = {}
    for field in fields_of(schema):
        text, key = form.get(field.name, ""), field.name.partition(".")[2]
        if field.widget == "checkbox" and not text and (field.required or field.default):
            text = "false"
        if not text.strip():
            continue
        if field.name == _WHOLE:
            return _object(text)
        if field.widget == "lines":
            text = json.dumps([line.strip() for line in text.split("\n") if line.strip()])
        typed[key] = text
    return coerce_inputs(schema, typed)


def _field(key: str, member: JsonSchema, required: bool) -> Field:
    widget, default = _widget(member), member.get("default")
    if widget == "lines" and isinstance(default, list):
        default = "\n".join(map(as_text, default))
    return Field(
        name=f"{_WHOLE}.{key}",
        label=member.get("title") or key,
        widget=widget,
        help=member.get("description", ""),
        required=required and default is None,
        default="" if default is None else as_text(default),
        choices=tuple(map(as_text, member.get("enum", ()))),
    )


def _widget(member: JsonSchema) -> Widget:
    items = member.get("items")
    if "enum" in member:
        return "choice"
    if member.get("type") == "array" and isinstance(items, dict) and items.get("type") == "string":
        return "lines"
    return _BY_TYPE.get(str(member.get("type")), "text")


def _object(text: str) -> dict[str, Any]:
    try:
        value = clean(json.loads(text))
    except (ValueError, RecursionError) as error:
        raise InputError("invalid_input", f"The inputs are not JSON: {error}.") from None
    if not isinstance(value, dict):
        raise InputError("invalid_input", 'The inputs must be an object, such as {"a": 1}.')
    return value
