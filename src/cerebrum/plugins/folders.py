"""Finds plugins folders, and detects changes to their Python files."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_IMPORTS_CEREBRUM = re.compile(
    rb"(?:^|;|\xef\xbb\xbf)[ \t]*(?:from[ \t]+|import[ \t]+(?:[\w. \t]+,[ \t]*)*)cerebrum\b",
    re.MULTILINE,
)
_NOT_SOURCE = ("__pycache__", "node_modules", "venv")
_CLOCK_STEP_NS = 2 * 10**9  # the coarsest timestamps of common file systems


@dataclass(frozen=True)
class PluginFolder:
    path: Path
    shared: bool
    """Whether another program may own the folder, so only files that import cerebrum count."""


@dataclass(frozen=True)
class FolderSnapshot:
    stamps: dict[str, tuple[int, int, int]]
    contents: dict[str, bytes | None]
    """By path within the folder; None for a file that cannot be read."""
    settled: bool
    """Whether the files were old enough that any later edit must change their stamps."""

    def modules(self, shared: bool) -> list[str]:
        """Return the top-level files and packages to import."""
        names = set()
        for file, content in self.contents.items():
            top, in_folder, _ = file.partition("/")
            if top.startswith("_") or (in_folder and f"{top}/__init__.py" not in self.contents):
                continue
            if not shared or _IMPORTS_CEREBRUM.search(content or b""):
                names.add(top.removesuffix(".py"))
        return sorted(names)


def plugin_folders(scenario_folder: Path) -> Iterator[PluginFolder]:
    """Yield the possible plugins folders for a folder of scenarios, nearest first."""
    folder = Path(os.path.abspath(scenario_folder))  # noqa: PTH100 (a symlink keeps its name)
    yield PluginFolder(folder / "plugins", shared=False)
    if folder.name == "scenarios":
        yield PluginFolder(folder.parent / "plugins", shared=True)


def take_snapshot(folder: Path, last: FolderSnapshot | None) -> FolderSnapshot:
    now = time.time_ns()
    stamps = dict(_scan(str(folder), "", frozenset()))
    if last and last.settled and stamps == last.stamps:
        return last
    settled = all(now - changed > _CLOCK_STEP_NS for changed, _, _ in stamps.values())
    return FolderSnapshot(stamps, {file: _read(folder / file) for file in stamps}, settled)


def _scan(
    folder: str, prefix: str, ancestors: frozenset[int]
) -> Iterator[tuple[str, tuple[int, int, int]]]:
    try:
        entries = [entry for entry in os.scandir(folder) if not entry.name.startswith(".")]
    except OSError:
        return
    for entry in entries:
        with suppress(OSError):  # deleted since the listing, or a broken link
            if entry.name.endswith(".py") and entry.is_file():
                stat = entry.stat()
                yield prefix + entry.name, (stat.st_ctime_ns, stat.st_mtime_ns, stat.st_size)
            elif entry.is_dir() and entry.name not in _NOT_SOURCE:
                inode = entry.stat().st_ino
                if inode not in ancestors:  # symlinks can form a loop
                    yield from _scan(entry.path, f"{prefix}{entry.name}/", ancestors | {inode})


def _read(file: Path) -> bytes | None:
    with suppress(OSError):
        return file.read_bytes()
    return None
