"""A project's AGENTS.md files, as one text of limited size for a prompt."""

import asyncio
import json
import re
from collections.abc import Collection, Sequence
from pathlib import PurePosixPath

from cerebrum.util.text import clip, decode, storable
from cerebrum.workspace.committed_files import read_committed
from cerebrum.workspace.git import SUBMODULE, Git, split_nul
from cerebrum.workspace.ignore_rules import is_generated

MAX_INSTRUCTION_CHARS = 42_000
"""About the most that the text comes to, with its notes."""
_TEXT_CHARS = 32_000
_MAX_SHOWN = 100
# At most this many share the room, so that each keeps enough to be of use.
_MAX_CUT = 20
_NAMES_CHARS = 6_000
_READ_BYTES = 4 * _TEXT_CHARS + 8
_FILE_NAME = "AGENTS.md"
_PRECEDENCE = (
    "These are the project's instructions, from its AGENTS.md files as they were when the job "
    "began. Each covers its own folder and all below it. Where two disagree, the one nearer to the "
    "file in question wins, and the request wins over both."
)
_HOW_TO_READ = 'read_file with "base:" before its path'


async def read_instructions(git: Git, base: str, commit: str, request: str) -> str:
    """Return the base's instructions, or "" if it has none. A job cannot rewrite its own rules.

    If they do not all fit, those for folders that the job changed or its request names come first.
    """
    files = await git.entries(base)
    paths = [
        path
        for path, entry in files.items()
        if path.rpartition("/")[2] == _FILE_NAME and entry.mode != SUBMODULE
        if not is_generated(path)
    ]
    if not paths:
        return ""
    changed = split_nul(await git.run("diff-tree", "-r", "-z", "--name-only", base, commit))
    paths.sort(key=lambda path: path.count("/"))
    ranked = await asyncio.to_thread(_relevant, paths, changed, request)
    relevant, order = ranked[:_MAX_CUT], list(dict.fromkeys([*ranked, *paths]))

    texts = {path: await _read(git, base, path) for path in relevant}
    share = _equal_share([len(_section(path, text)) for path, text in texts.items()])
    shown = {path: _section(path, text, share) for path, text in texts.items()}
    room = _TEXT_CHARS - sum(map(len, shown.values()))
    for path in order[len(relevant) : _MAX_SHOWN]:
        if room <= 0:
            break
        if len(section := _section(path, await _read(git, base, path))) <= room:
            shown[path], room = section, room - len(section)

    sections = [shown[path] for path in paths if path in shown]
    omitted = [path for path in order if path not in shown]
    notes = [_omission_note(omitted)] if omitted else []
    return storable("\n\n".join([_PRECEDENCE, *sections, *notes]))


def _relevant(paths: Sequence[str], changed: Collection[str], request: str) -> list[str]:
    """Return the top file, those above a changed file, and those that the request names."""
    words = {word.strip(".") for word in re.findall(r"[\w.-]+", request.lower())}
    named = [path for path in paths if PurePosixPath(path).parent.name.lower() in words]
    # Many packages have a `src`, so a folder whose whole path is given goes first.
    exact = [path for path in named if words.issuperset(path.lower().split("/")[:-1])]
    ranked = []
    for files in ([_FILE_NAME], changed, exact, named):
        above = {str(up / _FILE_NAME) for file in files for up in PurePosixPath(file).parents}
        ranked += [path for path in paths if path in above]
    return list(dict.fromkeys(ranked))


async def _read(git: Git, base: str, path: str) -> str:
    content = await read_committed(git, base, path, _READ_BYTES)
    if content is None:
        return "[Not read: it leads to no file of the project.]"
    return (await asyncio.to_thread(decode, content)).strip()


def _section(path: str, text: str, limit: int | None = None) -> str:
    if limit is not None and len(text) > limit:
        text = f"{text[:limit]}\n[Cut short. For the rest, call {_HOW_TO_READ}.]"
    return f"<agents_md path={json.dumps(path, ensure_ascii=False)}>\n{text}\n</agents_md>"


def _equal_share(sizes: Sequence[int]) -> int | None:
    """Return the size to cut the longest texts to so that all fit, or None if they do already."""
    room = _TEXT_CHARS
    for done, size in enumerate(sorted(sizes)):
        if size > (share := room // (len(sizes) - done)):
            return share
        room -= size
    return None


def _omission_note(paths: Sequence[str]) -> str:
    return (
        f"[{len(paths):,} more did not fit. Before you plan, change or judge a file, look for an "
        f"{_FILE_NAME} in each folder above it, and call {_HOW_TO_READ}. "
        f"They are: {clip(', '.join(paths), _NAMES_CHARS)}]"
    )
