"""A local cache of a job's git objects, filled on demand from Postgres.

A state is a commit on no branch. Its tree has every file, ignored or not, its parent is the
branch's commit, and its message lists the empty folders. A snapshot is `<history>:<state>`.
"""

import json
import os
import re
import tempfile
from collections.abc import Iterable, Sequence
from graphlib import TopologicalSorter
from pathlib import Path

from cerebrum.payloads.workspace import Workspace
from cerebrum.store.workspaces import Pack, WorkspaceStore, expired_error
from cerebrum.util.text import clip, storable
from cerebrum.workspace import ignore_rules
from cerebrum.workspace.git import Git
from cerebrum.workspace.leases import hold_lock

# This overrides every .gitattributes in the tree, so bytes pass through git unchanged.
_ATTRIBUTES = "* -text !eol !filter !ident !working-tree-encoding !diff\n"
_EPOCH = "@0 +0000"


def parse_snapshot(workspace: Workspace) -> tuple[str, str]:
    """Return the history key and the state in a workspace's snapshot."""
    match = re.fullmatch("([0-9a-f]{32}):([0-9a-f]{40})", workspace.snapshot)
    if match is None:
        raise expired_error()
    return match[1], match[2]


def state_of(workspace: Workspace) -> str:
    return parse_snapshot(workspace)[1]


async def create_repository(folder: Path, shallow: str) -> Git:
    (folder / "info").mkdir(parents=True, exist_ok=True)
    git = Git(folder)
    await git.run("init", "--quiet", "--bare", "--template=")
    (folder / "info/attributes").write_text(_ATTRIBUTES)
    (folder / "info/exclude").write_text("\n".join(ignore_rules.PATTERNS) + "\n")
    if shallow:
        (folder / "shallow").write_text(shallow)
    return git


class GitHistory:
    def __init__(self, key: str, folder: Path, store: WorkspaceStore) -> None:
        self.key = key
        self.folder = folder
        self.git = Git(folder / "git")
        self._store = store
        self._loaded_states = folder / "states"
        """A folder with an empty marker file for each state that is fully loaded."""

    @property
    def shallow(self) -> str:
        file = self.git.folder / "shallow"
        return file.read_text() if file.exists() else ""

    def advance(self, workspace: Workspace, commit: str, state: str) -> Workspace:
        return workspace.model_copy(update={"commit": commit, "snapshot": f"{self.key}:{state}"})

    async def create(self, shallow: str = "") -> None:
        if not self._loaded_states.exists():
            for stale in self.git.folder.glob("*.lock"):
                stale.unlink()
            await create_repository(self.git.folder, shallow)
            self._loaded_states.mkdir()

    async def load(self, state: str) -> None:
        shallow = await self._store.use(self.key)
        if (self._loaded_states / state).exists():
            return
        async with hold_lock(self.folder / "loading"):
            await self.create(shallow)
            for pack in await self._missing_packs(state):
                with tempfile.TemporaryFile(dir=self.folder) as file:
                    await self._store.read(self.key, pack, file)
                    file.seek(0)
                    await self.git.run("index-pack", "--stdin", stdin=file)
                (self._loaded_states / pack.state).touch()

    async def store(self, state: str, needs: Sequence[str] = (), under: str | None = None) -> None:
        """Store the objects that `state` adds to `needs`, in this history or `under` another."""
        key = under or self.key
        if await self._store.pack(key, state) is None:
            known = "".join(f"^{need}\n^{need}^{{tree}}\n" for need in needs)
            with tempfile.TemporaryFile(dir=self.folder) as file:
                await self.git.run(
                    *("pack-objects", "--revs", "--stdout", "--delta-base-offset", "--window=0"),
                    stdin=f"{state}\n{known}".encode(),
                    stdout=file,
                )
                file.seek(0)
                await self._store.put(key, state, needs, file)
        (self._loaded_states / state).touch()

    async def commit(self, tree: str, parents: Iterable[str], message: str) -> str:
        text = clip(storable(message).strip(), 2000) or "Change files"
        parent_args = (word for parent in parents for word in ("-p", parent))
        return await self.git.line("commit-tree", tree, *parent_args, stdin=f"{text}\n".encode())

    async def state(self, tree: str, commit: str, empty_folders: Iterable[str] = ()) -> str:
        """Create a state. Its date is fixed, so equal files on one commit give the same id."""
        git = self.git.with_env(GIT_AUTHOR_DATE=_EPOCH, GIT_COMMITTER_DATE=_EPOCH)
        message = json.dumps(sorted(empty_folders)).encode()
        return await git.line("commit-tree", tree, "-p", commit, stdin=message)

    async def empty_folders(self, state: str) -> set[str]:
        commit = os.fsdecode(await self.git.run("cat-file", "commit", state))
        return set(json.loads(commit.partition("\n\n")[2]))

    async def _missing_packs(self, state: str) -> list[Pack]:
        """Return the packs that `state` needs and that are not loaded, dependencies first."""
        packs: dict[str, Pack] = {}
        pending = [state]
        while pending:
            if (oid := pending.pop()) in packs or (self._loaded_states / oid).exists():
                continue
            if (pack := await self._store.pack(self.key, oid)) is None:
                raise expired_error()
            packs[oid] = pack
            pending += pack.needs
        order = TopologicalSorter({oid: pack.needs for oid, pack in packs.items()})
        return [packs[oid] for oid in order.static_order() if oid in packs]
