"""Loading capabilities.yaml."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from os.path import lexists
from pathlib import Path

from cerebrum import settings
from cerebrum.brain.patterns import compiled
from cerebrum.brain.target_check import target_faults, validator_faults
from cerebrum.errors import InputError
from cerebrum.payloads.routing_registry import Capability, Registry
from cerebrum.spec import files
from cerebrum.spec.documents import Fault, validate
from cerebrum.spec.json_schemas import schema_problems
from cerebrum.spec.problems import InvalidFile, quoted
from cerebrum.spec.yaml_reader import Document, read_yaml
from cerebrum.text import printable

_FILE = "capabilities.yaml"
_CODE = "invalid_config"


@dataclass(frozen=True)
class RegistryFile:
    registry: Registry
    document: Document


def registry_path(env: settings.Environment) -> Path:
    path = settings.config_dir(env) / _FILE
    return path if lexists(path) else settings.bundled_dir("config") / _FILE


def load_registry(env: settings.Environment) -> Registry:
    """Reads the file each time, and gives the same object until its content changes."""
    return read_registry(registry_path(env)).registry


def read_registry(path: Path) -> RegistryFile:
    return _checked(path, files.read_bytes(path, _CODE))


class CurrentRegistry:
    """The registry as it is now, or the last good one after a bad edit."""

    def __init__(self) -> None:
        self.refused: InputError | None = None
        """What is wrong with the file, as of the last call."""
        self._good: Registry | None = None

    def __call__(self) -> Registry:
        try:
            self._good, self.refused = load_registry(settings.environment()), None
        except InputError as error:
            self.refused = error
            if self._good is None:
                raise
        return self._good


@lru_cache(maxsize=2)
def _parse(path: Path, content: bytes) -> tuple[Document, Registry | list[Fault]]:
    document = read_yaml(content, str(path))
    return document, validate(Registry, document.data) if document.root else []


@lru_cache(maxsize=2)
def _checked(path: Path, content: bytes) -> RegistryFile:
    """A refusal is not remembered, as adding a plugin can mend it."""
    document, result = _parse(path, content)
    faults = result if isinstance(result, list) else _faults(result)
    problems = [*document.problems, *(fault.problem(document) for fault in faults)]
    if problems or isinstance(result, list):
        raise InvalidFile(_CODE, problems)
    return RegistryFile(result, document)


def _faults(registry: Registry) -> Iterator[Fault]:
    seen: set[str] = set()
    for index, entry in enumerate(registry.capabilities):
        faults = [*_entry_faults(entry), *target_faults(entry), *validator_faults(entry)]
        if entry.id in seen:
            faults.append(Fault(("id",), f"{quoted(entry.id)} is listed twice", "Rename one."))
        seen.add(entry.id)
        yield from (replace(f, place=("capabilities", index, *f.place)) for f in faults)


def _entry_faults(entry: Capability) -> Iterator[Fault]:
    if printable(entry.id).split() != [entry.id]:
        yield Fault(("id",), f"an id cannot be {quoted(entry.id)}", "Write it like recent_jobs.")
    if not entry.description.strip():
        yield Fault(("description",), "the description is empty", "Say what the capability does.")
    for key, texts in (("anchors", entry.anchors), ("patterns", entry.patterns)):
        for index, text in enumerate(texts):
            if not text.strip():
                yield Fault((key, index), f"one of the {key} is empty", "Remove it.")
    for index, source in enumerate(entry.patterns):
        try:
            compiled(source)
        except ValueError as error:
            message = f"the pattern {quoted(source)} cannot be used: {error}"
            yield Fault(("patterns", index), message, "Write it in Python's syntax, in 'quotes'.")
    if entry.arguments is not None:
        for problem in schema_problems(entry.arguments):
            yield Fault(("arguments",), f"the schema cannot be used: {problem}", "")
