"""Writing a workspace out as an ordinary git repository."""

from __future__ import annotations

import tempfile
from pathlib import Path

from cerebrum.errors import InputError
from cerebrum.payloads.workspace import Workspace
from cerebrum.workspace.git import joined
from cerebrum.workspace.history import History, create_repository, state_of
from cerebrum.workspace.ignored import environments, is_generated
from cerebrum.workspace.leases import wipe


def check_target(target: Path) -> None:
    try:
        taken = (target.exists() or target.is_symlink()) and any(target.iterdir())
    except OSError as error:
        raise _cannot(target, error.strerror) from None
    if taken:
        raise _cannot(target, "it is not empty")


async def export(history: History, workspace: Workspace, target: Path) -> None:
    check_target(target)
    try:
        target.mkdir(parents=True, exist_ok=True)
        (target / ".git").mkdir()
    except OSError as error:
        raise _cannot(target, error.strerror) from None
    try:
        await _write(history, workspace, target.resolve())
    except BaseException:
        for written in target.iterdir():
            wipe(written)
        raise


async def _write(history: History, workspace: Workspace, target: Path) -> None:
    git = await create_repository(target / ".git", history.shallow)
    with tempfile.TemporaryFile(dir=history.folder) as pack:
        wanted = f"{workspace.commit}\n".encode()
        await history.git.run("pack-objects", "--revs", "--stdout", stdin=wanted, stdout=pack)
        pack.seek(0)
        await git.run("index-pack", "--stdin", stdin=pack)
    await git.run("update-ref", f"refs/heads/{workspace.branch}", workspace.commit)
    await git.run("symbolic-ref", "HEAD", f"refs/heads/{workspace.branch}")
    await git.run("config", "core.bare", "false")
    await git.using(GIT_WORK_TREE=target).run("read-tree", "--reset", "-u", "HEAD")
    (git.folder / "info/attributes").unlink()
    await _write_ignored(history, workspace, target)


async def _write_ignored(history: History, workspace: Workspace, target: Path) -> None:
    """A job may have been asked for a file that git ignores. Dependencies can be installed anew."""
    state = state_of(workspace)
    files, tracked = [await history.git.entries(each) for each in (state, workspace.commit)]
    ignored = [path for path in files if path not in tracked and not is_generated(path)]
    installed = tuple(f"{folder}/" for folder in environments(ignored))
    if paths := [path for path in ignored if not path.startswith(installed)]:
        with tempfile.TemporaryDirectory(dir=history.folder) as scratch:
            git = history.git.using(GIT_WORK_TREE=target, GIT_INDEX_FILE=Path(scratch, "index"))
            await git.run("read-tree", state)
            await git.run("checkout-index", "-z", "--stdin", stdin=joined(paths))


def _cannot(target: Path, reason: str | None) -> InputError:
    message = f"Cannot export to {target}: {reason}. Name a new or empty folder."
    return InputError("invalid_input", message)
