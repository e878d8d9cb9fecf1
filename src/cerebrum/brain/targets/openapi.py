"""The target of an OpenAPI pack's operation: one request to a connection.

Its fields come from a document that someone else wrote, so no variable in them is ever expanded.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal
from urllib.parse import quote
from uuid import uuid4

from cerebrum.brain.targets.base import BuiltInKind, TargetResources, TargetTraits, TimedSpec
from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.plugins.api import register_target
from cerebrum.spec.scenario import StrictModel
from cerebrum.util.urls import READ_METHODS, HttpMethod
from cerebrum.util.values import as_text, preview

KIND = "openapi_operation"
FORM = "application/x-www-form-urlencoded"
SLOT = re.compile(r"\{([^{}/]+)\}")


class RequestParameter(StrictModel):
    place: Literal["path", "query", "header", "body", "whole_body"]
    name: str = ""
    style: Literal["repeated", "joined", "deep", "json"] = "repeated"
    """How a list or an object is written in a query or a form."""
    delimiter: str = ","


class OperationSpec(TimedSpec):
    connection: str
    method: HttpMethod
    path: str
    parameters: dict[str, RequestParameter] = {}
    """Where each argument goes."""
    media_type: str | None = None
    """That of the body, if it has one."""
    read_only: bool | None = None

    @property
    def changes(self) -> bool:
        return self.method not in READ_METHODS if self.read_only is None else not self.read_only


@register_target(KIND)
class OperationKind(BuiltInKind[OperationSpec]):
    model = OperationSpec

    async def traits(self, spec: OperationSpec, resources: TargetResources) -> TargetTraits:
        from cerebrum.tools.config import check_connection

        check_connection(spec.connection, spec.method, resources.context.env)
        return TargetTraits(spec.changes)

    async def run(self, call: Any) -> Any:
        from cerebrum.tools.connection_tools import level_tool

        spec = self.spec(call.fields)
        context = replace(call.resources.context, idempotency_key=str(uuid4()))
        tool = level_tool(spec.connection, context.env)
        reply = await tool.run(build_request(spec, call.arguments), context)
        if reply["body"] is None:
            return {key: reply[key] for key in ("status", "omitted") if key in reply}
        return reply["body"]


def build_request(spec: OperationSpec, arguments: dict[str, Any]) -> dict[str, Any]:
    """Return the request in the form that an `http` level gives it."""
    parts: dict[str, dict[str, Any]] = {"path": {}, "query": {}, "header": {}, "body": {}}
    body: Any = None
    for argument, parameter in spec.parameters.items():
        if (value := arguments.get(argument)) is None:
            continue
        if parameter.place == "whole_body":
            body = value
        elif parameter.place == "body" and spec.media_type != FORM:
            parts["body"][parameter.name] = value
        elif parameter.place in ("path", "header"):
            is_json = parameter.style == "json"
            parts[parameter.place][parameter.name] = as_text(value) if is_json else _join(value)
        else:
            parts[parameter.place].update(_form_fields(parameter, value))
    if any(parameter.place == "body" for parameter in spec.parameters.values()):
        body = parts["body"]
    # Some documents tell two operations on one path apart by a fragment, which is never sent.
    template = spec.path.partition("#")[0]
    return {
        "method": spec.method,
        "path": SLOT.sub(lambda slot: _segment(slot[1], parts["path"].get(slot[1], "")), template),
        "query": parts["query"],
        "headers": parts["header"] | {"Content-Type": None if body is None else spec.media_type},
        "body": body,
    }


def _segment(name: str, text: str) -> str:
    from cerebrum.tools.connection_requests import climbs_path

    if text.strip() in ("", ".") or climbs_path(text):
        message = f"`{name}` cannot be {preview(text)} in a path."
        raise CerebrumError(ErrorCode.INVALID_ARGUMENTS, message)
    return quote(text, safe="")


def _form_fields(parameter: RequestParameter, value: Any) -> Iterator[tuple[str, Any]]:
    if parameter.style == "deep":
        yield from _bracketed(parameter.name, value)
    elif parameter.style == "json":
        yield parameter.name, as_text(value)
    elif parameter.style == "joined":
        yield parameter.name, _join(value, parameter.delimiter)
    elif isinstance(value, dict):
        yield from value.items()
    else:
        yield parameter.name, value


def _bracketed(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _bracketed(f"{name}[{key}]", item)
    else:
        yield name, value


def _join(value: Any, delimiter: str = ",") -> str:
    if isinstance(value, dict):
        value = [each for pair in value.items() for each in pair]
    return delimiter.join(map(as_text, value)) if isinstance(value, list) else as_text(value)
