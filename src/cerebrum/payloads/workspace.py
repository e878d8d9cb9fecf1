"""References to a job's workspace, as workflow code holds them."""

from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel, Field

from cerebrum.payloads.base import Payload
from cerebrum.payloads.value import Author
from cerebrum.util.values import is_empty, is_none

WithoutSandbox = Literal["ask", "allow", "deny"]


class Upstream(BaseModel, frozen=True):
    """Where the work of a job with `pull_request` goes."""

    repo: str
    """The repository's address on its forge."""
    branch: str
    """The branch that the job began from."""
    number: int | None = None
    """The pull request of that branch, if the job adds to it instead of opening one."""


class Check(Payload):
    """The latest result of one of a level's verifiers."""

    level: str
    key: str
    name: str
    status: Literal["pass", "fail", "error", "skipped", "low_score"]
    """`low_score` is the failure of a judge that only advises."""
    commit: str | None = None
    params_hash: str = ""
    """Tells apart two uses of one verifier, such as two commands."""

    @property
    def label(self) -> str:
        return f"{self.key} in '{self.level}'"


class Workspace(BaseModel, frozen=True):
    """One state of the files. It never changes, and any worker can rebuild it from Postgres."""

    name: str | None = None
    """The project's name, if the job has a project."""
    branch: str
    base: str
    """The commit that the job began from."""
    commit: str
    snapshot: str
    """The key of `commit` together with the files that git ignores, such as dependencies."""
    upstream: Upstream | None = Field(None, exclude_if=is_none)
    pull_request_url: str | None = Field(None, exclude_if=is_none)
    """Set once the job has opened a pull request, or added to one."""


class WorkingFiles(Payload):
    """The current workspace, and the models that changed it. Each fan-out child has a copy."""

    workspace: Workspace | None = None
    authors: list[Author] = []
    checks: dict[str, list[Check]] = Field({}, exclude_if=is_empty)
    """By level, for a pull request. Children's copies share this dict, so it has theirs too."""

    def advance(self, workspace: Workspace | None, authors: Iterable[Author]) -> None:
        if workspace and workspace != self.workspace:
            self.workspace = workspace
            self.authors = list(dict.fromkeys([*self.authors, *authors]))


class FileChange(BaseModel, frozen=True):
    path: str
    change: Literal["created", "modified", "deleted"]
