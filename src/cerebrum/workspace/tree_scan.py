"""A scan of a folder that untrusted code has written, which also makes it safe for git."""

import os
import stat
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from cerebrum.workspace.leases import wipe

_KINDS = (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)


@dataclass
class TreeScan:
    sizes: dict[str, int] = field(default_factory=dict)
    """The size of each file and symlink, by path."""
    folders: set[str] = field(default_factory=set)


def scan_tree(root: Path) -> TreeScan:
    """List a tree. Delete what git cannot store (.git, pipes, sockets), and normalise modes."""
    scan = TreeScan()
    root.chmod(0o755)
    pending = [""]
    while pending:
        prefix = pending.pop()
        for entry in list(os.scandir(root / prefix)):
            info = entry.stat(follow_symlinks=False)
            kind, path = stat.S_IFMT(info.st_mode), prefix + entry.name
            if entry.name.lower() == ".git" or kind not in _KINDS:
                wipe(Path(entry))
                continue
            mode = 0o755 if kind == stat.S_IFDIR or info.st_mode & stat.S_IXUSR else 0o644
            if kind != stat.S_IFLNK and stat.S_IMODE(info.st_mode) != mode:
                Path(entry).chmod(mode)
            if kind == stat.S_IFDIR:
                scan.folders.add(path)
                pending.append(f"{path}/")
            else:
                scan.sizes[path] = info.st_size
    return scan


def prune(root: Path, files: Collection[str], empty_folders: Collection[str]) -> None:
    """Delete everything under `root` except these files and folders."""
    scan = scan_tree(root)
    for path in scan.sizes.keys() - files:
        (root / path).unlink()
    keep = parents([*files, *empty_folders]).union(empty_folders)
    for path in sorted(scan.folders - keep, reverse=True):
        (root / path).rmdir()


def parents(paths: Iterable[str]) -> set[str]:
    folders: set[str] = set()
    for path in paths:
        while (path := path.rpartition("/")[0]) and path not in folders:
            folders.add(path)
    return folders
