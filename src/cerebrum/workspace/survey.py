"""Walking a tree that untrusted code has written, and making it safe for git to read."""

from __future__ import annotations

import os
import stat
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from cerebrum.workspace.leases import wipe

_KINDS = (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)


@dataclass
class Survey:
    sizes: dict[str, int] = field(default_factory=dict)
    """Of each file and symlink."""
    folders: set[str] = field(default_factory=set)


def survey(root: Path) -> Survey:
    """Deletes what git cannot hold (a .git, pipes, sockets), and leaves only git's two modes."""
    found = Survey()
    root.chmod(0o755)
    waiting = [""]
    while waiting:
        prefix = waiting.pop()
        for entry in list(os.scandir(root / prefix)):
            about = entry.stat(follow_symlinks=False)
            kind, path = stat.S_IFMT(about.st_mode), prefix + entry.name
            if entry.name.lower() == ".git" or kind not in _KINDS:
                wipe(Path(entry))
                continue
            mode = 0o755 if kind == stat.S_IFDIR or about.st_mode & stat.S_IXUSR else 0o644
            if kind != stat.S_IFLNK and stat.S_IMODE(about.st_mode) != mode:
                Path(entry).chmod(mode)
            if kind == stat.S_IFDIR:
                found.folders.add(path)
                waiting.append(f"{path}/")
            else:
                found.sizes[path] = about.st_size
    return found


def prune(root: Path, files: Collection[str], empty_folders: Collection[str]) -> None:
    """Delete all but these."""
    found = survey(root)
    for path in found.sizes.keys() - files:
        (root / path).unlink()
    wanted = parents([*files, *empty_folders]).union(empty_folders)
    for path in sorted(found.folders - wanted, reverse=True):
        (root / path).rmdir()


def parents(paths: Iterable[str]) -> set[str]:
    folders: set[str] = set()
    for path in paths:
        while (path := path.rpartition("/")[0]) and path not in folders:
            folders.add(path)
    return folders
