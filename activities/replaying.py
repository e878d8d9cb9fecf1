"""A replay's services: the real ones, except where they would reach outside."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from cerebrum.activities.services import Services
from cerebrum.evals.player import Player
from cerebrum.models.calls import ProviderError, Reply, Request, ToolSpec, Turn
from cerebrum.models.config import Config
from cerebrum.models.dispatch import input_bound
from cerebrum.models.entries import Provider
from cerebrum.payloads import steps
from cerebrum.plugins.loading import Plugins
from cerebrum.policy.ledger import reservation
from cerebrum.sandbox.shell import Ran, Shell
from cerebrum.settings import Environment
from cerebrum.store.database import Database
from cerebrum.store.traffic import Ticket, Traffic
from cerebrum.tools.api import Setting, Tool, ToolError
from cerebrum.tools.catalogue import Toolbox
from cerebrum.workspace.workspaces import Workspaces


class ReplayServices(Services):
    """Its relay is never run, so no event or token reaches Redis."""

    def __init__(
        self, database: Database, config: Config, env: Environment, player: Player, folder: Path
    ) -> None:
        self._fixed = config, env
        super().__init__(database, env["REDIS_URL"])
        self.player, self.folder = player, folder
        self.workspaces = Workspaces(database, folder / "workspaces")
        self.toolbox = _Toolbox(player)
        if player.mode != "live":
            self.traffic = _Unmetered(self._redis)

    def check_config(self) -> Config:  # type: ignore[override]  # there, it needs no instance
        return self._fixed[0]

    def reread_config(self) -> tuple[Config, Environment]:
        self.env = dict(self._fixed[1])
        return self._fixed

    async def complete(
        self, call: steps.CallRequest, provider: Provider, request: Request
    ) -> Reply:
        model = call.model
        if self.player.mode == "live":
            return await self.models.complete(provider, model, request, self.env, lambda _: None)
        # The workflow lowers a cap to what half of its hold covers, and never further than needed.
        bound = input_bound(provider, model, request)
        need = reservation(model, bound, request.max_output_tokens + 1)
        squeezed = not (need + need).within(call.ceiling)
        sent = await self.player.reply(call.path, model.id, request, squeezed=squeezed)
        if sent.failure:
            raise ProviderError(sent.failure.fault, sent.failure.message, sent.usage)
        text = sent.reply or ""
        turn = Turn(text=text, calls=sent.tool_calls) if sent.tool_calls else None
        return Reply(text, sent.usage, turn)

    def confined(self, shell: Shell) -> Shell:
        given = {field.name: getattr(shell, field.name) for field in fields(shell)}
        return _Offline(**given, projects=self.folder)

    async def drain(self) -> None:
        for task in self.leased:
            task.cancel()
        await self.models.aclose()
        await self.toolbox.aclose()
        await self._redis.aclose()


@dataclass(frozen=True, kw_only=True)
class _Offline(Shell):
    """Only the install of declared dependencies, which sees no project file, has the network."""

    projects: Path

    async def run(self, *args: Any, **options: Any) -> Ran:
        network = self.network and not self.root.is_relative_to(self.projects)
        return await Shell.run(replace(self, network=network), *args, **options)


class _Unmetered(Traffic):
    async def admit(self, *_: Any, **__: Any) -> Ticket:
        return Ticket("", [], watched=False)

    async def report(self, *_: Any, **__: Any) -> None:
        """A recorded failure says nothing about the provider today."""


class _Toolbox(Toolbox):
    def __init__(self, player: Player) -> None:
        super().__init__()
        self._player = player

    async def find(self, name: str, plugins: Plugins, env: Environment) -> Tool:
        if "." not in name or name in plugins.tools or self._player.mode == "live":
            return await super().find(name, plugins, env)
        # Even to list an MCP server's tools would start it.
        unlisted = ToolSpec(name=name, description="", parameters={"type": "object"})
        return Tool(self._player.cassette.tool_specs.get(name, unlisted), _never, "acts_outside")


async def _never(arguments: dict[str, Any], setting: Setting) -> Any:
    raise ToolError("not_recorded", "A replay calls no outside tool.")
