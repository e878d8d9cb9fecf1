"""Keeping a model's paths inside the workspace."""

from __future__ import annotations

import os
import re
from pathlib import Path

from cerebrum.text import clip, storable
from cerebrum.tools.api import ToolError

_MOUNT = re.compile(r"^/workspace(/+|$)")
_MOST_LINKS = 40


def inside(root: Path, given: str) -> Path:
    """The real path that `given` names. Links are read as a command in the sandbox sees them."""
    if storable(given) != given:
        raise ToolError("invalid_path", "The path has a character that no file name can hold.")
    parts: list[str] = []
    waiting, links = _steps(root, given, given), 0
    while waiting:
        part = waiting.pop()
        if part == "/":
            parts = []
        elif part == "..":
            if not parts:
                raise _outside(given)
            parts.pop()
        elif is_git(part):
            message = (
                f"{clip(given, 200)} is refused: .git is off limits. Work is committed for you."
            )
            raise ToolError("invalid_path", message)
        elif (path := root.joinpath(*parts, part)).is_symlink():
            if (links := links + 1) > _MOST_LINKS:
                raise ToolError("invalid_path", f"{clip(given, 200)} is a loop of symlinks.")
            waiting += _steps(root, os.fspath(path.readlink()), given)
        else:
            parts.append(part)
    return root.joinpath(*parts)


def is_git(name: str) -> bool:
    return name.lower() == ".git"


def _steps(root: Path, path: str, given: str) -> list[str]:
    """Its parts, last first. A `/` goes back to the root."""
    # With no sandbox, commands see and print the folder's real name.
    path = f"/workspace{path[len(str(root)) :]}" if f"{path}/".startswith(f"{root}/") else path
    if path.startswith("/") and not _MOUNT.match(path):
        raise _outside(given)
    parts = [part for part in _MOUNT.sub("", path).split("/") if part not in ("", ".")]
    return parts[::-1] + ["/"] * path.startswith("/")


def _outside(given: str) -> ToolError:
    return ToolError(
        "invalid_path",
        f"{clip(given, 200)} leads outside the workspace. "
        "Give a path from the project's top folder, such as src/app.py.",
    )
