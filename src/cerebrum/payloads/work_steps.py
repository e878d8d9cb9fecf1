"""The steps that use tools, workspaces and Vercel."""

from __future__ import annotations

from cerebrum.errors import CerebrumError
from cerebrum.payloads.base import Payload
from cerebrum.payloads.job import Fault, Project
from cerebrum.payloads.steps import FilesRequest, Step, StepRequest
from cerebrum.payloads.value import Value
from cerebrum.payloads.workspace import FileChange, Workspace

NO_SANDBOX = "no_sandbox"
OUTCOME_UNKNOWN = "outcome_unknown"


class Outage(Payload):
    """A tool's service is down or throttling, and the call may safely be made again."""

    service: str
    throttled: bool = False
    retry_after_s: float | None = None


class Outcome(Payload):
    """What came of an effect: anything that a step does or reads outside the job."""

    output: Value | None = None
    error: Fault | None = None
    workspace: Workspace | None = None
    changes: list[FileChange] = []
    sources: list[str] = []
    outage: Outage | None = None
    """Set with `error`, if that is likely to pass."""
    replayed: bool = False
    """It comes from a fixture, so nothing needs waiting for."""

    def require(self) -> Outcome:
        """Itself, unless it has an error, which is raised."""
        if self.error:
            raise CerebrumError(self.error.code, self.error.message)
        return self


class ToolRequest(FilesRequest):
    level_id: str
    path: str
    name: str
    arguments: Value
    only_find: bool = False
    """Check that the tool can be reached, and do not call it."""


class OpenWorkspaceRequest(StepRequest):
    path: str
    project: Project | None


class MergeRequest(StepRequest):
    base: Workspace
    children: list[tuple[str, Workspace]]


class DeployRequest(StepRequest):
    path: str
    workspace: Workspace


RUN_TOOL = Step("run_tool", ToolRequest, Outcome)
OPEN_WORKSPACE = Step("open_workspace", OpenWorkspaceRequest, Outcome)
MERGE_WORKSPACES = Step("merge_workspaces", MergeRequest, Outcome)
DEPLOY = Step("deploy", DeployRequest, Outcome)
