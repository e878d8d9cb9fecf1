"""Joining what parallel children did to one workspace."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from pathlib import Path

from cerebrum.errors import CerebrumError
from cerebrum.payloads.workspace import Workspace
from cerebrum.text import clip, storable
from cerebrum.workspace.git import Entries, Entry, Git, GitError
from cerebrum.workspace.history import History, state_of
from cerebrum.workspace.survey import parents

Child = tuple[str, Workspace]


async def merge(history: History, base: Workspace, children: Sequence[Child]) -> Workspace:
    tracked = await _tracked(history, base, children)
    files = await _ignored(history.git, base, children) | tracked
    # Where a name is a file for one child and a folder for another, the branch wins.
    folders = parents(tracked)
    files = {path: entry for path, entry in files.items() if path not in folders}
    blocked = tuple(f"{path}/" for path in parents(files) & files.keys())
    files = {path: entry for path, entry in files.items() if not path.startswith(blocked)}

    moved = {child.commit: label for label, child in children if child.commit != base.commit}
    commit = next(iter(moved), base.commit)
    if len(moved) > 1:
        message = f"Merge {', '.join(moved.values())}"
        commit = await history.commit(await history.tree(tracked), moved, message)
    states = [state_of(child) for _, child in children]
    empty = await _empty_folders(history, state_of(base), states, files)
    state = await history.state(await history.tree(files), commit, empty)
    await history.store(state, states)
    return history.moved(base, commit, state)


async def _tracked(history: History, base: Workspace, children: Sequence[Child]) -> Entries:
    start = await history.git.entries(base.commit)
    merged = dict(start)
    authors: dict[str, list[str]] = {}
    conflicts: set[str] = set()
    for label, child in children:
        theirs = await history.git.entries(child.commit)
        for path in _changed(start, theirs):
            authors.setdefault(path, []).append(label)
            old, ours, new = start.get(path), merged.get(path), theirs.get(path)
            if ours not in (old, new):
                new = await _both(history, old, ours, new) if old and ours and new else None
                if new is None:
                    conflicts.add(path)
                    continue
            _put(merged, path, new)
    for clash in parents(merged) & merged.keys():
        conflicts.update(path for path in authors if f"{path}/".startswith(f"{clash}/"))
    if conflicts:
        listed = "; ".join(f"{path} ({', '.join(authors[path])})" for path in sorted(conflicts))
        raise CerebrumError(
            "workspace_conflict",
            f"Parallel children made changes that conflict: {clip(storable(listed), 2000)}. "
            "Give each child its own files, or run them one after another.",
        )
    return merged


async def _both(history: History, old: Entry, ours: Entry, theirs: Entry) -> Entry | None:
    """Two edits of one file, joined line by line. None if they overlap, or it is not text."""
    if not all(side.mode.startswith("100") for side in (old, ours, theirs)):
        return None
    with tempfile.TemporaryDirectory(dir=history.folder) as scratch:
        for side in (ours, old, theirs):
            with Path(scratch, side.oid).open("wb") as file:
                await history.git.run("cat-file", "blob", side.oid, stdout=file)
        try:
            sides = (f"{scratch}/{side.oid}" for side in (ours, old, theirs))
            content = await history.git.run("merge-file", "--stdout", *sides)
        except GitError:
            return None
    oid = await history.git.line("hash-object", "-w", "--stdin", stdin=content)
    return Entry(theirs.mode if ours.mode == old.mode else ours.mode, oid)


async def _ignored(git: Git, base: Workspace, children: Sequence[Child]) -> Entries:
    """These never conflict, as children that only run tests all write caches: the last wins."""

    async def of(workspace: Workspace) -> Entries:
        tracked = await git.entries(workspace.commit)
        files = await git.entries(state_of(workspace))
        return {path: entry for path, entry in files.items() if path not in tracked}

    start = await of(base)
    merged = dict(start)
    for _, child in children:
        theirs = await of(child)
        for path in _changed(start, theirs):
            _put(merged, path, theirs.get(path))
    return merged


async def _empty_folders(
    history: History, base: str, states: Sequence[str], files: Entries
) -> set[str]:
    start = await history.empty_folders(base)
    each = [await history.empty_folders(state) for state in states]
    kept = start.intersection(*each) | (set().union(*each) - start)
    kept -= parents([*files, *kept])
    return {path for path in kept if files.keys().isdisjoint({path, *parents([path])})}


def _changed(before: Entries, after: Entries) -> set[str]:
    return {path for path, _ in before.items() ^ after.items()}


def _put(entries: Entries, path: str, entry: Entry | None) -> None:
    if entry is None:
        entries.pop(path, None)
    else:
        entries[path] = entry
