"""A job's git objects on this disk: a copy, made on demand, of what Postgres holds.

A state is a commit on no branch. Its tree has every file, ignored or not, its parent is the
branch's commit, and its message lists the empty folders. A snapshot is `<history>:<state>`.
"""

from __future__ import annotations

import json
import os
import re
import tempfile
from collections.abc import Iterable, Sequence
from graphlib import TopologicalSorter
from pathlib import Path

from cerebrum.payloads.workspace import Workspace
from cerebrum.store.workspaces import Pack, WorkspaceStore, expired
from cerebrum.text import clip, storable
from cerebrum.workspace import ignored
from cerebrum.workspace.git import Entries, Git
from cerebrum.workspace.leases import held

# This outranks every .gitattributes in the tree, so bytes pass through git unchanged.
_ATTRIBUTES = "* -text !eol !filter !ident !working-tree-encoding !diff\n"
_EPOCH = "@0 +0000"


def key_of(workspace: Workspace) -> tuple[str, str]:
    """Its history and its state."""
    found = re.fullmatch("([0-9a-f]{32}):([0-9a-f]{40})", workspace.snapshot)
    if found is None:
        raise expired()
    return found[1], found[2]


def state_of(workspace: Workspace) -> str:
    return key_of(workspace)[1]


async def create_repository(folder: Path, shallow: str) -> Git:
    (folder / "info").mkdir(parents=True, exist_ok=True)
    git = Git(folder)
    await git.run("init", "--quiet", "--bare", "--template=")
    (folder / "info/attributes").write_text(_ATTRIBUTES)
    (folder / "info/exclude").write_text("\n".join(ignored.PATTERNS) + "\n")
    if shallow:
        (folder / "shallow").write_text(shallow)
    return git


class History:
    def __init__(self, key: str, folder: Path, store: WorkspaceStore) -> None:
        self.key = key
        self.folder = folder
        self.git = Git(folder / "git")
        self._store = store
        self._whole = folder / "states"
        """Holds an empty file for each state whose objects are all here."""

    @property
    def shallow(self) -> str:
        file = self.git.folder / "shallow"
        return file.read_text() if file.exists() else ""

    def moved(self, workspace: Workspace, commit: str, state: str) -> Workspace:
        return workspace.model_copy(update={"commit": commit, "snapshot": f"{self.key}:{state}"})

    async def create(self, shallow: str = "") -> None:
        if not self._whole.exists():
            for stale in self.git.folder.glob("*.lock"):
                stale.unlink()
            await create_repository(self.git.folder, shallow)
            self._whole.mkdir()

    async def load(self, state: str) -> None:
        shallow = await self._store.use(self.key)
        if (self._whole / state).exists():
            return
        async with held(self.folder / "loading"):
            await self.create(shallow)
            for pack in await self._missing(state):
                with tempfile.TemporaryFile(dir=self.folder) as file:
                    await self._store.read(self.key, pack, file)
                    file.seek(0)
                    await self.git.run("index-pack", "--stdin", stdin=file)
                (self._whole / pack.state).touch()

    async def store(self, state: str, needs: Sequence[str] = (), under: str | None = None) -> None:
        """Send Postgres what `state` adds to `needs`, for this history or else `under` another."""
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
        (self._whole / state).touch()

    async def tree(self, entries: Entries) -> str:
        return await self.git.write_tree(entries)

    async def commit(self, tree: str, parents: Iterable[str], message: str) -> str:
        text = clip(storable(message).strip(), 2000) or "Change files"
        after = (word for parent in parents for word in ("-p", parent))
        return await self.git.line("commit-tree", tree, *after, stdin=f"{text}\n".encode())

    async def state(self, tree: str, commit: str, empty_folders: Iterable[str] = ()) -> str:
        """It has no date, so the same files on the same commit are the same state."""
        git = self.git.using(GIT_AUTHOR_DATE=_EPOCH, GIT_COMMITTER_DATE=_EPOCH)
        message = json.dumps(sorted(empty_folders)).encode()
        return await git.line("commit-tree", tree, "-p", commit, stdin=message)

    async def empty_folders(self, state: str) -> set[str]:
        commit = os.fsdecode(await self.git.run("cat-file", "commit", state))
        return set(json.loads(commit.partition("\n\n")[2]))

    async def _missing(self, state: str) -> list[Pack]:
        """Each after those that it needs."""
        packs: dict[str, Pack] = {}
        wanted = [state]
        while wanted:
            if (each := wanted.pop()) in packs or (self._whole / each).exists():
                continue
            if (pack := await self._store.pack(self.key, each)) is None:
                raise expired()
            packs[each] = pack
            wanted += pack.needs
        order = TopologicalSorter({each: pack.needs for each, pack in packs.items()})
        return [packs[each] for each in order.static_order() if each in packs]
