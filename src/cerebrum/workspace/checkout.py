"""A workspace state checked out in a leased folder, and the saving of changes made there."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from weakref import WeakValueDictionary

from cerebrum import limits
from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.payloads.workspace import FileChange, Workspace
from cerebrum.util.secrets import redact_error
from cerebrum.util.text import storable
from cerebrum.workspace.change import ProjectChange
from cerebrum.workspace.git import SUBMODULE, GitError, Tree, changed_paths, join_nul, split_nul
from cerebrum.workspace.history import GitHistory, state_of
from cerebrum.workspace.ignore_rules import is_generated, virtualenvs
from cerebrum.workspace.inert_text import inert_line
from cerebrum.workspace.leases import run_shielded, wipe
from cerebrum.workspace.tree_scan import TreeScan, parents, prune, scan_tree

MAX_TRACKED_FILE_BYTES = 100 * limits.MIB
MAX_TRACKED_BYTES = 2048 * limits.MIB
MAX_IGNORED_BYTES = 2048 * limits.MIB
MAX_FILES = 500_000
# More changed ignored files than this are treated as build output, and are not reported.
_MAX_REPORTED_IGNORED = 10
_BY_PATH: WeakValueDictionary[Path, "Checkout"] = WeakValueDictionary()


class Checkout:
    def __init__(self, history: GitHistory, workspace: Workspace, folder: Path, lock: int) -> None:
        self.path = folder / "files"
        self._history = history
        self._workspace = workspace
        self._index = folder / "index"
        git = history.git.with_env(GIT_WORK_TREE=self.path, GIT_INDEX_FILE=self._index)
        self._git = replace(git, locks=(lock,))
        self._files: Tree = {}
        _BY_PATH[self.path] = self

    @staticmethod
    def at(path: Path) -> "Checkout | None":
        """Return the checkout that is open at `path`, for a tool that is given only the path."""
        return _BY_PATH.get(path)

    @property
    def change(self) -> ProjectChange:
        workspace = self._workspace
        return ProjectChange(
            self._git, self.path, workspace.base, workspace.commit, state_of(workspace)
        )

    async def submodule_of(self, path: str) -> str | None:
        """Return the submodule that contains the path, if any."""
        tracked = await self._git.entries(self._workspace.commit)
        submodules = (name for name, entry in tracked.items() if entry.mode == SUBMODULE)
        return next((name for name in submodules if f"{path}/".startswith(f"{name}/")), None)

    async def is_ignored(self, path: str) -> bool:
        """Whether `save` would leave this file out of the commit."""
        if path in await self._git.entries(self._workspace.commit):
            return False
        return bool(await self._filter_ignored({path}, virtualenvs(self._files)))

    async def restore(self) -> None:
        """Make the folder match the state. Only files that differ are written."""
        state = state_of(self._workspace)
        self._files = await self._history.git.entries(state)
        empty = await self._history.empty_folders(state)
        self._index.with_suffix(".lock").unlink(missing_ok=True)
        try:
            await self._reset(state, empty)
        except (OSError, GitError):
            self._index.unlink(missing_ok=True)
            await run_shielded(lambda: wipe(self.path))
            await self._reset(state, empty)

    async def save(self, message: str) -> tuple[Workspace, list[FileChange]]:
        """Store the files as they are now, with one commit if tracked ones changed."""
        history, before = self._history, self._workspace
        scan = await self._scan()
        committed = await history.git.entries(before.commit)
        submodules = {path: entry for path, entry in committed.items() if entry.mode == SUBMODULE}
        new = scan.sizes.keys() - committed.keys()
        ignored = await self._filter_ignored(new, submodules.keys() | virtualenvs(new))
        _check_size(scan, ignored, committed)
        tree = await self._write_tree(scan, submodules)
        files = await self._history.git.entries(tree)
        tracked = {path: entry for path, entry in files.items() if path not in ignored}
        tracked |= {path: entry for path, entry in submodules.items() if path in scan.folders}
        commit = before.commit
        if before.upstream:  # The message holds a model's words, and a forge will act on it.
            message = inert_line(redact_error(message))
        if tracked != committed:
            commit = await history.commit(await history.git.write_tree(tracked), [commit], message)
        empty = scan.folders - parents([*files, *scan.folders]) - files.keys()
        state = await history.state(tree, commit, empty)
        if state != state_of(before):
            await history.store(state, [state_of(before)])
        changes = _file_changes(self._files, files, committed.keys() | tracked.keys())
        self._workspace, self._files = history.advance(before, commit, state), files
        return self._workspace, changes

    async def _reset(self, state: str, empty: set[str]) -> None:
        if self.path.is_symlink():
            self.path.unlink()
        self.path.mkdir(exist_ok=True)
        await run_shielded(lambda: prune(self.path, self._files, empty))
        await self._git.run("read-tree", "--reset", "-u", state)
        for path in empty:
            (self.path / path).mkdir(parents=True, exist_ok=True)

    async def _scan(self) -> TreeScan:
        try:
            return await run_shielded(lambda: scan_tree(self.path))
        except OSError as error:
            message = f"The workspace cannot be saved, so this step is undone: {error.strerror}."
            raise CerebrumError(ErrorCode.WORKSPACE_FAILED, message) from None

    async def _filter_ignored(self, paths: set[str], folders: Collection[str]) -> set[str]:
        """Return the paths that git ignores or that are inside one of `folders`."""
        if not paths:
            return set()
        # With ./ in front, a name that starts with a colon is not read as a pattern.
        stdin = join_nul(f"./{path}" for path in sorted(paths))
        output = await self._git.run(
            "check-ignore", "--no-index", "-z", "--stdin", stdin=stdin, ok=(0, 1)
        )
        inside = tuple(f"{path}/" for path in folders)
        return {path[2:] for path in split_nul(output)} | {p for p in paths if p.startswith(inside)}

    async def _write_tree(self, scan: TreeScan, submodules: Collection[str]) -> str:
        """Write the tree file by file: `git add` would skip some, and enter nested repos."""
        untouched = scan.folders.intersection(submodules) - parents(scan.sizes)
        if gone := join_nul(self._files.keys() - scan.sizes.keys() - untouched):
            await self._git.run("update-index", "--force-remove", "-z", "--stdin", stdin=gone)
        present = join_nul(sorted(scan.sizes))
        await self._git.run("update-index", "--add", "--replace", "-z", "--stdin", stdin=present)
        return await self._git.line("write-tree")


def _check_size(scan: TreeScan, ignored: set[str], committed: Tree) -> None:
    tracked = {path: size for path, size in scan.sizes.items() if path not in ignored}
    for path, size in tracked.items():
        if size > MAX_TRACKED_FILE_BYTES and path not in committed:
            limit = MAX_TRACKED_FILE_BYTES // limits.MIB
            raise _too_large_error(
                f"{path} is over {limit} MiB, too large to commit. Ignore it in git"
            )
    if len(scan.sizes) > MAX_FILES:
        raise _too_large_error(f"it has over {MAX_FILES:,} files")
    groups = (("tracked", tracked, MAX_TRACKED_BYTES), ("ignored", ignored, MAX_IGNORED_BYTES))
    for kind, paths, limit in groups:
        by_folder: Counter[str] = Counter()
        for path in paths:
            by_folder[path.partition("/")[0]] += scan.sizes[path]
        if by_folder.total() > limit:
            raise _too_large_error(
                f"its {kind} files are over {limit // limits.MIB:,} MiB, "
                f"with the most in {by_folder.most_common(1)[0][0]}"
            )


def _too_large_error(reason: str) -> CerebrumError:
    message = f"The workspace cannot be saved, so this step is undone: {storable(reason)}."
    return CerebrumError(ErrorCode.WORKSPACE_TOO_LARGE, message)


def _file_changes(before: Tree, after: Tree, tracked: set[str]) -> list[FileChange]:
    changed = changed_paths(before, after)
    others = {path for path in changed - tracked if not is_generated(path)}
    return [
        FileChange(
            path=storable(path),
            change="created" if path not in before else "modified" if path in after else "deleted",
        )
        for path in sorted(
            (changed & tracked) | (others if len(others) <= _MAX_REPORTED_IGNORED else set())
        )
    ]
