"""The activities with outside effects: tools, workspaces and deployment."""

from typing import Self

from pydantic import Field

from cerebrum.errors import CerebrumError
from cerebrum.payloads.activities.core import ActivityDef, ActivityRequest, FilesRequest
from cerebrum.payloads.base import Payload
from cerebrum.payloads.job import Fault, Project
from cerebrum.payloads.value import Value
from cerebrum.payloads.workspace import FileChange, Workspace
from cerebrum.util.values import is_none


class Outage(Payload):
    """A tool's service is down or throttling, and the call may safely be made again."""

    service: str
    throttled: bool = False
    retry_after_s: float | None = None


class EffectResult(Payload):
    """The result of an effect: anything that an activity does or reads outside the job."""

    output: Value | None = None
    error: Fault | None = None
    workspace: Workspace | None = None
    changes: list[FileChange] = []
    sources: list[str] = []
    warnings: list[Fault] = []
    outage: Outage | None = None
    """Set with `error` if the error is likely to be temporary."""
    skip_wait: bool = False
    """Whether the next try can follow at once, as in a replay, where waiting changes nothing."""
    simulated: str | None = Field(None, exclude_if=is_none)
    """Set if an experiment did not run it: a sentence that says so."""

    def require(self) -> Self:
        """Raise the error if there is one, and otherwise return self."""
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
    for_model: bool = False
    """Whether a model made the call, in a tool loop."""
    visits: list[int] = []
    """As in `JobState`. A write is sent once for each visit."""
    may_repeat: bool = False
    """Whether a person has agreed that a write is sent again."""


class OpenWorkspaceRequest(ActivityRequest):
    path: str
    project: Project | None


class MergeRequest(ActivityRequest):
    base: Workspace
    children: list[tuple[str, Workspace]]
    starts: dict[str, Workspace] = {}
    """By label, where a child began if that was after its dependencies and not at `base`."""


class DeployRequest(ActivityRequest):
    path: str
    workspace: Workspace


RUN_TOOL = ActivityDef("run_tool", ToolRequest, EffectResult)
OPEN_WORKSPACE = ActivityDef("open_workspace", OpenWorkspaceRequest, EffectResult)
MERGE_WORKSPACES = ActivityDef("merge_workspaces", MergeRequest, EffectResult)
DEPLOY = ActivityDef("deploy", DeployRequest, EffectResult)
