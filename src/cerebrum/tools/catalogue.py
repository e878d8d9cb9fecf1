"""Finding a tool by its name."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from cerebrum.errors import InputError
from cerebrum.spec.names import BUILT_IN_TOOLS
from cerebrum.spec.problems import choices, quoted
from cerebrum.text import clip
from cerebrum.tools.api import Tool, ToolError
from cerebrum.tools.functions import plugin_tool

if TYPE_CHECKING:
    from cerebrum.plugins.loading import Plugins
    from cerebrum.settings import Environment
    from cerebrum.tools.mcp_servers import Servers


class Toolbox:
    """One for each worker: it keeps the connections to MCP servers, and arXiv's pace."""

    def __init__(self) -> None:
        self._servers: Servers | None = None

    async def find(self, name: str, plugins: Plugins, env: Environment) -> Tool:
        if name in BUILT_IN_TOOLS and (tool := self._built_in(name)):
            return tool
        if name in plugins.tools:
            return plugin_tool(plugins, name)
        if "." in name:
            return await self._on_a_server(name, env)
        known = choices(name, [*BUILT_IN_TOOLS, *plugins.tools])
        message = f"There is no tool named {quoted(name)}. {known}"
        if plugins.errors:
            message += f" Some plugins failed to load: {clip('; '.join(plugins.errors), 2000)}"
        raise ToolError("tool_unavailable", message)

    async def aclose(self) -> None:
        if self._servers:
            await self._servers.aclose()

    def _built_in(self, name: str) -> Tool | None:
        if name.endswith("_search"):
            return self._searches[name]
        from cerebrum.tools.files import TOOLS

        return next((tool for tool in TOOLS if tool.spec.name == name), None)

    @cached_property
    def _searches(self) -> dict[str, Tool]:
        from cerebrum.tools.search import search_tools  # it imports Temporal

        return {tool.spec.name: tool for tool in search_tools()}

    async def _on_a_server(self, name: str, env: Environment) -> Tool:
        from cerebrum.tools.mcp_servers import Servers  # the SDK is slow to import

        self._servers = self._servers or Servers()
        try:
            return await self._servers.find(name, env)
        except InputError as error:
            raise ToolError("tool_unavailable", error.message) from None
