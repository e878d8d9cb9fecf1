"""The workspace tools: read, write, edit and list files, and run commands."""

import asyncio
import difflib
import os
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import Any

from cerebrum import limits
from cerebrum.errors import ErrorCode
from cerebrum.tools.base import Access, Tool, ToolContext, ToolError, tool_spec
from cerebrum.tools.files.commands import run_command
from cerebrum.tools.files.edits import TextFile, replace_once, split_lines
from cerebrum.tools.files.paths import is_git, resolve_path
from cerebrum.util.text import clip, storable
from cerebrum.workspace.checkout import Checkout
from cerebrum.workspace.committed_files import read_committed
from cerebrum.workspace.ignore_rules import GENERATED_FOLDERS
from cerebrum.workspace.leases import run_shielded

MAX_TEXT_BYTES = 16 * limits.MIB
MAX_LISTED = 1_000

_DIFF_PREFIX = "diff:"
_BASE_PREFIX = "base:"
_IGNORED_WARNING = (
    "Warning: this path is ignored by git, so the file is not committed and the checks will not "
    "see it. If it is part of the change, use another path or edit .gitignore."
)

_Args = dict[str, Any]
_Handler = Callable[[_Args, ToolContext], Awaitable[str]]


def _write_file(path: Path, name: str, args: _Args) -> str:
    def encode() -> bytes:
        characters = storable(args["content"])
        is_readable = path.exists() and path.stat().st_size <= MAX_TEXT_BYTES
        previous = TextFile.decode(path.read_bytes()) if is_readable else None
        return previous.rewrite(characters, name) if previous else characters.encode()

    return f"{write_bytes(path, name, encode)} {name} ({path.stat().st_size:,} bytes)."


def write_bytes(path: Path, name: str, make_content: Callable[[], bytes]) -> str:
    """Write a plain file, with its folders. Return `Created` or `Replaced`."""
    existed = path.exists()
    if name.endswith("/") or (existed and not path.is_file()):
        raise ToolError(
            ErrorCode.INVALID_PATH, f"{name} is a folder or a special file. Name a plain file."
        )
    content = make_content()
    path.parent.mkdir(parents=True, exist_ok=True)
    _write(path, content)
    return "Replaced" if existed else "Created"


def _edit_file(path: Path, name: str, args: _Args) -> str:
    content, line = replace_once(_load_text(path, name), args["old"], storable(args["new"]), name)
    _write(path, content)
    return f"Edited {name} at line {line}."


def _read_file(path: Path, name: str, args: _Args) -> str:
    return _line_range(_load_text(path, name).characters, name, args)


def _line_range(characters: str, name: str, args: _Args) -> str:
    text = "\n".join(split_lines(storable(characters)))
    if not text:
        return f"[{name} is empty]"
    lines = text.removesuffix("\n").split("\n")
    first = int(args.get("start_line") or 1)
    last = min(int(args.get("end_line") or len(lines)), len(lines))
    if first > last:
        message = f"That range holds no lines: {name} has lines 1 to {len(lines)}."
        raise ToolError(ErrorCode.INVALID_RANGE, message)
    if (first, last) == (1, len(lines)):
        return text
    return "\n".join([f"[lines {first} to {last} of {len(lines)}]", *lines[first - 1 : last]])


def _list_files(path: Path, name: str, args: _Args) -> str:
    if not path.exists():
        raise _not_found(path, name)
    entries: list[str] = []
    top = Path(name)
    for entry, suffix in _walk(path) if path.is_dir() else [(path, "")]:
        if len(entries) == MAX_LISTED:
            note = f"[Only the {MAX_LISTED:,} nearest the top are shown. List a folder for more.]"
            return "\n".join([*sorted(entries), note])
        entries.append(storable(f"{top / entry.relative_to(path)}{suffix}"))
    return "\n".join(sorted(entries)) or "[no files]"


def _walk(top: Path) -> Iterator[tuple[Path, str]]:
    """Yield each entry and a suffix to show. Breadth first, so a huge folder hides no other."""
    queue = deque([top])
    while queue:
        folder = queue.popleft()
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
                queue.append(child)


def read_bytes(path: Path, name: str, max_bytes: int) -> bytes:
    if not path.exists():
        raise _not_found(path, name)
    if not path.is_file():
        message = f"{name} is not a plain file. For a folder, use list_files."
        raise ToolError(ErrorCode.INVALID_PATH, message)
    if (size := path.stat().st_size) > max_bytes:
        limit = f"the limit of {max_bytes // limits.MIB} MiB"
        message = f"{name} has {size:,} bytes, over {limit}. Use a command such as grep or sed."
        raise ToolError(ErrorCode.LIMIT_EXCEEDED, message)
    return path.read_bytes()


def _load_text(path: Path, name: str) -> TextFile:
    return _decode(read_bytes(path, name, MAX_TEXT_BYTES), name)


def _decode(content: bytes, name: str) -> TextFile:
    if (text := TextFile.decode(content)) is None:
        raise ToolError(ErrorCode.NOT_TEXT, f"{name} is a binary file of {len(content):,} bytes.")
    return text


def _write(path: Path, content: bytes) -> None:
    before = int(path.stat().st_mtime) if path.exists() else 0
    path.write_bytes(content)
    # Python would reuse its cached bytecode if the size and the mtime's second were unchanged.
    if int(path.stat().st_mtime) <= before:
        os.utime(path, (before + 1, before + 1))


def _not_found(path: Path, name: str) -> ToolError:
    siblings = [each.name for each in path.parent.iterdir()] if path.parent.is_dir() else []
    close = difflib.get_close_matches(path.name, siblings, n=1)
    hint = f"Did you mean {storable(close[0])}?" if close else "list_files shows what there is."
    return ToolError(ErrorCode.NO_SUCH_FILE, f"{name} does not exist. {hint}")


def path_tool(operation: Callable[[Path, str, _Args], str]) -> _Handler:
    """Wrap an operation on the real path of the argument `path`, to run it in a thread."""

    async def run(args: _Args, context: ToolContext) -> str:
        raw_path, root = args.get("path") or ".", context.root
        name = clip(storable(raw_path), 200)
        try:
            return await run_shielded(lambda: operation(resolve_path(root, raw_path), name, args))
        except (FileExistsError, NotADirectoryError):
            message = f"Cannot use {name}: one of its folders is a file."
            raise ToolError(ErrorCode.INVALID_PATH, message) from None
        except OSError as error:
            raise ToolError(
                ErrorCode.INVALID_PATH, f"Cannot use {name}: {error.strerror}."
            ) from None

    return run


def _checkout(context: ToolContext) -> Checkout | None:
    """Return None under plan format 1, in which the tools do not mention git."""
    return Checkout.at(context.root) if context.plan_format >= 2 else None


def _relative_path(context: ToolContext, raw_path: str) -> str:
    try:
        return str(resolve_path(context.root, raw_path).relative_to(context.root))
    except OSError as error:
        message = f"Cannot use {clip(storable(raw_path), 200)}: {error.strerror}."
        raise ToolError(ErrorCode.INVALID_PATH, message) from None


def write_tool(operation: Callable[[Path, str, _Args], str]) -> _Handler:
    """Wrap a write, to reject a path in a submodule and warn about one that git ignores."""

    async def run(args: _Args, context: ToolContext) -> str:
        if (checkout := _checkout(context)) is None:
            return await path_tool(operation)(args, context)
        path = _relative_path(context, args["path"])
        if submodule := await checkout.submodule_of(path):
            raise ToolError(
                ErrorCode.INVALID_PATH,
                f"{clip(args['path'], 200)} is refused: {storable(submodule)} is a git submodule, "
                "so no change inside it can be committed to this project.",
            )
        message = await path_tool(operation)(args, context)
        return f"{message} {_IGNORED_WARNING}" if await checkout.is_ignored(path) else message

    return run


async def _read_file_or_diff(args: _Args, context: ToolContext) -> str:
    """Read a file. For `diff:PATH`, or a file that the job deleted, read the job's change to it.

    `base:PATH` is the file as it was when the job began.
    """
    try:
        return await path_tool(_read_file)(args, context)
    except ToolError:
        raw_path, checkout = args["path"], _checkout(context)
        wants_diff = raw_path.startswith(_DIFF_PREFIX)
        if checkout is None:
            raise
        if raw_path.startswith(_BASE_PREFIX):
            return await _read_base_file(checkout, args)
        path = _relative_path(context, raw_path.removeprefix(_DIFF_PREFIX))
        if not wants_diff and os.path.lexists(context.root / path):
            raise
        patch, name = await checkout.change.patch(path), clip(storable(path), 200)
        if wants_diff:
            return _line_range(patch or f"[{name} was not changed]", raw_path, args)
        if not patch:
            raise
        note = f"[{name} was deleted by this job. The diff follows.]"
        return f"{note}\n{_line_range(patch, name, args)}"


async def _read_base_file(checkout: Checkout, args: _Args) -> str:
    # Links are resolved in the base, since the job may have redirected those in its own files.
    raw_path = storable(args["path"]).removeprefix(_BASE_PREFIX).removeprefix("/workspace/")
    path, change, name = os.path.normpath(raw_path), checkout.change, clip(raw_path, 200)
    content = None
    if path.partition("/")[0] not in (".", ".."):
        content = await read_committed(change.git, change.base, path, MAX_TEXT_BYTES + 1)
    if content is None:
        raise ToolError(ErrorCode.NO_SUCH_FILE, f"There was no file {name} when the job began.")
    if len(content) > MAX_TEXT_BYTES:
        message = f"{name} was over the limit of {MAX_TEXT_BYTES // limits.MIB} MiB."
        raise ToolError(ErrorCode.LIMIT_EXCEEDED, message)
    text = await asyncio.to_thread(_decode, content, name)
    return _line_range(text.characters, name, args)


def _tool(
    name: str, run: _Handler, access: Access, description: str, *arguments: _Args, **for_level: Any
) -> Tool:
    return Tool(tool_spec(name, description, *arguments), run, access, level_arguments=for_level)


def _string(description: str) -> _Args:
    return {"type": "string", "description": description}


def _line(description: str) -> _Args:
    return {"type": "integer", "minimum": 1, "description": description}


_PATH = _string("From the project's top folder, such as src/app.py.")

TOOLS: list[Tool] = [
    _tool(
        "write_file",
        write_tool(_write_file),
        "writes_files",
        "Create a text file, with its folders, or replace all of one. To change part of a file, "
        "use edit_file. A file that .gitignore covers is kept, but is not committed.",
        {"path": _PATH, "content": _string("The whole file, with nothing left out.")},
    ),
    _tool(
        "edit_file",
        write_tool(_edit_file),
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
        _read_file_or_diff,
        "reads_files",
        "Read a text file. A long result is cut, so read a large file a range of lines at a time.",
        {"path": _PATH},
        {"start_line": _line("The first line, from 1."), "end_line": _line("The last line.")},
    ),
    _tool(
        "list_files",
        path_tool(_list_files),
        "reads_files",
        "List the project's files, at every depth, leaving out dependencies and caches.",
        {},
        {"path": _string("A folder to list. Default: the whole project.")},
    ),
    _tool(
        "run_command",
        run_command,
        "runs_code",
        "Run a shell command in the project's top folder, and get its exit status and output. Use "
        "it to search, build, test, and move or delete files. Each command starts afresh: only "
        "files in the project last, not `cd`, variables or background processes. It has no input, "
        "and may have no network. There is no git repository: changes are committed for you.",
        {"command": _string("For `sh -c`. It must end by itself, so no servers or watch modes.")},
        parse={"enum": ["json"]},
    ),
]
