"""A connection as a tool: `http.<name>` for a model, and `http:<name>` for an `http` level."""

import asyncio
import json
import re
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import unquote

from cerebrum import limits
from cerebrum.errors import ErrorCode, InputError
from cerebrum.payloads.activities.effects import Outage
from cerebrum.payloads.messages import ToolSpec
from cerebrum.settings import Environment
from cerebrum.spec.names import CONNECTION_LEVEL_PREFIX, CONNECTION_TOOL_PREFIX
from cerebrum.tools.base import Tool, ToolContext, ToolError, tool_spec
from cerebrum.tools.config import find_connection, written_connection
from cerebrum.tools.connection_requests import REDIRECTS, climbs_path, send
from cerebrum.tools.http_requests import MAX_REPLY_BYTES, HttpReply, NoResponse
from cerebrum.util import secrets
from cerebrum.util.media_types import binary_media_type
from cerebrum.util.text import clip
from cerebrum.util.urls import READ_METHODS
from cerebrum.util.values import clean

_CREDENTIAL_HEADER = re.compile(
    r"cookie|authorization|authentication|secret|password|api-?key|session"
    r"|(?:access|auth|csrf|id|refresh|security|xsrf)-?token"
)
_TEXT_TYPE = re.compile("^text/|json|xml|yaml|javascript")
_TOO_LARGE = f"over the limit of {MAX_REPLY_BYTES // limits.MIB} MiB"


def model_tool(name: str, env: Environment) -> Tool:
    connection = written_connection(name, env)
    description = (
        f"Send an HTTP request to the service '{name}'. Its address and credentials are added for "
        f"you. Returns the status, the headers and the body. {connection.description}"
    )
    optional: dict[str, Any] = {"query": {"type": "object", "description": "Query parameters."}}
    if set(connection.methods) - set(READ_METHODS):
        optional["body"] = {"description": "The body: an object or a list, sent as JSON."}
    required = {
        "method": {"type": "string", "enum": list(connection.methods)},
        "path": {"type": "string", "description": "What follows the address, such as /orders/7."},
    }
    spec = tool_spec(CONNECTION_TOOL_PREFIX + name, description.strip(), required, optional)
    return Tool(spec, partial(_call_with_path, name), "acts_outside", is_write=_is_write)


def level_tool(name: str, env: Environment) -> Tool:
    written_connection(name, env)
    spec = ToolSpec(name=CONNECTION_LEVEL_PREFIX + name, description="", parameters={})
    return Tool(spec, partial(_call, name), "acts_outside", is_write=_is_write)


def _is_write(arguments: Any) -> bool:
    return isinstance(arguments, dict) and arguments.get("method") not in READ_METHODS


async def _call_with_path(name: str, arguments: dict[str, Any], context: ToolContext) -> Any:
    """Call with a path that nobody has escaped, which a server may decode more than once."""
    route = unquote(unquote(unquote(arguments["path"].partition("?")[0])))
    if re.match(r"\s*(https?:|[/\\]{2})", route, re.IGNORECASE):
        message = "The path must be only what follows the service's address, such as /orders/7."
        raise ToolError(ErrorCode.INVALID_ARGUMENTS, message)
    if climbs_path(route):
        raise ToolError(ErrorCode.INVALID_ARGUMENTS, "The path cannot hold `..`.")
    if context.for_model and isinstance(body := arguments.get("body"), str):
        with suppress(ValueError, RecursionError):  # Models often write an object as text.
            if isinstance(data := json.loads(body), dict | list):
                arguments = arguments | {"body": data}
    return await _call(name, arguments, context)


async def _call(name: str, arguments: dict[str, Any], context: ToolContext) -> dict[str, Any]:
    method, path, is_write = arguments["method"], arguments["path"], _is_write(arguments)
    what = f"{method} {clip(secrets.redact(path), 200) or '/'} to '{name}'"
    key = {"Idempotency-Key": context.idempotency_key} if is_write else {}
    own = {k: v for k, v in arguments.get("headers", {}).items() if v is not None}
    try:
        reply = await send(
            find_connection(name, context.env),
            method,
            path,
            query=arguments.get("query"),
            headers=key | own,
            body=arguments.get("body"),
            # Just before the caller's own timeout, which cannot tell whether anything was sent.
            timeout_s=context.timeout_s - min(0.1, context.timeout_s / 10),
        )
    except InputError as error:
        raise ToolError(error.code, f"{what} was not sent. {error.message}") from None
    except NoResponse as error:
        if is_write and error.sent:
            raise _unknown_outcome(what, str(error)) from None
        outage = error.outage and Outage(service=name)
        raise ToolError(ErrorCode.HTTP_ERROR, f"{what} failed: {error}.", outage) from None
    if reply.status not in arguments.get("accept_status", ()):
        await asyncio.to_thread(_check_status, name, what, reply, is_write)
    if reply.is_too_large and not is_write:
        message = f"The answer to {what} is {_TOO_LARGE}. Ask for less, or for a page at a time."
        raise ToolError(ErrorCode.LIMIT_EXCEEDED, message)
    headers = {k: v for k, v in reply.headers.items() if not _CREDENTIAL_HEADER.search(k)}
    return {"status": reply.status, "headers": headers} | await asyncio.to_thread(_body, reply)


def _check_status(name: str, what: str, reply: HttpReply, is_write: bool) -> None:
    status = reply.status
    # 303 tells that a write is done, and where its result is.
    is_redirect = status in REDIRECTS and not (is_write and status == 303)
    if status < 400 and not is_redirect:
        return
    answer = reply.summary
    if is_redirect:
        location = clip(secrets.redact_error(reply.headers.get("location", "")), 200)
        rule = "a write is never redirected" if is_write else "it leaves the connection, or loops"
        answer = f"HTTP {status}, a redirect to '{location}' that was not followed: {rule}"
    # Only 429 shows that a write had no effect. Proxies also answer 503 when they lose the reply.
    outage = reply.outage if status == 429 or not is_write else None
    # Services answer 302 both to a write that they have made and to one that they have not.
    if is_write and not outage and (status == 302 or (status >= 500 and reply.outage)):
        raise _unknown_outcome(what, f"it was answered with {answer}")
    message = f"{what} was answered with {answer}"
    raise ToolError(
        ErrorCode.HTTP_ERROR,
        message if message.endswith(".") else f"{message}.",
        outage and outage.model_copy(update={"service": name}),
    )


def _unknown_outcome(what: str, why: str) -> ToolError:
    message = f"{what} may or may not have taken effect, as {why}. It was not repeated."
    return ToolError(ErrorCode.OUTCOME_UNKNOWN, message)


def _body(reply: HttpReply) -> dict[str, Any]:
    """Return the output's `body`, and `omitted` if there was one that a job cannot hold."""
    content_type = reply.headers.get("content-type", "").lower()
    if reply.is_too_large:
        return {"body": None, "omitted": f"The body is {_TOO_LARGE}."}
    text = reply.text
    if not _TEXT_TYPE.search(content_type) and ("\x00" in text or binary_media_type(reply.body)):
        return {"body": None, "omitted": f"The body is {len(reply.body):,} bytes, not text."}
    if "json" in content_type or text.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError, InputError):
            return {"body": clean(json.loads(text, parse_constant=str))}
    return {"body": text or None}
