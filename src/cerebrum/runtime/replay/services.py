"""The services of a replay: the production ones, except where those would reach outside."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from cerebrum.activities.services import Services
from cerebrum.errors import ErrorCode
from cerebrum.evals.replay.model_client import ReplayClient
from cerebrum.evals.replay.player import Player
from cerebrum.llm.config import Config
from cerebrum.llm.provider_client import ProviderClient
from cerebrum.payloads.activities.core import FilesRequest
from cerebrum.payloads.messages import ToolSpec
from cerebrum.plugins.loader import Plugins
from cerebrum.sandbox.shell import Ran, Shell
from cerebrum.settings import Environment
from cerebrum.spec.names import matches_tool
from cerebrum.store.database import Database
from cerebrum.store.redis.rate_limits import CallPermit, RateLimiter
from cerebrum.tools.base import Tool, ToolContext, ToolError
from cerebrum.tools.toolbox import Toolbox
from cerebrum.workspace.workspaces import Workspaces


class ReplayServices(Services):
    """Its relay is never run, so no event or token reaches Redis."""

    def __init__(
        self, database: Database, config: Config, env: Environment, player: Player, folder: Path
    ) -> None:
        self._fixed = config, env
        models = ProviderClient() if player.is_live else ReplayClient(player)
        super().__init__(database, env["REDIS_URL"], config, models)
        self.player, self.folder = player, folder
        self.bundle = player.bundle
        """The scenarios as this replay runs them."""
        self.team_env = env
        """Where the team's files are. An offline replay's own environment names none."""
        self.workspaces = Workspaces(database, folder / "workspaces")
        if not player.is_live:
            self.toolbox = _RecordedToolbox(player)
            self.rate_limiter = _NoRateLimits(self._redis)

    def reread_config(self) -> tuple[Config, Environment]:
        self.env = dict(self._fixed[1])
        return self._fixed

    def shell(self, root: Path, request: FilesRequest, in_sandbox: bool) -> Shell:
        return _OfflineShell(**vars(super().shell(root, request, in_sandbox)), projects=self.folder)

    async def drain(self) -> None:
        for task in self.leased:
            task.cancel()
        await self.models.aclose()
        await self.toolbox.aclose()
        await self._redis.aclose()


@dataclass(frozen=True, kw_only=True)
class _OfflineShell(Shell):
    """A shell with network access only to install dependencies, which sees no project file."""

    projects: Path

    async def run(self, *args: Any, **options: Any) -> Ran:
        network = self.network and not self.root.is_relative_to(self.projects)
        return await Shell.run(replace(self, network=network), *args, **options)


class _NoRateLimits(RateLimiter):
    async def admit(self, *_: Any, **__: Any) -> CallPermit:
        return CallPermit("", [], report_success=False)

    async def report(self, *_: Any, **__: Any) -> None:
        """A recorded failure says nothing about the provider today."""


class _RecordedToolbox(Toolbox):
    def __init__(self, player: Player) -> None:
        super().__init__()
        self._player = player

    async def find(self, name: str, plugins: Plugins, env: Environment) -> Tool:
        if "." not in name or name in plugins.tools:
            return await super().find(name, plugins, env)
        # Even listing an MCP server's tools would start it.
        unlisted = ToolSpec(name=name, description="", parameters={"type": "object"})
        return Tool(self._player.cassette.tool_specs.get(name, unlisted), _reject, "acts_outside")

    async def matching(self, pattern: str, env: Environment) -> list[str]:
        recorded = self._player.cassette.tool_specs
        return sorted(name for name in recorded if matches_tool(name, [pattern]))


async def _reject(arguments: dict[str, Any], setting: ToolContext) -> Any:
    raise ToolError(ErrorCode.NOT_RECORDED, "A replay calls no outside tool.")
