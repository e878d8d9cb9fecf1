"""What every tool takes and gives, whether built in, a plugin or on an MCP server."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from cerebrum.errors import CerebrumError
from cerebrum.models.calls import ToolSpec
from cerebrum.payloads.plan import PLAN_FORMAT
from cerebrum.payloads.work_steps import Outage
from cerebrum.settings import Environment

if TYPE_CHECKING:
    from temporalio.client import Client

    from cerebrum.sandbox.shell import Shell
    from cerebrum.store.database import Database

Reach = Literal["reads_files", "writes_files", "runs_code", "looks_outside", "acts_outside"]
"""Only a tool that `acts_outside` is unsafe to run again when its outcome is unknown."""


class ToolError(CerebrumError):
    """A call that did not work. In a tool loop, its message goes back to the model.

    `outage` is set only if the call took no effect, or is safe to repeat.
    """

    def __init__(self, code: str, message: str, outage: Outage | None = None) -> None:
        super().__init__(code, message)
        self.outage = outage


@dataclass(frozen=True)
class Setting:
    """Where one call runs."""

    tenant: str
    env: Environment
    timeout_s: float
    database: Database
    temporal: Client
    shell: Shell | None = None
    """Set for a tool that reaches files. Its `root` is the checked-out workspace."""
    plan_format: int = PLAN_FORMAT
    """What a tool says to a model is part of a fixture, so new wording needs a new format."""

    @property
    def root(self) -> Path:
        assert self.shell is not None
        return self.shell.root


@dataclass(frozen=True)
class Tool:
    spec: ToolSpec
    run: Callable[[dict[str, Any], Setting], Awaitable[Any]]
    """Takes arguments that fit `spec`, and gives text or JSON data."""
    reach: Reach
    retrieves: bool = False
    """Its result is `[{source, title, text}]`, and those sources may be cited."""
    read_only: bool = False
    """It says that it changes nothing, which is more than being safe to repeat."""
