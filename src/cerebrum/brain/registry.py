"""Loading capabilities.yaml."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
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
from cerebrum.spec.documents import Fault, checked
from cerebrum.spec.json_schemas import schema_problems
from cerebrum.spec.problems import quoted
from cerebrum.spec.yaml_reader import Document, read_yaml
from cerebrum.text import printable

Stored = Callable[[str], Awaitable[bytes | None]]

_COARSEST_CLOCK_S = 2
_FILE = "capabilities.yaml"
_CODE = "invalid_config"


@dataclass(frozen=True)
class RegistryFile:
    registry: Registry
    document: Document
    content: bytes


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
        self.good: RegistryFile | None = None
        self.refused: InputError | None = None
        """What is wrong with the file, as of the last reading."""
        self._stamp: object = None
        self._reading = asyncio.Lock()

    async def read(self, stored: Stored | None = None) -> Registry:
        """`stored` finds the last good content of a path, for a process that has seen none."""
        path = registry_path(settings.environment())
        async with self._reading:
            stamp = _stamp(path)
            if self.good and stamp and stamp == self._stamp:
                return self.good.registry
            self._stamp = None
            try:
                self.good = await asyncio.to_thread(read_registry, path)
                self._stamp, self.refused = stamp, None
            except InputError as error:
                self.refused = error
                if not (self.good and self.good.document.file == str(path)):
                    if not (content := stored and await stored(str(path))):
                        raise
                    self.good = await asyncio.to_thread(_checked, path, content)
            return self.good.registry


def _stamp(path: Path) -> object:
    """It changes with the file. None while a second edit could still get the same time."""
    try:
        now = path.stat()
    except OSError:
        return None
    settled = time.time() - now.st_ctime > _COARSEST_CLOCK_S
    return (path, now.st_ino, now.st_size, now.st_mtime_ns, now.st_ctime_ns) if settled else None


_parse = lru_cache(maxsize=2)(read_yaml)


@lru_cache(maxsize=2)
def _checked(path: Path, content: bytes) -> RegistryFile:
    """A refusal is not remembered, as adding a plugin can mend it."""
    document = _parse(content, str(path))
    return RegistryFile(checked(document, Registry, _CODE, _faults), document, content)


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
