"""Export of a workspace as an ordinary git repository."""

import tempfile
from pathlib import Path

from cerebrum.errors import ErrorCode, InputError
from cerebrum.payloads.workspace import Workspace
from cerebrum.workspace.git import join_nul
from cerebrum.workspace.history import GitHistory, create_repository, state_of
from cerebrum.workspace.ignore_rules import is_generated, virtualenvs
from cerebrum.workspace.leases import wipe


def check_target(target: Path) -> None:
    try:
        has_files = (target.exists() or target.is_symlink()) and any(target.iterdir())
    except OSError as error:
        raise _export_error(target, error.strerror) from None
    if has_files:
        raise _export_error(target, "it is not empty")


async def export(history: GitHistory, workspace: Workspace, target: Path) -> None:
    check_target(target)
    try:
        target.mkdir(parents=True, exist_ok=True)
        (target / ".git").mkdir()
    except OSError as error:
        raise _export_error(target, error.strerror) from None
    try:
        await _write_repository(history, workspace, target.resolve())
    except BaseException:
        for written in target.iterdir():
            wipe(written)
        raise


async def _write_repository(history: GitHistory, workspace: Workspace, target: Path) -> None:
    git = await create_repository(target / ".git", history.shallow)
    with tempfile.TemporaryFile(dir=history.folder) as pack:
        revisions = f"{workspace.commit}\n".encode()
        await history.git.run("pack-objects", "--revs", "--stdout", stdin=revisions, stdout=pack)
        pack.seek(0)
        await git.run("index-pack", "--stdin", stdin=pack)
    await git.run("update-ref", f"refs/heads/{workspace.branch}", workspace.commit)
    await git.run("symbolic-ref", "HEAD", f"refs/heads/{workspace.branch}")
    await git.run("config", "core.bare", "false")
    await git.with_env(GIT_WORK_TREE=target).run("read-tree", "--reset", "-u", "HEAD")
    (git.folder / "info/attributes").unlink()
    await _write_ignored(history, workspace, target)


async def _write_ignored(history: GitHistory, workspace: Workspace, target: Path) -> None:
    """Write the ignored files, which a job may have been asked for, but no dependencies."""
    state = state_of(workspace)
    files = await history.git.ignored_entries(state, workspace.commit)
    ignored = [path for path in files if not is_generated(path)]
    installed = tuple(f"{folder}/" for folder in virtualenvs(ignored))
    if paths := [path for path in ignored if not path.startswith(installed)]:
        with tempfile.TemporaryDirectory(dir=history.folder) as scratch:
            git = history.git.with_env(GIT_WORK_TREE=target, GIT_INDEX_FILE=Path(scratch, "index"))
            await git.run("read-tree", state)
            await git.run("checkout-index", "-z", "--stdin", stdin=join_nul(paths))


def _export_error(target: Path, reason: str | None) -> InputError:
    message = f"Cannot export to {target}: {reason}. Name a new or empty folder."
    return InputError(ErrorCode.INVALID_INPUT, message)
