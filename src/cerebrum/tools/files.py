"""The executor's tools: reading, writing and running things in the workspace."""

from __future__ import annotations

import difflib
import os
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import Any

from cerebrum import limits
from cerebrum.models.calls import ToolSpec
from cerebrum.text import clip, storable
from cerebrum.tools.api import Reach, Setting, Tool, ToolError
from cerebrum.tools.edits import Text, edited, lines_of
from cerebrum.tools.paths import inside, is_git
from cerebrum.workspace.checkout import Checkout
from cerebrum.workspace.ignored import GENERATED_FOLDERS
from cerebrum.workspace.leases import to_its_end

MAX_TEXT_BYTES = 16 * limits.MIB
MAX_LISTED = 1_000

_DIFF_PREFIX = "diff:"
_IGNORED = (
    "Warning: this path is ignored by git, so the file is not committed and the checks will not "
    "see it. If it is part of the change, use another path or edit .gitignore."
)

_Args = dict[str, Any]
_Run = Callable[[_Args, Setting], Awaitable[str]]


def _write_file(path: Path, name: str, args: _Args) -> str:
    characters, existed = storable(args["content"]), path.exists()
    if name.endswith("/") or (existed and not path.is_file()):
        raise ToolError("invalid_path", f"{name} is a folder or a special file. Name a plain file.")
    content = characters.encode()
    if existed and path.stat().st_size <= MAX_TEXT_BYTES and (was := Text.of(path.read_bytes())):
        content = was.rewritten(characters)
    path.parent.mkdir(parents=True, exist_ok=True)
    _write(path, content)
    return f"{'Replaced' if existed else 'Created'} {name} ({len(content):,} bytes)."


def _edit_file(path: Path, name: str, args: _Args) -> str:
    content, line = edited(_text(path, name), args["old"], storable(args["new"]), name)
    _write(path, content)
    return f"Edited {name} at line {line}."


def _read_file(path: Path, name: str, args: _Args) -> str:
    return _excerpt(_text(path, name).characters, name, args)


def _excerpt(characters: str, name: str, args: _Args) -> str:
    text = "\n".join(lines_of(storable(characters)))
    if not text:
        return f"[{name} is empty]"
    lines = text.removesuffix("\n").split("\n")
    first = int(args.get("start_line") or 1)
    last = min(int(args.get("end_line") or len(lines)), len(lines))
    if first > last:
        message = f"That range holds no lines: {name} has lines 1 to {len(lines)}."
        raise ToolError("invalid_range", message)
    if (first, last) == (1, len(lines)):
        return text
    return "\n".join([f"[lines {first} to {last} of {len(lines)}]", *lines[first - 1 : last]])


def _list_files(path: Path, name: str, args: _Args) -> str:
    if not path.exists():
        raise _missing(path, name)
    found: list[str] = []
    top = Path(name)
    for each, remark in _walk(path) if path.is_dir() else [(path, "")]:
        if len(found) == MAX_LISTED:
            note = f"[Only the {MAX_LISTED:,} nearest the top are shown. List a folder for more.]"
            return "\n".join([*sorted(found), note])
        found.append(storable(f"{top / each.relative_to(path)}{remark}"))
    return "\n".join(sorted(found)) or "[no files]"


async def _run_command(args: _Args, setting: Setting) -> str:
    assert setting.shell is not None
    command = args["command"]
    if not command.strip() or storable(command) != command:
        raise ToolError(
            "invalid_command", "The command is empty, or has a NUL or a broken character."
        )
    ran = await setting.shell.run(command)
    ending = "Stopped at a limit" if ran.status is None else f"Exit status {ran.status}"
    return f"{ending}\n{ran.output or '[no output]'}"


def _walk(top: Path) -> Iterator[tuple[Path, str]]:
    """Breadth first, so that one huge folder cannot hide the rest."""
    waiting = deque([top])
    while waiting:
        folder = waiting.popleft()
        children = sorted(child for child in folder.iterdir() if not is_git(child.name))
        if not children and folder != top:
            yield folder, "/"
        for child in children:
            if child.is_symlink():
                yield child, f" -> {child.readlink()}"
            elif not child.is_dir():
                yield child, ""
            elif child.name in GENERATED_FOLDERS:
                yield child, "/ [not listed]"
            else:
                waiting.append(child)


def _text(path: Path, name: str) -> Text:
    if not path.exists():
        raise _missing(path, name)
    if not path.is_file():
        raise ToolError(
            "invalid_path", f"{name} is not a plain file. For a folder, use list_files."
        )
    if (size := path.stat().st_size) > MAX_TEXT_BYTES:
        most = f"the limit of {MAX_TEXT_BYTES // limits.MIB} MiB"
        message = f"{name} has {size:,} bytes, over {most}. Use a command such as grep or sed."
        raise ToolError("limit_exceeded", message)
    if (text := Text.of(path.read_bytes())) is None:
        raise ToolError("not_text", f"{name} is a binary file of {size:,} bytes.")
    return text


def _write(path: Path, content: bytes) -> None:
    before = int(path.stat().st_mtime) if path.exists() else 0
    path.write_bytes(content)
    # Python would take its cached bytecode for a file of the same size and the same second.
    if int(path.stat().st_mtime) <= before:
        os.utime(path, (before + 1, before + 1))


def _missing(path: Path, name: str) -> ToolError:
    siblings = [each.name for each in path.parent.iterdir()] if path.parent.is_dir() else []
    close = difflib.get_close_matches(path.name, siblings, n=1)
    hint = f"Did you mean {storable(close[0])}?" if close else "list_files shows what there is."
    return ToolError("no_such_file", f"{name} does not exist. {hint}")


def _on_path(work: Callable[[Path, str, _Args], str]) -> _Run:
    async def run(args: _Args, setting: Setting) -> str:
        given, root = args.get("path") or ".", setting.root
        name = clip(storable(given), 200)
        try:
            return await to_its_end(lambda: work(inside(root, given), name, args))
        except (FileExistsError, NotADirectoryError):
            message = f"Cannot use {name}: one of its folders is a file."
            raise ToolError("invalid_path", message) from None
        except OSError as error:
            raise ToolError("invalid_path", f"Cannot use {name}: {error.strerror}.") from None

    return run


def _checkout(setting: Setting) -> Checkout | None:
    """None under plan format 1, whose tools say nothing about git."""
    return Checkout.at(setting.root) if setting.plan_format >= 2 else None


def _relative(setting: Setting, given: str) -> str:
    try:
        return str(inside(setting.root, given).relative_to(setting.root))
    except OSError as error:
        message = f"Cannot use {clip(storable(given), 200)}: {error.strerror}."
        raise ToolError("invalid_path", message) from None


def _writing(work: Callable[[Path, str, _Args], str]) -> _Run:
    """Refuse a write inside a submodule, and warn of one that git ignores."""

    async def run(args: _Args, setting: Setting) -> str:
        if (checkout := _checkout(setting)) is None:
            return await _on_path(work)(args, setting)
        path = _relative(setting, args["path"])
        if submodule := await checkout.submodule_of(path):
            raise ToolError(
                "invalid_path",
                f"{clip(args['path'], 200)} is refused: {storable(submodule)} is a git submodule, "
                "so no change inside it can be committed to this project.",
            )
        said = await _on_path(work)(args, setting)
        return f"{said} {_IGNORED}" if await checkout.is_ignored(path) else said

    return run


async def _read(args: _Args, setting: Setting) -> str:
    """Read a file. For `diff:PATH`, or a file that the job deleted, read the job's change to it."""
    try:
        return await _on_path(_read_file)(args, setting)
    except ToolError:
        given, checkout = args["path"], _checkout(setting)
        wants_diff = given.startswith(_DIFF_PREFIX)
        if checkout is None:
            raise
        path = _relative(setting, given.removeprefix(_DIFF_PREFIX))
        if not wants_diff and os.path.lexists(setting.root / path):
            raise
        patch, name = await checkout.change.patch(path), clip(storable(path), 200)
        if wants_diff:
            return _excerpt(patch or f"[{name} was not changed]", given, args)
        if not patch:
            raise
        return f"[{name} was deleted by this job. The diff follows.]\n{_excerpt(patch, name, args)}"


def _tool(
    name: str, run: _Run, reach: Reach, about: str, required: _Args, optional: _Args | None = None
) -> Tool:
    parameters = {
        "type": "object",
        "properties": required | (optional or {}),
        "required": list(required),
        "additionalProperties": False,
    }
    return Tool(ToolSpec(name=name, description=about, parameters=parameters), run, reach)


def _string(description: str) -> _Args:
    return {"type": "string", "description": description}


def _line(description: str) -> _Args:
    return {"type": "integer", "minimum": 1, "description": description}


_PATH = _string("From the project's top folder, such as src/app.py.")

TOOLS: list[Tool] = [
    _tool(
        "write_file",
        _writing(_write_file),
        "writes_files",
        "Create a text file, with its folders, or replace all of one. To change part of a file, "
        "use edit_file. A file that .gitignore covers is kept, but is not committed.",
        {"path": _PATH, "content": _string("The whole file, with nothing left out.")},
    ),
    _tool(
        "edit_file",
        _writing(_edit_file),
        "writes_files",
        "Replace one passage of a file. Read the file first: `old` must match exactly once, "
        "or nothing is changed. The file keeps its line ends and encoding.",
        {
            "path": _PATH,
            "old": _string("The exact text, with its indentation, and enough of it to be unique."),
            "new": _string("What takes its place. Empty to delete it."),
        },
    ),
    _tool(
        "read_file",
        _read,
        "reads_files",
        "Read a text file. A long result is cut, so read a large file a range of lines at a time.",
        {"path": _PATH},
        {"start_line": _line("The first line, from 1."), "end_line": _line("The last line.")},
    ),
    _tool(
        "list_files",
        _on_path(_list_files),
        "reads_files",
        "List the project's files, at every depth, leaving out dependencies and caches.",
        {},
        {"path": _string("A folder to list. Default: the whole project.")},
    ),
    _tool(
        "run_command",
        _run_command,
        "runs_code",
        "Run a shell command in the project's top folder, and get its exit status and output. Use "
        "it to search, build, test, and move or delete files. Each command starts afresh: only "
        "files in the project last, not `cd`, variables or background processes. It has no input, "
        "and may have no network. There is no git repository: changes are committed for you.",
        {"command": _string("For `sh -c`. It must end by itself, so no servers or watch modes.")},
    ),
]
