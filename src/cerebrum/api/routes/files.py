"""Routes that read a job's files and diff."""

from urllib.parse import unquote

from fastapi import Response

from cerebrum.api.backend import Backend
from cerebrum.api.dependencies import BackendDep, OwnJob
from cerebrum.api.json_router import create_json_router
from cerebrum.api.schemas import Diff, Files
from cerebrum.errors import ErrorCode, InputError
from cerebrum.payloads.job_row import JobRow
from cerebrum.payloads.workspace import Workspace

router = create_json_router("files")
_BYTES = "application/octet-stream"
# A model wrote the file, so a browser must not render it as a page of this site.
_DOWNLOAD_HEADERS = {"Content-Disposition": "attachment", "X-Content-Type-Options": "nosniff"}


@router.get("/jobs/{job_id}/files")
async def list_files(backend: BackendDep, job: OwnJob) -> Files:
    """The paths in the job's latest commit."""
    workspace = await _require_workspace(backend, job)
    return Files(**await backend.workspaces.view(workspace, ("branch", "files")))


@router.get("/jobs/{job_id}/diff")
async def get_diff(backend: BackendDep, job: OwnJob) -> Diff:
    """What the job has changed since it began."""
    workspace = await _require_workspace(backend, job)
    patches = await backend.workspaces.patches(workspace)
    return Diff(branch=workspace.branch, diff="".join(patch.text for patch in patches))


@router.get(
    "/jobs/{job_id}/files/{path:path}",
    response_class=Response,
    responses={200: {"content": {_BYTES: {}}}},
)
async def get_file(backend: BackendDep, job: OwnJob, path: str) -> Response:
    """Download one file. For a symbolic link, the content is the name of its target."""
    content = await backend.workspaces.read(await _require_workspace(backend, job), unquote(path))
    if content is None:
        raise InputError(ErrorCode.NOT_FOUND, "The job has no such file.")
    return Response(content, headers=_DOWNLOAD_HEADERS, media_type=_BYTES)


async def _require_workspace(backend: Backend, job: JobRow) -> Workspace:
    if workspace := await backend.client.workspace(job.job_id):
        return workspace
    raise InputError(ErrorCode.NOT_FOUND, "The job has no workspace.")
