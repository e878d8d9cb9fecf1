"""The activities that prepare a job for a pull request, and open it."""

from cerebrum.payloads.activities.core import ActivityDef, ActivityRequest
from cerebrum.payloads.activities.effects import EffectResult
from cerebrum.payloads.job import Project
from cerebrum.payloads.value import Value
from cerebrum.payloads.workspace import Check, Workspace

PULL_REQUEST_EFFECT = "(pull request)"
REVIEW_EFFECT = "(review comments)"


class PreparePullRequest(ActivityRequest):
    path: str
    project: Project
    prompt: Value


class OpenPullRequest(ActivityRequest):
    path: str
    workspace: Workspace
    prompt: Value
    checks: list[Check]


PREPARE_PULL_REQUEST = ActivityDef("prepare_pull_request", PreparePullRequest, EffectResult)
"""Its output, if it has one, is the job's prompt with the review comments added."""
OPEN_PULL_REQUEST = ActivityDef("open_pull_request", OpenPullRequest, EffectResult)
"""Its output, unless the job changed nothing, holds the fields of the event."""
