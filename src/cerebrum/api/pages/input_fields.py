"""Conversion from a scenario's `inputs` schema to form fields, and from a posted form to inputs."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from cerebrum.errors import ErrorCode, InputError
from cerebrum.spec.json_schema.validator import coerce_inputs
from cerebrum.spec.scenario import JsonSchema
from cerebrum.util.values import as_text, clean

Widget = Literal["text", "integer", "number", "checkbox", "choice", "lines", "json"]
_WIDGET_BY_TYPE: dict[str, Widget] = {
    "integer": "integer",
    "number": "number",
    "boolean": "checkbox",
    "array": "json",
    "object": "json",
}
_ALL_INPUTS = "inputs"


@dataclass(frozen=True)
class FormField:
    name: str
    label: str
    widget: Widget
    help: str = ""
    required: bool = False
    default: str = ""
    choices: tuple[str, ...] = ()


def form_fields(schema: JsonSchema | None) -> list[FormField]:
    """Return a field for each property, or one JSON field if the schema lists no properties."""
    if schema is None:
        return []
    if not schema.get("properties"):
        return [FormField(_ALL_INPUTS, "Inputs", "json", "An object.")]
    return [
        _build_field(key, prop if isinstance(prop, dict) else {}, key in schema.get("required", ()))
        for key, prop in schema["properties"].items()
    ]


def read_inputs(schema: JsonSchema | None, form: Mapping[str, str]) -> dict[str, Any]:
    """Return the inputs in a posted form. Empty fields are omitted, so that defaults apply."""
    values = {}
    for field in form_fields(schema):
        text, key = form.get(field.name, ""), field.name.partition(".")[2]
        if field.widget == "checkbox" and not text and (field.required or field.default):
            text = "false"
        if not text.strip():
            continue
        if field.name == _ALL_INPUTS:
            return _parse_object(text)
        if field.widget == "lines":
            text = json.dumps([line.strip() for line in text.split("\n") if line.strip()])
        values[key] = text
    return coerce_inputs(schema, values)


def _build_field(key: str, prop: JsonSchema, required: bool) -> FormField:
    widget, default = _choose_widget(prop), prop.get("default")
    if widget == "lines" and isinstance(default, list):
        default = "\n".join(map(as_text, default))
    return FormField(
        name=f"{_ALL_INPUTS}.{key}",
        label=prop.get("title") or key,
        widget=widget,
        help=prop.get("description", ""),
        required=required and default is None,
        default="" if default is None else as_text(default),
        choices=tuple(map(as_text, prop.get("enum", ()))),
    )


def _choose_widget(prop: JsonSchema) -> Widget:
    items = prop.get("items")
    if "enum" in prop:
        return "choice"
    if prop.get("type") == "array" and isinstance(items, dict) and items.get("type") == "string":
        return "lines"
    return _WIDGET_BY_TYPE.get(str(prop.get("type")), "text")


def _parse_object(text: str) -> dict[str, Any]:
    try:
        value = clean(json.loads(text))
    except (ValueError, RecursionError) as error:
        raise InputError(ErrorCode.INVALID_INPUT, f"The inputs are not JSON: {error}.") from None
    if not isinstance(value, dict):
        raise InputError(ErrorCode.INVALID_INPUT, 'The inputs must be an object, such as {"a": 1}.')
    return value
