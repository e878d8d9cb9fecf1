"""Looks up a tool by name.

To add a built-in tool, list it in `files/tools.py`, `search/tools.py` or `documents.py`, and add
its name to `cerebrum.spec.names`.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING

from cerebrum.errors import ErrorCode, InputError
from cerebrum.plugins.loader import Plugins
from cerebrum.settings import Environment
from cerebrum.spec.names import (
    BUILT_IN_TOOLS,
    CONNECTION_LEVEL_PREFIX,
    CONNECTION_TOOL_PREFIX,
    DOCUMENT_TOOLS,
    is_tool_pattern,
)
from cerebrum.spec.problems import quoted, suggest
from cerebrum.tools.base import Tool, ToolError
from cerebrum.tools.config import connections_of
from cerebrum.tools.plugin_tools import plugin_tool

if TYPE_CHECKING:
    from cerebrum.tools.mcp.servers import McpPool


class Toolbox:
    """A worker's tools. It holds the connections to MCP servers and the arXiv rate limit."""

    def __init__(self) -> None:
        self._servers: McpPool | None = None

    async def find(self, name: str, plugins: Plugins, env: Environment) -> Tool:
        if name in BUILT_IN_TOOLS and (tool := self._built_ins.get(name)):
            return tool
        if name in plugins.tools:
            return plugin_tool(plugins, name)
        if name in DOCUMENT_TOOLS:
            return self._built_ins[name]
        if "." in name or name.startswith(CONNECTION_LEVEL_PREFIX):
            return await self._find_configured(name, env)
        known = suggest(name, [*BUILT_IN_TOOLS, *DOCUMENT_TOOLS, *plugins.tools])
        message = f"There is no tool named {quoted(name)}. {known}"
        raise ToolError(ErrorCode.TOOL_UNAVAILABLE, message + plugins.errors_note)

    async def expand(self, names: Iterable[str], env: Environment) -> list[str]:
        """Return the names without repeats, and with each pattern replaced by what it matches."""
        found: list[str] = []
        for name in names:
            found += await self.matching(name, env) if is_tool_pattern(name) else [name]
        return list(dict.fromkeys(found))

    async def matching(self, pattern: str, env: Environment) -> list[str]:
        if connections := connections_of(pattern, env):
            return [CONNECTION_TOOL_PREFIX + name for name in connections]
        return await self._pool().names(pattern, env)

    async def aclose(self) -> None:
        if self._servers:
            await self._servers.aclose()

    @cached_property
    def _built_ins(self) -> dict[str, Tool]:
        from cerebrum.tools import documents
        from cerebrum.tools.files.tools import TOOLS
        from cerebrum.tools.search.tools import search_tools  # it imports Temporal

        return {tool.spec.name: tool for tool in (*TOOLS, *documents.TOOLS, *search_tools())}

    def _pool(self) -> McpPool:
        from cerebrum.tools.mcp.servers import McpPool  # the SDK is slow to import

        self._servers = self._servers or McpPool()
        return self._servers

    async def _find_configured(self, name: str, env: Environment) -> Tool:
        """Return a tool of tools.yaml: a connection's or an MCP server's."""
        from cerebrum.tools.connection_tools import level_tool, model_tool

        try:
            if name.startswith(CONNECTION_LEVEL_PREFIX):
                return level_tool(name.removeprefix(CONNECTION_LEVEL_PREFIX), env)
            if connections := connections_of(name, env):
                return model_tool(connections[0], env)
            return await self._pool().find(name, env)
        except InputError as error:
            raise ToolError(ErrorCode.TOOL_UNAVAILABLE, error.message) from None
