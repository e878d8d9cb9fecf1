"""A job's files, as the workflow knows them."""

from __future__ import annotations

from typing import Literal

from pydantic import BaseModel

WithoutSandbox = Literal["ask", "allow", "deny"]


class Workspace(BaseModel, frozen=True):
    """One state of the files. It never changes, and any worker can rebuild it from Postgres."""

    name: str | None = None
    """The project's, if the job has one."""
    branch: str
    base: str
    """The commit that the job began from."""
    commit: str
    snapshot: str
    """The key of `commit` together with the files that git ignores, such as dependencies."""


class FileChange(BaseModel, frozen=True):
    path: str
    change: Literal["created", "modified", "deleted"]
