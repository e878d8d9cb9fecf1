"""Finding scenario and prompt files. No name that a user gives can lead out of their folders."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cerebrum.errors import InputError
from cerebrum.spec import files
from cerebrum.spec.paths import lookup
from cerebrum.spec.problems import InvalidFile, Problem, did_you_mean, quoted
from cerebrum.spec.yaml_reader import Document, read_yaml

INVALID = "invalid_scenario"
SUFFIXES = (".yaml", ".yml")

_ID_LINE = re.compile(r"""^id:[ \t]*["']?([\w-]+)""", re.MULTILINE)
_PROMPT_NAME = re.compile(r"\w[\w. -]{0,99}(/\w[\w. -]{0,99}){0,4}")


@dataclass(frozen=True, eq=False)
class ScenarioFile:
    path: Path
    content: bytes
    document: Document
    id: str | None


@dataclass(frozen=True)
class PromptFile:
    path: str
    text: str


# The last version seen of each file. Contents are compared, as a clock can miss a quick edit.
_seen: dict[Path, ScenarioFile] = {}


def read_file(path: Path) -> ScenarioFile:
    """The same object comes back until the file changes."""
    content = files.read_bytes(path, INVALID)
    file = _seen.get(path)
    if file is None or file.content != content:
        document = read_yaml(content, str(path))
        name = lookup(document.data, ("id",))
        if document.root is None and (found := _ID_LINE.search(files.decode(content))):
            name = found[1]
        file = ScenarioFile(path, content, document, name if isinstance(name, str) else None)
        _seen[path] = file
    return file


def yaml_files(folder: Path) -> list[Path]:
    """Hidden files are left out: editors and archivers leave them beside the real ones."""
    try:
        paths = sorted(folder.iterdir())
    except OSError:
        return []
    return [path for path in paths if path.suffix.lower() in SUFFIXES and path.name[0] != "."]


class Library:
    """The scenarios in some folders, nearest first, as they are now."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self._folders = folders
        self._listed: dict[Path, list[ScenarioFile]] = {}

    def ids(self) -> list[str]:
        return sorted({file.id for at in self._folders for file in self._files(at) if file.id})

    def find(self, scenario_id: str) -> ScenarioFile | None:
        for folder in self._folders:
            if matches := [file for file in self._files(folder) if file.id == scenario_id]:
                if problems := _clashes(matches):
                    raise InvalidFile(INVALID, problems)
                return matches[0]
            # A file too broken to give its id answers to its own name.
            for file in self._files(folder):
                if file.id is None and file.path.stem == scenario_id:
                    return file
        return None

    def clashes(self) -> list[Problem]:
        """The ids that two files in one folder both claim."""
        return [problem for folder in self._folders for problem in _clashes(self._files(folder))]

    def unknown(self, scenario_id: str) -> tuple[str, str]:
        """The message and fix for an id that `find` does not know."""
        known = self.ids()
        hints = [did_you_mean(scenario_id, known), f"Known scenarios: {', '.join(known)}."]
        hints += [f"The folder {at} does not exist." for at in self._folders if not at.is_dir()]
        if len(self._folders) == 1:  # only the bundled ones
            hints.append("For your own, give its file, or its folder as CEREBRUM_SCENARIOS_DIR.")
        return f"unknown scenario {quoted(scenario_id)}", " ".join(filter(None, hints))

    def _files(self, folder: Path) -> list[ScenarioFile]:
        if folder not in self._listed:
            self._listed[folder] = []
            for path in yaml_files(folder):
                with suppress(InputError):  # one unreadable file must not hide the others
                    self._listed[folder].append(read_file(path))
        return self._listed[folder]


def _clashes(candidates: list[ScenarioFile]) -> list[Problem]:
    problems = []
    owners: dict[str | None, ScenarioFile] = {}
    for file in candidates:
        first = owners.setdefault(file.id, file)
        if file.id and first is not file and not file.path.samefile(first.path):
            message = f"the id {quoted(file.id)} is also used by {first.path}"
            line = file.document.line(("id",))
            problems.append(Problem(str(file.path), line, message, "Change one of the two."))
    return problems


def find_prompt(name: str, folders: Sequence[Path]) -> PromptFile | None:
    for folder in folders if _PROMPT_NAME.fullmatch(name) else ():
        prompts = folder / "prompts"
        path = prompts / f"{name}.md"
        if files.is_file(path):
            return PromptFile(str(path), read_inside(path, prompts))
    return None


def read_inside(path: Path, subfolder: Path) -> str:
    """A file in one of a scenario folder's subfolders, unless it links out of both."""
    folder = subfolder.parent
    if not any(path.resolve().is_relative_to(at.resolve()) for at in (subfolder, folder)):
        raise InputError(INVALID, f"{path} links to a file outside {folder}. Copy it in.")
    # However an editor ends the file, a model is sent the same text and a fixture still matches.
    if not (text := files.read_text(path, INVALID).rstrip()):
        raise InputError(INVALID, f"{path} is empty. Write its text.")
    return f"{text}\n"


def prompt_names(folders: Sequence[Path]) -> list[str]:
    return sorted(path.stem for folder in folders for path in folder.glob("prompts/*.md"))
