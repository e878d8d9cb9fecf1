"""A job's changes as text for a prompt: bounded, and the same on every replay."""

from __future__ import annotations

import re
import tempfile

from cerebrum import limits
from cerebrum.text import clip, storable
from cerebrum.workspace.git import split
from cerebrum.workspace.history import History

MAX_DIFF_CHARS = 80_000
MAX_FILE_CHARS = 30_000
_READ_BYTES = 8 * limits.MIB
_LOCK_FILES = ("*.lock", "*.lockb", "package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml")
# A file over the threshold is summarised as a binary one is.
_DIFF = ("-c", "core.bigFileThreshold=1m", "diff-tree", "-r", "--no-ext-diff", "--no-textconv")
_RENAMED = re.compile(r"(?m)^rename from (.*)")
_HASHES = re.compile(r"(?m)^index [0-9a-f]+\.\.[0-9a-f]+.*\n")


async def diff(history: History, base: str, commit: str, name_all: bool) -> str:
    """Without `name_all`, the lists of files that are not shown are cut too (plan format 1)."""
    locks = [f":(glob)**/{name}" for name in _LOCK_FILES]
    others = [f":(glob,exclude)**/{name}" for name in _LOCK_FILES]
    with tempfile.TemporaryFile(dir=history.folder) as file:
        await history.git.run(*_DIFF, "-p", "-M", base, commit, "--", *others, stdout=file)
        file.seek(0)
        text = _HASHES.sub("", file.read(_READ_BYTES).decode(errors="replace"))
        unread = bool(file.read(1))
    shown, left_out = _bounded(re.split(r"(?m)^(?=diff --git )", text)[1:])

    async def changed(patterns: list[str]) -> list[str]:
        printed = await history.git.run(*_DIFF, "--name-only", "-z", base, commit, "--", *patterns)
        return split(printed)

    def listed(names: list[str], limit: int) -> str:
        return ", ".join(names) if name_all else clip(", ".join(names), limit)

    if name_all and (left_out or unread):
        named = {*map(_name, shown), *_RENAMED.findall("".join(shown))}
        left_out = [name for name in await changed(others) if name not in named]
    notes = []
    if left_out:
        notes.append(
            f"[The diff is too long to show whole. Also changed: {listed(left_out, 4000)}]\n"
        )
    if unread and not name_all:
        notes.append("[More files changed than can be listed.]\n")
    if names := await changed(locks):
        notes.append(f"[Lock files changed, not shown: {listed(names, 2000)}]\n")
    return storable("".join(shown + notes))


def _bounded(patches: list[str]) -> tuple[list[str], list[str]]:
    shown, left_out, room = [], [], MAX_DIFF_CHARS
    for patch in patches:
        cut = patch if len(patch) <= MAX_FILE_CHARS else clip(patch, MAX_FILE_CHARS) + "\n"
        if len(cut) <= room:
            shown.append(cut)
            room -= len(cut)
        else:
            left_out.append(_name(patch))
    return shown, left_out


def _name(patch: str) -> str:
    return patch.partition("\n")[0].rpartition(" b/")[2]
