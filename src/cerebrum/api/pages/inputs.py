"""The route that shows a job's input file in a browser, or downloads it."""

from urllib.parse import quote

from fastapi import APIRouter, Response

from cerebrum.api.dependencies import BackendDep, OwnJob
from cerebrum.errors import ErrorCode, InputError

# Not a page router, whose headers would stop a gate's card from framing a PDF.
router = APIRouter(include_in_schema=False)

PDF = "application/pdf"
# No SVG: it can hold scripts, as HTML can.
PICTURES = tuple(f"image/{name}" for name in ("png", "jpeg", "gif", "webp", "avif", "bmp"))
_POLICY = "default-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'self'"


@router.get("/jobs/{job_id}/inputs/{file_id}")
async def input_file(
    backend: BackendDep, job: OwnJob, file_id: str, download: bool = False
) -> Response:
    files = await backend.files.of_job(job.job_id, [file_id])
    if (file := next((file for file in files if file.id == file_id), None)) is None:
        raise InputError(ErrorCode.NOT_FOUND, "This job has no such file.")
    is_safe = file.media_type in (PDF, *PICTURES)
    disposition = "inline" if is_safe and not download else "attachment"
    headers = {
        "Content-Disposition": f"{disposition}; filename*=UTF-8''{quote(file.name, safe='')}",
        # Browsers do not run their PDF viewer in a sandbox.
        "Content-Security-Policy": _POLICY + "; sandbox" * (file.media_type != PDF),
        "X-Content-Type-Options": "nosniff",
        "Cross-Origin-Resource-Policy": "same-origin",
        "Referrer-Policy": "no-referrer",
        "Cache-Control": "no-store",
    }
    media_type = file.media_type if is_safe else "application/octet-stream"
    return Response(await backend.files.read(job.tenant, file_id), 200, headers, media_type)
