"""A job's files, and its diff."""

from __future__ import annotations

import re
from dataclasses import dataclass
from urllib.parse import unquote

from fastapi import Request, Response

from cerebrum.api import files
from cerebrum.api.access import Back, OwnJob
from cerebrum.api.backend import Backend
from cerebrum.api.pages.rendering import page_router, render
from cerebrum.payloads.workspace import Workspace

router = page_router()
_SIGNS = {"+": "added", "-": "removed", "@": "hunk"}


@dataclass(frozen=True)
class Patch:
    path: str
    lines: list[tuple[str, str]]
    """Each one's kind and text."""


@dataclass(frozen=True)
class Changes:
    branch: str
    paths: list[str]
    patches: list[Patch]


async def changes_in(backend: Backend, workspace: Workspace) -> Changes:
    view = await backend.workspaces.view(workspace, ("files", "diff"))
    parts = re.split(r"(?m)^(?=diff --git )", view["diff"])
    return Changes(workspace.branch, view["files"], [_patch(part) for part in parts if part])


def _patch(text: str) -> Patch:
    head, *lines = text.removesuffix("\n").split("\n")
    # A rename, or a binary file, has no hunk: its header is all that there is to show.
    first = next((number for number, line in enumerate(lines) if line.startswith("@@")), 0)
    shown = [(_SIGNS.get(line[:1], "same"), line) for line in lines[first:]]
    return Patch(head.rpartition(" b/")[2], shown)


@router.get("/jobs/{job_id}/files")
async def files_page(request: Request, backend: Back, job: OwnJob) -> Response:
    workspace = await backend.client.workspace(job.job_id)
    changes = workspace and await changes_in(backend, workspace)
    return await render(request, "files", job=job, changes=changes)


@router.get("/jobs/{job_id}/files/{path:path}")
async def file_page(request: Request, backend: Back, job: OwnJob, path: str) -> Response:
    content = bytes((await files.get_file(backend, job, path)).body)
    text = None if b"\0" in content else content.decode(errors="replace")
    return await render(request, "file", job=job, path=unquote(path), text=text, size=len(content))
