"""A job's diff as text for a prompt: limited in size, and identical on every replay."""

import re
import tempfile

from cerebrum import limits
from cerebrum.util.text import clip, storable
from cerebrum.workspace.git import split_nul
from cerebrum.workspace.history import GitHistory

MAX_DIFF_CHARS = 80_000
MAX_FILE_CHARS = 30_000
_READ_BYTES = 8 * limits.MIB
_LOCK_FILES = ("*.lock", "*.lockb", "package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml")
# A file over the threshold is summarised as a binary one is.
_DIFF = ("-c", "core.bigFileThreshold=1m", "diff-tree", "-r", "--no-ext-diff", "--no-textconv")
_RENAMED = re.compile(r"(?m)^rename from (.*)")
_HASHES = re.compile(r"(?m)^index [0-9a-f]+\.\.[0-9a-f]+.*\n")


async def diff(history: GitHistory, base: str, commit: str, name_all: bool) -> str:
    """Return the diff. Without `name_all` (plan format 1), lists of omitted files are cut too."""
    locks = [f":(glob)**/{name}" for name in _LOCK_FILES]
    others = [f":(glob,exclude)**/{name}" for name in _LOCK_FILES]
    with tempfile.TemporaryFile(dir=history.folder) as file:
        await history.git.run(*_DIFF, "-p", "-M", base, commit, "--", *others, stdout=file)
        file.seek(0)
        text = _HASHES.sub("", file.read(_READ_BYTES).decode(errors="replace"))
        truncated = bool(file.read(1))
    shown, omitted = _fit_patches(re.split(r"(?m)^(?=diff --git )", text)[1:])

    async def changed_files(patterns: list[str]) -> list[str]:
        output = await history.git.run(*_DIFF, "--name-only", "-z", base, commit, "--", *patterns)
        return split_nul(output)

    def format_names(names: list[str], limit: int) -> str:
        return ", ".join(names) if name_all else clip(", ".join(names), limit)

    if name_all and (omitted or truncated):
        named = {*map(_patch_path, shown), *_RENAMED.findall("".join(shown))}
        omitted = [name for name in await changed_files(others) if name not in named]
    notes = []
    if omitted:
        also = format_names(omitted, 4000)
        notes.append(f"[The diff is too long to show whole. Also changed: {also}]\n")
    if truncated and not name_all:
        notes.append("[More files changed than can be listed.]\n")
    if names := await changed_files(locks):
        notes.append(f"[Lock files changed, not shown: {format_names(names, 2000)}]\n")
    return storable("".join(shown + notes))


def _fit_patches(patches: list[str]) -> tuple[list[str], list[str]]:
    shown, omitted, remaining = [], [], MAX_DIFF_CHARS
    for patch in patches:
        cut = patch if len(patch) <= MAX_FILE_CHARS else clip(patch, MAX_FILE_CHARS) + "\n"
        if len(cut) <= remaining:
            shown.append(cut)
            remaining -= len(cut)
        else:
            omitted.append(_patch_path(patch))
    return shown, omitted


def _patch_path(patch: str) -> str:
    return patch.partition("\n")[0].rpartition(" b/")[2]
