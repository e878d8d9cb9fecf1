"""Routes that serve the pages' styles, scripts and icon."""

import hashlib
from pathlib import Path

from fastapi import APIRouter, Response

from cerebrum.errors import ErrorCode, InputError

router = APIRouter(include_in_schema=False)
ASSETS = Path(__file__).parents[1] / "assets"
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_FILES = {file.name: file.read_bytes() for file in ASSETS.iterdir() if file.suffix in _TYPES}
_VERSION = hashlib.sha256(repr(sorted(_FILES.items())).encode()).hexdigest()[:10]
_HEADERS = {"Cache-Control": "max-age=31536000, immutable", "X-Content-Type-Options": "nosniff"}


def asset_url(name: str) -> str:
    """Return a URL that changes with the files' content, so that browsers can cache it forever."""
    return f"/assets/{name}?v={_VERSION}"


@router.get("/assets/{name}")
async def asset(name: str) -> Response:
    if name not in _FILES:
        raise InputError(ErrorCode.NOT_FOUND, "There is no such asset.")
    return Response(_FILES[name], media_type=_TYPES[Path(name).suffix], headers=_HEADERS)


@router.get("/favicon.ico")
async def icon() -> Response:
    return await asset("icon.svg")
