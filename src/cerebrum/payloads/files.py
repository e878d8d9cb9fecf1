from __future__ import annotations

from collections.abc import Iterable

from cerebrum.payloads.base import Payload
from cerebrum.payloads.value import Author
from cerebrum.payloads.workspace import Workspace


class Files(Payload):
    """The workspace as one line of work has it. Each child of a fan-out has its own."""

    workspace: Workspace | None = None
    authors: list[Author] = []

    def take(self, workspace: Workspace | None, authors: Iterable[Author]) -> None:
        if workspace and workspace != self.workspace:
            self.workspace = workspace
            self.authors = list(dict.fromkeys([*self.authors, *authors]))
