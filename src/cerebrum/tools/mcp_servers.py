"""The tools of the configured MCP servers."""

from __future__ import annotations

import asyncio
import json
import time
from collections import defaultdict
from contextlib import suppress
from functools import partial
from typing import Any

import httpx2
from mcp import types
from mcp.shared.exceptions import ConnectionClosedError, MCPError, RequestTimeoutError

from cerebrum import secrets, settings
from cerebrum.errors import InputError
from cerebrum.models.calls import ToolSpec
from cerebrum.payloads.work_steps import OUTCOME_UNKNOWN
from cerebrum.settings import Environment
from cerebrum.spec.problems import choices, quoted
from cerebrum.text import clip, storable
from cerebrum.tools.api import Setting, Tool, ToolError
from cerebrum.tools.config import server_named
from cerebrum.tools.mcp_connection import Connection, responses
from cerebrum.values import as_text, clean

_LIST_KEPT_S = 60
_MAX_ERROR_CHARS = 8_000


class Servers:
    def __init__(self) -> None:
        self._current: dict[str, Connection] = {}
        self._open: set[Connection] = set()
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def find(self, name: str, env: Environment) -> Tool:
        server, _, own_name = name.partition(".")
        connection = await self._connection(server, env, trusting=own_name)
        if not (listed := connection.tools.get(own_name)):
            message = f"The MCP server {server!r} has no tool named {quoted(own_name)}."
            raise ToolError("tool_unavailable", f"{message} {choices(own_name, connection.tools)}")
        spec = ToolSpec(
            name=name,
            description=storable(listed.description or listed.title or own_name),
            parameters=clean(listed.input_schema),
        )
        hints = listed.annotations
        is_safe = hints and (hints.read_only_hint or hints.idempotent_hint)
        return Tool(
            spec,
            partial(self._call, name, bool(is_safe)),
            "looks_outside" if is_safe else "acts_outside",
            read_only=bool(hints and hints.read_only_hint),
        )

    async def aclose(self) -> None:
        for connection in self._open:
            connection.close()
        await asyncio.gather(*(each.task for each in self._open), return_exceptions=True)

    async def _call(
        self, name: str, is_safe: bool, arguments: dict[str, Any], setting: Setting
    ) -> Any:
        server, _, own_name = name.partition(".")
        connection = await self._connection(server, setting.env)
        seen: list[httpx2.Response] = []
        before = responses.set(seen)
        try:
            async with connection.calling() as client:
                result = await client.call_tool(own_name, arguments, setting.timeout_s)
        except Exception as error:
            cause = connection.explain(error)
            is_lost = isinstance(error, ConnectionClosedError | RequestTimeoutError)
            outage = None
            if len(seen) <= 1 or is_safe:  # A call of several requests may have acted in its first.
                outage = connection.outage_in(error, seen[-1] if seen else None, is_safe=is_safe)
            if isinstance(error, MCPError) and not is_lost:
                in_doubt = seen and seen[-1].status_code >= 500 and not (is_safe or outage)
                if not in_doubt or setting.plan_format == 1:
                    raise ToolError("tool_failed", f"{name} failed: {cause}", outage) from None
            if isinstance(error, ConnectionClosedError):
                connection.retire()
            message = f"{name} gave no usable answer ({cause})."
            if is_safe or (outage and setting.plan_format >= 2):
                raise ToolError("tool_failed", message, outage) from None
            raise ToolError(OUTCOME_UNKNOWN, f"{message} It may still have acted.") from None
        finally:
            responses.reset(before)
        return _output(name, result)

    async def _connection(self, name: str, env: Environment, trusting: str = "") -> Connection:
        """One that has just answered, or that lately listed the tool `trusting`.

        A call cannot be sent twice but a listing can, so a listing finds out a dead server.
        """
        try:
            server = server_named(name, env).filled(env)
        except InputError as error:
            raise ToolError("tool_unavailable", error.message) from None
        async with self._locks[name]:
            if kept := self._current.get(name):
                if kept.server == server and await _is_usable(kept, trusting):
                    return kept
                kept.retire()
            fresh = self._current[name] = Connection(name, server, settings.config_dir(env))
            self._open.add(fresh)
            fresh.task.add_done_callback(lambda _: self._open.discard(fresh))
        try:
            await fresh.client()
        except ConnectionError as error:
            message = f"The MCP server {name!r} cannot be reached: {error}. Check tools.yaml."
            raise ToolError("tool_unavailable", message, fresh.outage) from None
        return fresh


async def _is_usable(connection: Connection, trusting: str) -> bool:
    if connection.retired:
        return False
    is_recent = time.monotonic() - connection.listed_at < _LIST_KEPT_S
    # A server that does one thing at a time could not answer a listing during a call.
    if connection.calls or (is_recent and trusting in connection.tools):
        return True
    try:
        await connection.relist()
    except Exception:
        return False
    return True


def _output(name: str, result: types.CallToolResult) -> Any:
    text = storable("\n".join(map(_as_text, result.content)))
    data = result.structured_content
    if result.is_error:
        cause = secrets.redact(text or as_text(data or "no reason was given"))
        raise ToolError("tool_failed", f"{name} failed: {clip(cause, _MAX_ERROR_CHARS)}")
    if data is None:
        return text
    # Python servers wrap what is not an object in {"result": ...}, but not in its text.
    if isinstance(data, dict) and list(data) == ["result"] and not _spells(text, data):
        data = data["result"]
    try:
        return clean(data)
    except InputError as error:
        raise ToolError("tool_failed", f"{name} gave what cannot be stored. {error}") from None


def _spells(text: str, data: Any) -> bool:
    with suppress(ValueError, RecursionError):
        return bool(json.loads(text) == data)
    return False


def _as_text(block: types.ContentBlock) -> str:
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.ResourceLink):
        return f"{block.name}: {block.uri}"
    if isinstance(block, types.EmbeddedResource):
        return getattr(block.resource, "text", f"[binary content of {block.resource.uri} left out]")
    return f"[{block.mime_type} content left out]"
