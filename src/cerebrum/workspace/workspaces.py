"""`Workspaces`, which opens, checks out, merges and cleans up the workspaces of jobs."""

import asyncio
import logging
import math
import socket
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from cerebrum import settings
from cerebrum.errors import CerebrumError
from cerebrum.payloads.job import Project
from cerebrum.payloads.state.job import JobRef
from cerebrum.payloads.workspace import Upstream, Workspace
from cerebrum.store.database import Database
from cerebrum.store.workspaces import WorkspaceStore
from cerebrum.util.locks import try_lock
from cerebrum.util.text import storable
from cerebrum.workspace import diffs, exporter, merger, sources
from cerebrum.workspace.checkout import Checkout
from cerebrum.workspace.git import SUBMODULE
from cerebrum.workspace.history import GitHistory, parse_snapshot, state_of
from cerebrum.workspace.instructions import read_instructions
from cerebrum.workspace.leases import hold_lock, lease, wipe
from cerebrum.workspace.projects import branch_for, check_project
from cerebrum.workspace.remotes import Remote

Clone = Callable[[GitHistory], Awaitable[str]]
"""Fetches a workspace's first commit, and returns it."""

FINISHED_IDLE_S = 3600
UNFINISHED_IDLE_S = 24 * 3600
_SWEEP_EVERY_S = 900
_ERASED_POLL_S = 2

_log = logging.getLogger(__name__)


class Workspaces:
    def __init__(self, database: Database, folder: Path | None = None) -> None:
        self._folder = folder or settings.home_dir(settings.environment()) / "workspaces"
        self._store = WorkspaceStore(database, storable(f"{socket.gethostname()}:{self._folder}"))

    async def opened(self, job: JobRef) -> Workspace | None:
        return await self._store.opened(job.job_id, job.root_run)

    async def open(
        self,
        job: JobRef,
        project: Project | None,
        clone: Clone | None = None,
        upstream: Upstream | None = None,
    ) -> Workspace:
        """Create a job's workspace. A retry returns the same one, even if the repo changed."""
        check_project(project)
        if opened := await self.opened(job):
            return opened
        key, name = uuid.uuid4().hex, project.name if project else None
        named = name if project and not project.repo else None
        copied = await self._copy_latest(job.tenant, named, key) if named else None
        commit, state = copied or await self._create_first_state(project, key, clone)
        workspace = Workspace(
            name=name,
            branch=_branch_of(job, upstream),
            base=commit,
            commit=commit,
            snapshot=f"{key}:{state}",
            upstream=upstream,
        )
        return await self._store.assign(job.job_id, job.root_run, key, workspace)

    async def adopt(self, job: JobRef, workspace: Workspace) -> Workspace:
        """Start a job from another job's state, which is then retained for this job too."""
        key, _ = parse_snapshot(workspace)
        await self._store.use(key)
        renamed = workspace.model_copy(update={"branch": _branch_of(job, workspace.upstream)})
        return await self._store.assign(job.job_id, job.root_run, key, renamed)

    @asynccontextmanager
    async def checkout(self, workspace: Workspace) -> AsyncIterator[Checkout]:
        async with self._load(workspace) as history:
            with lease(history.folder / "checkouts") as (folder, lock):
                checkout = Checkout(history, workspace, folder, lock)
                await checkout.restore()
                yield checkout

    async def merge(
        self,
        base: Workspace,
        children: Sequence[merger.MergeChild],
        starts: Mapping[str, Workspace] | None = None,
    ) -> Workspace:
        """Merge each child's changes since `base`, or since its label's entry in `starts`."""
        starts = starts or {}
        changed = [(n, new) for n, new in children if new.snapshot != starts.get(n, base).snapshot]
        if len(changed) < 2:
            return changed[0][1] if changed else base
        async with self._load(base) as history:
            for workspace in (*(child for _, child in changed), *starts.values()):
                await history.load(state_of(workspace))
            return await merger.merge(history, base, changed, starts)

    async def view(
        self,
        workspace: Workspace,
        fields: Collection[str],
        *,
        name_all: bool = True,
        request: str = "",
    ) -> dict[str, Any]:
        """Return those fields of the template variable `workspace`, for a job's request."""
        names: dict[str, Any] = {"branch": workspace.branch} if "branch" in fields else {}
        if set(fields) - {"branch"}:
            base, commit = workspace.base, workspace.commit
            async with self._load(workspace) as history:
                if "diff" in fields:
                    names["diff"] = await diffs.diff(history, base, commit, name_all)
                if "instructions" in fields:
                    text = await read_instructions(history.git, base, commit, request)
                    names["instructions"] = text
                if "files" in fields:
                    names["files"] = [*map(storable, await history.git.entries(workspace.commit))]
        return names

    async def patches(self, workspace: Workspace) -> list[diffs.Patch]:
        async with self._load(workspace) as history:
            return await diffs.patches(history, workspace.base, workspace.commit)

    async def read(self, workspace: Workspace, path: str) -> bytes | None:
        """Return a committed file's bytes or a link's target, or None if there is none."""
        async with self._load(workspace) as history:
            entry = (await history.git.entries(workspace.commit)).get(path)
            if entry is None or entry.mode == SUBMODULE:
                return None
            return await history.git.run("cat-file", "blob", entry.oid)

    async def export(self, workspace: Workspace, target: Path) -> None:
        async with self._load(workspace) as history:
            await exporter.export(history, workspace, target)

    async def has_changes(self, workspace: Workspace) -> bool:
        """Whether the tracked files differ from those that the job began with."""
        async with self._load(workspace) as history:
            return bool(await history.git.run("diff-tree", workspace.base, workspace.commit))

    async def push(self, workspace: Workspace, remote: Remote) -> None:
        async with self._load(workspace) as history:
            await remote.push(history.git, workspace)

    async def sweep_forever(self) -> None:
        while True:
            try:
                await self.sweep()
            except Exception:
                _log.exception("Cleaning up workspaces failed")
            await asyncio.sleep(_SWEEP_EVERY_S)

    async def drop_erased_forever(self) -> None:
        while True:
            with suppress(CerebrumError, OSError):  # Postgres is down, or the home is gone.
                await self.drop_erased()
            await asyncio.sleep(_ERASED_POLL_S)

    async def drop_erased(self) -> None:
        """Delete this disk's copies of erased workspaces. One in use waits for the next call."""
        for key in await self._store.erased([lock.stem for lock in self._folder.glob("*.lock")]):
            lock = self._folder / f"{key}.lock"
            await asyncio.to_thread(_drop_if_idle, lock, -math.inf)
            if not lock.exists():
                await self._store.mark_cleared(key)

    async def sweep(self) -> None:
        await self._store.expire()
        running = await self._store.running()
        for lock in self._folder.glob("*.lock"):
            idle_s = UNFINISHED_IDLE_S if lock.stem in running else FINISHED_IDLE_S
            await asyncio.to_thread(_drop_if_idle, lock, idle_s)

    async def _create_first_state(
        self, project: Project | None, key: str, clone: Clone | None
    ) -> tuple[str, str]:
        async with self._lock_history(key) as history:
            await history.create()
            if clone:
                commit = await clone(history)
            elif project and project.repo:
                commit = await sources.clone(history, project.repo, project.ref)
            else:
                commit = await sources.scaffold(history, project.scaffold if project else None)
            state = await history.state(f"{commit}^{{tree}}", commit)
            await self._store.create(key, history.shallow)
            await history.store(state)
            return commit, state

    async def _copy_latest(self, tenant: str, name: str, key: str) -> tuple[str, str] | None:
        while last := await self._store.latest(tenant, name):
            try:
                return await self._copy(last, key)
            except CerebrumError:
                if await self._store.latest(tenant, name) == last:  # Otherwise it was just erased.
                    raise
        return None

    async def _copy(self, last: Workspace, key: str) -> tuple[str, str]:
        """Copy a state into a new history, so that the earlier job's history can expire."""
        async with self._load(last) as history:
            await self._store.create(key, history.shallow)
            await history.store(state_of(last), under=key)
            return last.commit, state_of(last)

    @asynccontextmanager
    async def _load(self, workspace: Workspace) -> AsyncIterator[GitHistory]:
        key, state = parse_snapshot(workspace)
        async with self._lock_history(key) as history:
            await history.load(state)
            yield history

    @asynccontextmanager
    async def _lock_history(self, key: str) -> AsyncIterator[GitHistory]:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        async with hold_lock(self._folder / f"{key}.lock", shared=True):
            (self._folder / key).mkdir(exist_ok=True)
            yield GitHistory(key, self._folder / key, self._store)


def _branch_of(job: JobRef, upstream: Upstream | None) -> str:
    """A job that adds to a pull request works on its branch."""
    return upstream.branch if upstream and upstream.number else branch_for(job.job_id)


def _drop_if_idle(lock: Path, idle_s: float) -> None:
    with suppress(FileNotFoundError), lock.open("rb") as file:  # another worker may delete it
        if time.time() - lock.stat().st_mtime > idle_s and try_lock(file):
            # Delete the markers first, in case this is interrupted.
            wipe(lock.with_suffix("") / "states")
            wipe(lock.with_suffix(""))
            lock.unlink()
