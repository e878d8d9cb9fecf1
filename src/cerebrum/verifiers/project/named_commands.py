"""The commands that a job's inputs name for the project checks, such as `test_command`."""

import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.util.text import clip
from cerebrum.util.values import preview
from cerebrum.verifiers.project.outcomes import CheckOutcome, classify
from cerebrum.verifiers.project.results import record, run_tests
from cerebrum.verifiers.project.tree import Check, CodeProject
from cerebrum.workspace.change import ProjectChange
from cerebrum.workspace.git import changed_paths
from cerebrum.workspace.ignore_rules import GENERATED_FOLDERS

OTHER_SOURCES = (
    *(".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp"),
    *(".cs", ".dart", ".ex", ".exs", ".go", ".hs", ".java"),
    *(".kt", ".lua", ".ml", ".php", ".pl", ".rb", ".rs", ".scala", ".swift", ".zig"),
)
_HEAD_BYTES = 1024
_DAY_S = 24 * 3600


def commands_in(inputs: Mapping[str, Any]) -> dict[Check, str]:
    commands = {}
    for kind in get_args(Check):
        if (command := inputs.get(f"{kind}_command")) is None:
            continue
        if not isinstance(command, str) or not command.strip():
            message = f"The input `{kind}_command` must be a shell command, not {preview(command)}."
            raise CerebrumError(ErrorCode.CANNOT_VERIFY, message)
        commands[kind] = command
    return commands


async def run_named(project: CodeProject, kind: Check, command: str) -> CheckOutcome:
    # With -e, a script of several lines fails if any line does, and not only its last.
    run = await run_tests(project, f"set -e\n{command}")
    label = f"The {kind} command `{clip(command.strip(), 200)}`"
    return record(project, run, classify(label, run, project, keep_tail=True))


def advise(outcomes: list[CheckOutcome], project: CodeProject, kind: Check) -> list[CheckOutcome]:
    """Add how to name a command, if the detected checks leave a language or everything out."""
    others = project.files(*OTHER_SOURCES)
    if not others and (project.files(".py", ".js", ".ts") or outcomes[0].kind != "empty"):
        return outcomes
    return [*outcomes, CheckOutcome("empty", _advice(others, kind))]


async def unchecked_change(change: ProjectChange) -> CheckOutcome | None:
    """Return an error if the job changed code in a language that no detected check reads."""
    trees = [await change.git.entries(each) for each in (change.base, change.commit)]
    others = [path for path in changed_paths(*trees) if path.endswith(OTHER_SOURCES)]
    return CheckOutcome("error", _advice(others, "build")) if others else None


def _advice(unchecked: Collection[str], kind: Check) -> str:
    suffixes = ", ".join(sorted({Path(name).suffix for name in unchecked}))
    kinds = ("build", "test") if kind in ("build", "test") else ("typecheck", "lint")
    names = " and ".join(f"`{each}_command`" for each in kinds)
    advice = f"To use the project's own tools, name their commands in the job's inputs {names}."
    return f"The {suffixes} files were not checked. {advice}" if suffixes else advice


def backdate_binaries(root: Path) -> None:
    """Make binary files older than the sources, so that a committed build is never up to date."""
    for parent, folders, names in os.walk(root):
        folders[:] = [name for name in folders if name not in GENERATED_FOLDERS]
        for path in (Path(parent, name) for name in names):
            if path.is_file() and not path.is_symlink():
                with suppress(PermissionError), path.open("rb") as file:
                    if b"\0" in file.read(_HEAD_BYTES):
                        earlier = path.stat().st_mtime - _DAY_S
                        os.utime(path, (earlier, earlier))
