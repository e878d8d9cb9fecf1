"""A job's files and its diff."""

from __future__ import annotations

from urllib.parse import unquote

from fastapi import Response

from cerebrum.api.access import Back, OwnJob
from cerebrum.api.backend import Backend
from cerebrum.api.bodies import json_router
from cerebrum.api.shapes import Diff, Files
from cerebrum.errors import InputError
from cerebrum.payloads.workspace import Workspace
from cerebrum.store.queries import JobRow

router = json_router("files")
_BYTES = "application/octet-stream"
# A model wrote the file, so no browser may take it for one of this site's pages.
_DOWNLOAD = {"Content-Disposition": "attachment", "X-Content-Type-Options": "nosniff"}


@router.get("/jobs/{job_id}/files")
async def list_files(backend: Back, job: OwnJob) -> Files:
    """The paths in the job's latest commit."""
    workspace = await _workspace(backend, job)
    return Files(**await backend.workspaces.view(workspace, ("branch", "files")))


@router.get("/jobs/{job_id}/diff")
async def get_diff(backend: Back, job: OwnJob) -> Diff:
    """What the job has changed since it began."""
    workspace = await _workspace(backend, job)
    return Diff(**await backend.workspaces.view(workspace, ("branch", "diff")))


@router.get(
    "/jobs/{job_id}/files/{path:path}",
    response_class=Response,
    responses={200: {"content": {_BYTES: {}}}},
)
async def get_file(backend: Back, job: OwnJob, path: str) -> Response:
    """One file, as it is. For a link, that is its target's name."""
    content = await backend.workspaces.read(await _workspace(backend, job), unquote(path))
    if content is None:
        raise InputError("not_found", "The job has no such file.")
    return Response(content, headers=_DOWNLOAD, media_type=_BYTES)


async def _workspace(backend: Backend, job: JobRow) -> Workspace:
    if workspace := await backend.client.workspace(job.job_id):
        return workspace
    raise InputError("not_found", "The job has no workspace.")
