"""The types shared by all tools: built-in, plugin and MCP."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from cerebrum.errors import CerebrumError
from cerebrum.payloads.activities.effects import Outage
from cerebrum.payloads.files import JobFile
from cerebrum.payloads.job import Fault
from cerebrum.payloads.messages import ToolSpec
from cerebrum.payloads.plan import PLAN_FORMAT
from cerebrum.sandbox.shell import Shell
from cerebrum.settings import Environment

if TYPE_CHECKING:
    from temporalio.client import Client

    from cerebrum.store.database import Database

Access = Literal["reads_files", "writes_files", "runs_code", "looks_outside", "acts_outside"]
"""Only a tool that `acts_outside` is unsafe to run again when its outcome is unknown."""


class ToolError(CerebrumError):
    """A failed tool call. In a tool loop, the model receives its message.

    `outage` is set only if the call had no effect, or is safe to repeat.
    """

    def __init__(self, code: str, message: str, outage: Outage | None = None) -> None:
        super().__init__(code, message)
        self.outage = outage


@dataclass(frozen=True)
class ToolContext:
    """The tenant, services and limits that one tool call runs with."""

    tenant: str
    env: Environment
    timeout_s: float
    database: Database
    temporal: Client
    shell: Shell | None = None
    """Set for a tool that uses the workspace. Its `root` is the checked-out workspace."""
    plan_format: int = PLAN_FORMAT
    """Fixtures store a tool's messages to the model, so new wording needs a new format."""
    for_model: bool = False
    """Whether a model made the call and will read the result, and not a level or a capability."""

    root_id: str = ""
    """The top-level job, whose files the tool may read."""
    idempotency_key: str = ""
    """The same whenever this call is repeated, and different for every other call."""
    job_files: Sequence[JobFile] = ()
    """What the tool's `find_job_files` found."""
    warnings: list[Fault] = field(default_factory=list)
    """Warnings for a person about a call that succeeded. The tool appends to this list."""

    @property
    def root(self) -> Path:
        assert self.shell is not None
        return self.shell.root


@dataclass(frozen=True)
class Tool:
    spec: ToolSpec
    run: Callable[[dict[str, Any], ToolContext], Awaitable[Any]]
    """Takes arguments that match `spec`, and returns text or JSON data."""
    access: Access
    retrieves: bool = False
    """Whether it returns `[{source, title, text}]`, whose sources may be cited."""
    read_only: bool = False
    """Whether it declares that it changes nothing, which is stronger than being safe to repeat."""
    level_arguments: dict[str, Any] = field(default_factory=dict)
    """The schemas of more arguments, which a level may give and a model is not shown."""
    find_job_files: Callable[[Any, ToolContext], Awaitable[list[JobFile]]] | None = None
    """Returns the job's files that the arguments name. If there are any, it gets no workspace."""
    is_write: Callable[[Any], bool] | None = None
    """For a connection: whether a call with these arguments is a write. Any other is a read."""

    def parameters(self, for_model: bool) -> dict[str, Any]:
        """Return the schema that a call's arguments must fit."""
        schema = self.spec.parameters
        if for_model or not self.level_arguments:
            return schema
        return schema | {"properties": schema["properties"] | self.level_arguments}


def tool_spec(
    name: str, description: str, required: dict[str, Any], optional: dict[str, Any] | None = None
) -> ToolSpec:
    """Describe a built-in tool. `required` and `optional` map arguments to their JSON Schemas."""
    parameters = {
        "type": "object",
        "properties": required | (optional or {}),
        "required": list(required),
        "additionalProperties": False,
    }
    return ToolSpec(name=name, description=description, parameters=parameters)
