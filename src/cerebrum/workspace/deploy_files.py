"""The files that a deployment uploads: no secrets, dependencies or files outside the project."""

import base64
import os
import re
from collections.abc import Iterator
from pathlib import Path

from cerebrum import limits
from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.util.text import storable

MAX_BYTES = 7 * limits.MIB  # all files are sent in one request, as base64
MAX_FILES = 15_000

_EXCLUDED = re.compile(
    r"\.git|\.vercel|\.next|node_modules|\.?venv|__pycache__|\.npmrc|\.envrc|\.env(\..*)?|.*\.env",
    re.IGNORECASE,
)


def files_to_send(root: Path) -> list[dict[str, str]]:
    """Return the deployable files in the format of Vercel's API."""
    files: list[dict[str, str]] = []
    size = 0
    for path in _deployable_paths(root := root.resolve()):
        size += path.stat().st_size
        if size > MAX_BYTES or len(files) == MAX_FILES:
            limit = f"{MAX_BYTES / limits.MIB:g} MiB or {MAX_FILES:,} files"
            message = f"The project is over {limit}, so it was not sent. Use a deploy hook."
            raise CerebrumError(ErrorCode.DEPLOY_FAILED, message)
        name, data = path.relative_to(root).as_posix(), base64.b64encode(path.read_bytes())
        files.append({"file": storable(name), "data": data.decode(), "encoding": "base64"})
    if not files:
        raise CerebrumError(ErrorCode.DEPLOY_FAILED, "The project has no files to deploy.")
    return files


def _deployable_paths(root: Path) -> Iterator[Path]:
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(name for name in folders if not _EXCLUDED.fullmatch(name))
        for name in sorted(names):
            target = Path(os.path.realpath(path := Path(folder, name)))
            if target.is_relative_to(root) and target.is_file():
                parts = (name, *target.relative_to(root).parts)
                if not any(map(_EXCLUDED.fullmatch, parts)):
                    yield path
