"""Resolves the paths that a model supplies, and keeps them inside the workspace."""

import os
import re
from pathlib import Path

from cerebrum.errors import ErrorCode
from cerebrum.tools.base import ToolError
from cerebrum.util.text import clip, storable

_MOUNT = re.compile(r"^/workspace(/+|$)")
_MAX_LINKS = 40


def resolve_path(root: Path, raw: str) -> Path:
    """Return the real path of `raw`. Symlinks resolve as they do in the sandbox."""
    if storable(raw) != raw:
        raise ToolError(
            ErrorCode.INVALID_PATH, "The path has a character that no file name can hold."
        )
    parts: list[str] = []
    pending, links = _split_reversed(root, raw, raw), 0
    while pending:
        part = pending.pop()
        if part == "/":
            parts = []
        elif part == "..":
            if not parts:
                raise _outside_error(raw)
            parts.pop()
        elif is_git(part):
            reason = ".git is off limits. Work is committed for you."
            raise ToolError(ErrorCode.INVALID_PATH, f"{clip(raw, 200)} is refused: {reason}")
        elif (path := root.joinpath(*parts, part)).is_symlink():
            if (links := links + 1) > _MAX_LINKS:
                raise ToolError(ErrorCode.INVALID_PATH, f"{clip(raw, 200)} is a loop of symlinks.")
            pending += _split_reversed(root, os.fspath(path.readlink()), raw)
        else:
            parts.append(part)
    return root.joinpath(*parts)


def is_git(name: str) -> bool:
    return name.lower() == ".git"


def _split_reversed(root: Path, path: str, raw: str) -> list[str]:
    """Split a path into its parts, last first. A `/` part returns to the root."""
    # With no sandbox, commands see and print the folder's real path.
    path = f"/workspace{path[len(str(root)) :]}" if f"{path}/".startswith(f"{root}/") else path
    if path.startswith("/") and not _MOUNT.match(path):
        raise _outside_error(raw)
    parts = [part for part in _MOUNT.sub("", path).split("/") if part not in ("", ".")]
    return parts[::-1] + ["/"] * path.startswith("/")


def _outside_error(raw: str) -> ToolError:
    return ToolError(
        ErrorCode.INVALID_PATH,
        f"{clip(raw, 200)} leads outside the workspace. "
        "Give a path from the project's top folder, such as src/app.py.",
    )
