"""The pages that show a job's files and diff."""

import asyncio
import re
from dataclasses import dataclass
from urllib.parse import unquote

from fastapi import Request, Response

from cerebrum.api.backend import Backend
from cerebrum.api.dependencies import BackendDep, OwnJob
from cerebrum.api.pages.renderer import create_page_router, render
from cerebrum.api.routes import files
from cerebrum.payloads.workspace import Workspace
from cerebrum.util.text import decode

router = create_page_router()
_LINE_KINDS = {"+": "added", "-": "removed", "@": "hunk"}


@dataclass(frozen=True)
class FilePatch:
    path: str
    lines: list[tuple[str, str]]
    """The kind and text of each line."""


@dataclass(frozen=True)
class WorkspaceChanges:
    branch: str
    paths: list[str]
    patches: list[FilePatch]


async def load_changes(backend: Backend, workspace: Workspace) -> WorkspaceChanges:
    view = await backend.workspaces.view(workspace, ("files", "diff"))
    parts = re.split(r"(?m)^(?=diff --git )", view["diff"])
    patches = [_parse_patch(part) for part in parts if part]
    return WorkspaceChanges(workspace.branch, view["files"], patches)


def _parse_patch(text: str) -> FilePatch:
    head, *lines = text.removesuffix("\n").split("\n")
    # A rename or a binary file has no hunk, so its header is shown instead.
    first = next((number for number, line in enumerate(lines) if line.startswith("@@")), 0)
    classified = [(_LINE_KINDS.get(line[:1], "same"), line) for line in lines[first:]]
    return FilePatch(head.rpartition(" b/")[2], classified)


@router.get("/jobs/{job_id}/files")
async def files_page(request: Request, backend: BackendDep, job: OwnJob) -> Response:
    workspace = await backend.client.workspace(job.job_id)
    changes = workspace and await load_changes(backend, workspace)
    return await render(request, "files", job=job, changes=changes)


@router.get("/jobs/{job_id}/files/{path:path}")
async def file_page(request: Request, backend: BackendDep, job: OwnJob, path: str) -> Response:
    content = bytes((await files.get_file(backend, job, path)).body)
    decoded = await asyncio.to_thread(decode, content)
    text = None if "\0" in decoded else decoded  # A binary file is not shown.
    return await render(request, "file", job=job, path=unquote(path), text=text, size=len(content))
