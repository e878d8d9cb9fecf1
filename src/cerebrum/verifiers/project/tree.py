"""Finds the projects in a workspace, and runs commands in them."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Literal

from cerebrum import limits
from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.plugins.api import Subject
from cerebrum.sandbox.shell import Ran, Shell
from cerebrum.util.text import decode

if TYPE_CHECKING:
    from cerebrum.verifiers.project.results import SuiteResults

Check = Literal["build", "typecheck", "lint", "test"]

_NOT_SOURCE = {"node_modules", "__pycache__", "vendor", "fixtures", "__fixtures__", "testdata"}
_BUILD_OUTPUT = {"build", "dist", "coverage", "htmlcov"}
_NOT_PROJECTS = {"docs", "doc", "examples", "example", "test", "tests"}
_MANIFESTS = {"package.json", "pyproject.toml", "setup.py"}
_MAX_PROJECT_DEPTH = 2
_MAX_FILE_BYTES = 64 * limits.MIB
_PARSED_OUTPUT_BYTES = limits.MIB


@dataclass(frozen=True)
class CodeProject:
    shell: Shell
    tree: frozenset[str] = frozenset()
    """Every source file of the workspace, relative to its root."""
    folder: PurePosixPath = field(default_factory=PurePosixPath)
    only_committed: bool = False
    """Whether ignored files, such as a build's output, have been removed."""
    results: SuiteResults | None = None
    """If set, each test run adds its results here."""

    def files(self, *suffixes: str) -> list[str]:
        """Return the project's source files with these suffixes, relative to its folder."""
        prefix = f"{self.folder}/" if self.folder.parts else ""
        own = (name.removeprefix(prefix) for name in self.tree if name.startswith(prefix))
        return sorted(name for name in own if name.endswith(suffixes))

    def read(self, *names: str) -> str:
        """Return the joined text of those files that exist."""
        return "".join(self.read_optional(name) or "" for name in names)

    def read_optional(self, name: str) -> str | None:
        return read_inside(self.shell.root, str(self.folder / name))

    def has(self, name: str) -> bool:
        return os.path.lexists(self.shell.root / self.folder / name)

    async def run(self, script: str, files: Mapping[str, str] | None = None) -> Ran:
        """Run a script in the project's folder, with its own tools first on the PATH."""
        setup = (
            f"cd {shlex.quote(f'./{self.folder}')} || exit 126\n"
            'PATH="$PWD/.venv/bin:$PWD/node_modules/.bin:$PATH"\n'
        )
        shell = replace(self.shell, output_bytes=_PARSED_OUTPUT_BYTES)
        return await shell.run(setup + script, {"PYTHONHASHSEED": "0"}, files)


def root_project(subject: Subject) -> CodeProject:
    if subject.shell is None:
        raise CerebrumError(ErrorCode.CANNOT_VERIFY, "There is no workspace to run a command in.")
    return project_in(subject.shell)


def project_in(shell: Shell) -> CodeProject:
    return CodeProject(shell, _source_files(shell.root))


def find_projects(root: CodeProject, *patterns: str) -> list[CodeProject]:
    """Return a project for each outermost folder that holds a matching manifest."""
    folders = {
        path.parent
        for path in map(PurePosixPath, root.tree)
        if len(path.parts) <= _MAX_PROJECT_DEPTH + 1
        and not _NOT_PROJECTS.intersection(path.parts)
        and any(map(path.match, patterns))
    }
    outermost = (folder for folder in sorted(folders) if not folders.intersection(folder.parents))
    return [replace(root, folder=folder) for folder in outermost]


def read_inside(root: Path, name: str) -> str | None:
    """Return a file's text, or None if it is missing or a symlink leads outside `root`."""
    if not os.path.isfile(root / name):  # noqa: PTH113 (Path raises for a name that is too long)
        return None
    path = Path(os.path.realpath(root / name))
    if not path.is_relative_to(root.resolve()):
        return None
    if path.stat().st_size > _MAX_FILE_BYTES:
        limit = _MAX_FILE_BYTES // limits.MIB
        raise CerebrumError(ErrorCode.LIMIT_EXCEEDED, f"{name} is larger than {limit} MiB.")
    return decode(path.read_bytes())


def _source_files(root: Path) -> frozenset[str]:
    files: set[str] = set()
    for parent, folders, names in os.walk(root):
        here = Path(parent)
        is_top = here == root or _MANIFESTS.intersection(names)
        skipped = _NOT_SOURCE | _BUILD_OUTPUT if is_top else _NOT_SOURCE
        folders[:] = [
            name
            for name in folders
            if name[0] != "." and name not in skipped
            if not os.path.lexists(here / name / "pyvenv.cfg")
        ]
        paths = (here / name for name in names)
        files.update(str(p.relative_to(root)) for p in paths if not p.is_symlink() and p.is_file())
    return frozenset(files)
