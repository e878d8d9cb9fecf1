"""The `python` and `mcp` targets: a function or an MCP server's tool, called like any tool."""

from __future__ import annotations

import asyncio
import importlib
from functools import lru_cache
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field, model_validator

from cerebrum.brain.targets.base import BuiltInKind, TargetResources, TargetTraits, TimedSpec
from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.plugins.api import register_target
from cerebrum.plugins.registry import describe_error

if TYPE_CHECKING:
    from cerebrum.plugins.loader import Plugins
    from cerebrum.tools.base import Tool


class PythonSpec(TimedSpec):
    function: str = Field(min_length=1)
    module: str | None = None
    read_only: bool = False


class McpTargetSpec(TimedSpec):
    tool: str = Field(min_length=1)
    server: str | None = None
    read_only: bool | None = None

    @model_validator(mode="after")
    def _has_a_server(self) -> Self:
        if not self.server and "." not in self.tool:
            raise ValueError("give `server`, as tools.yaml names it")
        return self

    @property
    def changes(self) -> bool:
        """Whether it is known to, without asking the server."""
        return self.read_only is False


@register_target("python")
class PythonKind(BuiltInKind[PythonSpec]):
    model = PythonSpec
    aliases = {"callable": "function"}

    async def traits(self, spec: PythonSpec, resources: TargetResources) -> TargetTraits:
        tool = await self._tool(spec, resources)
        return TargetTraits(not spec.read_only, tool.spec.parameters)

    async def run(self, call: Any) -> Any:
        tool = await self._tool(self.spec(call.fields), call.resources)
        return await tool.run(call.arguments, call.resources.context)

    async def _tool(self, spec: PythonSpec, resources: TargetResources) -> Tool:
        name = f"{spec.module}:{spec.function}" if spec.module else spec.function
        return await asyncio.to_thread(_as_tool, resources.plugins, name)


@register_target("mcp")
class McpKind(BuiltInKind[McpTargetSpec]):
    model = McpTargetSpec

    async def traits(self, spec: McpTargetSpec, resources: TargetResources) -> TargetTraits:
        tool = await self._tool(spec, resources)
        read_only = tool.read_only if spec.read_only is None else spec.read_only
        return TargetTraits(not read_only, tool.spec.parameters)

    async def run(self, call: Any) -> Any:
        tool = await self._tool(self.spec(call.fields), call.resources)
        return await tool.run(call.arguments, call.resources.context)

    async def _tool(self, spec: McpTargetSpec, resources: TargetResources) -> Tool:
        name = f"{spec.server}.{spec.tool}" if spec.server else spec.tool
        return await resources.toolbox.find(name, resources.plugins, resources.context.env)


@lru_cache(maxsize=256)
def _as_tool(plugins: Plugins, name: str) -> Tool:
    from cerebrum.plugins.loader import Plugins
    from cerebrum.tools.plugin_tools import plugin_tool

    try:
        function = plugins.tools.get(name) or _import_function(name, plugins.packages)
    except (Exception, SystemExit) as error:
        message = f"the function {name!r} cannot be loaded: {describe_error(error)[1]}"
        fix = "Name it as module:function, in the plugins folder or installed for the worker."
        raise CerebrumError(ErrorCode.INVALID_CONFIG, f"{message}. {fix}") from None
    return plugin_tool(Plugins(tools={name: function}), name)


def _import_function(name: str, packages: list[str]) -> Any:
    """Import `module:function` from the first plugins package that has it, or else by its name."""
    module, _, attribute = name.rpartition(":" if ":" in name else ".")
    for full in (f"{package}.{module}" for package in packages):
        try:
            return attrgetter(attribute)(importlib.import_module(full))
        except ModuleNotFoundError as error:
            if not f"{full}.".startswith(f"{error.name}."):
                raise
    return attrgetter(attribute)(importlib.import_module(module))
