"""A git runner that ignores the user's, the project's and the worker's git configuration."""

import asyncio
import os
import signal
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, NamedTuple, Self

from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.util.text import clip, storable

TIMEOUT_S = 1200
SUBMODULE = "160000"

_SETTINGS = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.excludesFile=/dev/null",
    "core.attributesFile=/dev/null",
    "core.protectNTFS=false",
    "core.quotePath=false",
    "core.compression=1",
    "gc.auto=0",
    "maintenance.auto=false",
)
_ISOLATED_ENV = {
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_ATTR_NOSYSTEM": "1",
    **{f"GIT_{who}_NAME": "Cerebrum" for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_EMAIL": "cerebrum@localhost" for who in ("AUTHOR", "COMMITTER")},
}


class TreeEntry(NamedTuple):
    mode: str
    oid: str


Tree = dict[str, TreeEntry]
"""A tree's files, by path."""


class GitError(CerebrumError):
    def __init__(self, stderr: str) -> None:
        super().__init__(ErrorCode.WORKSPACE_FAILED, f"git failed on the workspace: {stderr}")
        self.stderr = stderr


@dataclass(frozen=True)
class Git:
    folder: Path
    env: Mapping[str, str] = field(default_factory=lambda: _ISOLATED_ENV)
    locks: tuple[int, ...] = ()
    """Lock descriptors that git inherits, so they stay held if it outlives a killed worker."""

    def with_env(self, **env: str | Path) -> Self:
        return replace(self, env={**self.env, **{name: str(value) for name, value in env.items()}})

    async def run(
        self,
        *args: str,
        stdin: bytes | IO[bytes] = b"",
        stdout: IO[bytes] | None = None,
        ok: tuple[int, ...] = (0,),
    ) -> bytes:
        process = await self._start(args, stdin, stdout)
        try:
            async with asyncio.timeout(TIMEOUT_S):
                out, err = await process.communicate(stdin if isinstance(stdin, bytes) else None)
        except TimeoutError:
            raise GitError(f"it did not finish in {TIMEOUT_S} s") from None
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                await process.wait()
        if process.returncode not in ok:
            raise GitError(clip(" ".join(storable(os.fsdecode(err)).split()), 4000))
        return out or b""

    async def line(self, *args: str, stdin: bytes = b"") -> str:
        return os.fsdecode(await self.run(*args, stdin=stdin)).strip()

    async def entries(self, tree: str) -> Tree:
        rows = (row.split("\t", 1) for row in split_nul(await self.run("ls-tree", "-rz", tree)))
        return {path: TreeEntry(*fields.split()[::2]) for fields, path in rows}

    async def ignored_entries(self, state: str, commit: str) -> Tree:
        """Return the files that are in a state but not in its commit."""
        tracked, files = await self.entries(commit), await self.entries(state)
        return {path: entry for path, entry in files.items() if path not in tracked}

    async def write_tree(self, entries: Tree) -> str:
        rows = (f"{mode} {oid}\t{path}" for path, (mode, oid) in sorted(entries.items()))
        with tempfile.TemporaryDirectory(dir=self.folder.parent) as scratch:
            git = self.with_env(GIT_INDEX_FILE=Path(scratch, "index"))
            await git.run("update-index", "-z", "--index-info", stdin=join_nul(rows))
            return await git.line("write-tree")

    async def _start(
        self, args: tuple[str, ...], stdin: bytes | IO[bytes], stdout: IO[bytes] | None
    ) -> asyncio.subprocess.Process:
        env = {"PATH": os.environ.get("PATH", os.defpath), **self.env, "LC_ALL": "C"}
        pipe = asyncio.subprocess.PIPE
        try:
            return await asyncio.create_subprocess_exec(
                "git",
                *(word for setting in _SETTINGS for word in ("-c", setting)),
                *args,
                cwd=env.get("GIT_WORK_TREE", self.folder),
                env={**env, "GIT_DIR": str(self.folder)},
                stdin=pipe if isinstance(stdin, bytes) else stdin,
                stdout=stdout or pipe,
                stderr=pipe,
                pass_fds=self.locks,
                umask=0o022,
                # With no terminal, neither git nor ssh can ask for a password.
                start_new_session=True,
            )
        except FileNotFoundError as error:
            if error.filename != "git":
                raise
            message = "A workspace needs git, 2.32 or newer. Install it, and put it on the PATH."
            raise CerebrumError(ErrorCode.GIT_MISSING, message) from None


def changed_paths(before: Tree, after: Tree) -> set[str]:
    return {path for path, _ in before.items() ^ after.items()}


def split_nul(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def join_nul(paths: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{path}\0" for path in paths))
