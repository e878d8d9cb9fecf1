"""The base class of what users write, and the field types that several of those models share."""

import ast
import inspect
import sys
from functools import cache
from itertools import zip_longest
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from cerebrum import limits

Compute = Literal["free", "cheap", "frontier"]
Seconds = Annotated[float, Field(gt=0, le=limits.MAX_SECONDS)]
Dollars = Annotated[float, Field(ge=0, le=1e9)]


def field_descriptions(model: type[BaseModel]) -> dict[str, str]:
    """Return each field's description, or else the docstring under it, if it has either.

    Pydantic's `use_attribute_docstrings` would parse the source at the start of every command.
    """
    docstrings: dict[str, str] = {}
    for base in reversed(model.__mro__):
        if issubclass(base, StrictModel):
            docstrings |= _field_docstrings(base.__module__).get(base.__name__, {})
    fields = model.model_fields.items()
    return {name: text for name, f in fields if (text := f.description or docstrings.get(name))}


@cache
def _field_docstrings(module: str) -> dict[str, dict[str, str]]:
    """Return the docstrings of a module's fields, by class and field."""
    try:
        nodes = ast.parse(inspect.getsource(sys.modules[module])).body
    except (KeyError, OSError):  # A plugin's module may have been unloaded, or its file removed.
        return {}
    return {
        node.name: {
            ast.unparse(field.target): _docstring(following)
            for field, following in zip_longest(node.body, node.body[1:])
            if isinstance(field, ast.AnnAssign)
        }
        for node in nodes
        if isinstance(node, ast.ClassDef)
    }


def _docstring(statement: ast.stmt | None) -> str:
    match statement:
        case ast.Expr(ast.Constant(str(text))):
            return inspect.cleandoc(text)
    return ""


def _describe_properties(schema: dict[str, Any], model: type[BaseModel]) -> None:
    properties = schema.get("properties", {})
    for name, text in field_descriptions(model).items():
        if (key := model.model_fields[name].alias or name) in properties:
            properties[key]["description"] = text


class StrictModel(BaseModel):
    model_config = ConfigDict(
        strict=True,
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        serialize_by_alias=True,
        json_schema_extra=_describe_properties,
    )
