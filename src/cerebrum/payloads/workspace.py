"""References to a job's workspace, as workflow code holds them."""

from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel

from cerebrum.payloads.base import Payload
from cerebrum.payloads.value import Author

WithoutSandbox = Literal["ask", "allow", "deny"]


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


class WorkingFiles(Payload):
    """The current workspace, and the models that changed it. Each fan-out child has a copy."""

    workspace: Workspace | None = None
    authors: list[Author] = []

    def advance(self, workspace: Workspace | None, authors: Iterable[Author]) -> None:
        if workspace and workspace != self.workspace:
            self.workspace = workspace
            self.authors = list(dict.fromkeys([*self.authors, *authors]))


class FileChange(BaseModel, frozen=True):
    path: str
    change: Literal["created", "modified", "deleted"]
