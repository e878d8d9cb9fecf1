"""Wraps a registered Python function as a tool."""

import inspect
from collections.abc import Callable
from functools import lru_cache
from typing import Any
from urllib.error import HTTPError

from pydantic import TypeAdapter, ValidationError

from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.payloads.activities.effects import Outage
from cerebrum.payloads.messages import ToolSpec
from cerebrum.plugins.loader import Plugins
from cerebrum.plugins.registry import describe_error
from cerebrum.plugins.runner import run_tool
from cerebrum.tools.base import Tool, ToolContext, ToolError
from cerebrum.tools.http_requests import outage_of
from cerebrum.util.text import clip
from cerebrum.util.values import path_text

_MAX_CAUSES = 10


@lru_cache(maxsize=1024)
def plugin_tool(plugins: Plugins, name: str) -> Tool:
    function = plugins.tools[name]
    try:
        adapter = _arguments_adapter(function)
        parameters = adapter.json_schema()
    except Exception as error:
        message = f"The tool {name!r} needs named parameters of types that JSON can hold."
        raise ToolError(
            ErrorCode.TOOL_UNAVAILABLE, f"{message} {describe_error(error)[1]}"
        ) from None

    async def run(arguments: dict[str, Any], context: ToolContext) -> Any:
        try:
            keywords = adapter.validate_python(arguments)
            return await run_tool(plugins, name, keywords, context.timeout_s)
        except ValidationError as error:
            problems = "; ".join(f"{path_text(e['loc'])}: {e['msg']}" for e in error.errors())
            raise ToolError(ErrorCode.INVALID_ARGUMENTS, clip(problems, 2000)) from None
        except CerebrumError as error:
            outage = _find_outage(error, name) if is_safe else None
            raise ToolError(error.code, error.message, outage) from error

    spec = ToolSpec(name=name, description=inspect.getdoc(function) or name, parameters=parameters)
    is_safe = getattr(function, "safe_to_repeat", False)
    read_only = getattr(function, "read_only", False)
    return Tool(spec, run, "looks_outside" if is_safe else "acts_outside", read_only=read_only)


def _find_outage(error: BaseException, name: str) -> Outage | None:
    """Return the outage, if the function raised a connection error or an HTTP status error."""
    cause: BaseException | None = error
    for _ in range(_MAX_CAUSES):
        if (cause := cause and (cause.__cause__ or cause.__context__)) is None:
            break
        response = getattr(cause, "response", None)
        is_urllib = isinstance(cause, HTTPError)
        status = getattr(cause, "code", None) if is_urllib else getattr(response, "status_code", 0)
        if isinstance(status, int) and status:
            headers = getattr(cause if is_urllib else response, "headers", None) or {}
            return outage_of(name, status, headers.get("retry-after"))
        if isinstance(cause, ConnectionError):
            return Outage(service=name)
    return None


def _arguments_adapter(function: Callable[..., Any]) -> TypeAdapter[dict[str, Any]]:
    """Return an adapter that converts JSON arguments to the function's parameter types."""
    parameters = inspect.signature(function, eval_str=True).parameters.values()
    for parameter in parameters:
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.VAR_POSITIONAL):
            raise TypeError(f"{parameter.name} cannot be passed by name")

    def collect(**keywords: Any) -> dict[str, Any]:
        return keywords

    vars(collect)["__signature__"] = inspect.Signature(list(parameters))
    collect.__annotations__ = {
        p.name: p.annotation for p in parameters if p.annotation is not p.empty
    }
    return TypeAdapter(collect)  # type: ignore[arg-type]  # pydantic takes functions too
