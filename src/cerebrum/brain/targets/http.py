"""The `http` and `n8n` targets: one request, to a host that only the configuration can set."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import parse_qsl, quote, urlencode, urlsplit
from uuid import uuid4

from pydantic import field_validator, model_validator

from cerebrum.brain.registry.variables import VARIABLE, expand_variables, read_variable
from cerebrum.brain.targets.base import (
    BuiltInCall,
    BuiltInKind,
    TargetResources,
    TargetTraits,
    TimedSpec,
    schema_requiring,
)
from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.plugins.api import register_target
from cerebrum.util.urls import READ_METHODS, HttpMethod
from cerebrum.util.values import as_text

if TYPE_CHECKING:
    from cerebrum.tools.http_requests import HttpReply

_SLOT = re.compile(rf"{VARIABLE}|\{{\{{? *(\w+) *\}}?\}}")
_AFTER_HOST = re.compile(r"(https?://[^/?#]|\$\{)[^/?#]*[/?]")


class ServiceSpec(TimedSpec):
    url: str
    headers: dict[str, str] = {}
    api_key_env: str | None = None

    @field_validator("url")
    @classmethod
    def _has_a_fixed_host(cls, url: str) -> str:
        if not url.startswith(("http://", "https://", "${")):
            raise ValueError("it must start with http:// or https://")
        first = next((slot for slot in _SLOT.finditer(url) if slot[2]), None)
        if first and not _AFTER_HOST.match(url[: first.start()]):
            raise ValueError("an argument can fill part of the path or the query, never the host")
        return url

    @field_validator("headers")
    @classmethod
    def _holds_no_secret(cls, headers: dict[str, str]) -> dict[str, str]:
        from cerebrum.util.env_references import reject_secrets

        return reject_secrets(headers)


class HttpSpec(ServiceSpec):
    url: str = ""
    connection: str | None = None
    path: str = ""
    method: HttpMethod = "GET"
    body: dict[str, Any] = {}
    read_only: bool | None = None

    @field_validator("method", mode="before")
    @classmethod
    def _upper_case(cls, method: Any) -> Any:
        return method.upper() if isinstance(method, str) else method

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if bool(self.url) == bool(self.connection) or (self.url and self.path):
            raise ValueError("give either `url`, or `connection` and `path`")
        return self

    @property
    def address(self) -> str:
        return self.url or self.path

    @property
    def changes(self) -> bool:
        return self.method not in READ_METHODS if self.read_only is None else not self.read_only

    @property
    def slots(self) -> list[str]:
        return [name for _, name in _SLOT.findall(self.address) if name and name != "tenant"]


class WebhookSpec(HttpSpec):
    method: HttpMethod = "POST"

    @property
    def changes(self) -> bool:
        return not self.read_only


@register_target("http")
class HttpKind(BuiltInKind[HttpSpec]):
    model = HttpSpec
    aliases = {"json": "body", "webhook": "url", "webhook_url": "url"}

    async def traits(self, spec: HttpSpec, resources: TargetResources) -> TargetTraits:
        return TargetTraits(spec.changes, schema_requiring(spec.slots))

    async def run(self, call: Any) -> Any:
        spec = self.spec(call.fields)
        url = _fill_url(spec.address, call)
        rest = {name: value for name, value in call.arguments.items() if name not in spec.slots}
        data = rest | self._context_fields(call) | spec.body
        if spec.method in ("GET", "HEAD", "DELETE"):
            reply = await send(spec, call, spec.method, _with_query(url, data), spec.changes)
        else:
            reply = await send(spec, call, spec.method, url, spec.changes, body=data)
        with suppress(ValueError, RecursionError):
            return json.loads(reply.body, parse_constant=str)
        return reply.text or {"status": reply.status}

    def _context_fields(self, call: BuiltInCall) -> dict[str, Any]:
        return {"tenant": call.tenant} if "tenant" in call.arguments else {}


@register_target("n8n")
class N8nKind(HttpKind):
    model = WebhookSpec

    def _context_fields(self, call: BuiltInCall) -> dict[str, Any]:
        return {"prompt": call.prompt, "tenant": call.tenant, "job_id": call.job_id}


async def send(
    spec: ServiceSpec, call: BuiltInCall, method: str, url: str, changes: bool, body: Any = None
) -> HttpReply:
    """Return a 2xx reply, or raise. With a connection, `url` is the path that follows its own."""
    from cerebrum.tools import connection_requests, http_requests
    from cerebrum.tools.config import find_connection
    from cerebrum.tools.connections import Connection

    env = call.resources.context.env
    headers = {name: expand_variables(value, env) for name, value in spec.headers.items()}
    try:
        if spec.api_key_env:
            headers |= http_requests.bearer(read_variable(spec.api_key_env, env))
        if isinstance(spec, HttpSpec) and spec.connection:
            connection, path = find_connection(spec.connection, env), url
        else:
            connection, path = Connection.model_construct(url=url, headers=headers), ""
        key = {"Idempotency-Key": str(uuid4())} if changes else {}
        reply = await connection_requests.send(
            connection,
            method,
            path,
            headers=key | headers,
            body=body,
            timeout_s=spec.timeout_s,
            follow_redirects=False,
        )
        if reply.is_too_large:
            raise http_requests.NoResponse("its reply is too large", sent=True)
    except http_requests.NoResponse as error:
        if error.sent and changes:
            message = f"it may or may not have taken effect, as {error}. It was not repeated."
            raise CerebrumError(ErrorCode.OUTCOME_UNKNOWN, message) from None
        raise CerebrumError(
            ErrorCode.SERVICE_UNREACHABLE, f"its service failed: {error}."
        ) from None
    if not reply.ok:
        raise CerebrumError(ErrorCode.TARGET_FAILED, f"its service answered {reply.summary}")
    return reply


def _fill_url(template: str, call: BuiltInCall) -> str:
    values = call.arguments | {"tenant": call.tenant}

    def fill(slot: re.Match[str]) -> str:
        if slot[1]:
            return read_variable(slot[1], call.resources.context.env)
        text = as_text(values.get(slot[2], ""))
        in_path = "?" not in template[: slot.start()]
        if in_path and text in ("", ".", ".."):
            raise CerebrumError(
                ErrorCode.INVALID_ARGUMENTS, f"`{slot[2]}` cannot be '{text}' in a path."
            )
        return quote(text, safe="")

    return _SLOT.sub(fill, template)


def _with_query(url: str, data: dict[str, Any]) -> str:
    """Add `data` to the URL's query, without overriding the parameters that it has."""
    parts = urlsplit(url)
    fixed = dict(parse_qsl(parts.query, keep_blank_values=True))
    more = urlencode({name: as_text(value) for name, value in data.items() if name not in fixed})
    return parts._replace(query="&".join(filter(None, (parts.query, more)))).geturl()
