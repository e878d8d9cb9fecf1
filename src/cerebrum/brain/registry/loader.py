"""Load and validate capabilities.yaml."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from os.path import lexists
from pathlib import Path

from cerebrum import settings
from cerebrum.brain.registry.patterns import compile_cached
from cerebrum.brain.registry.target_validation import target_errors, validator_errors
from cerebrum.errors import ErrorCode, InputError
from cerebrum.spec import files
from cerebrum.spec.capabilities import Capability, CapabilityRegistry
from cerebrum.spec.json_schema.validator import schema_problems
from cerebrum.spec.problems import quoted
from cerebrum.spec.yaml.models import FieldError, parse_model
from cerebrum.spec.yaml.reader import Document, read_yaml
from cerebrum.util.text import printable

FetchContent = Callable[[str], Awaitable[bytes | None]]

_COARSEST_CLOCK_S = 2
_FILE = "capabilities.yaml"


@dataclass(frozen=True)
class RegistryFile:
    registry: CapabilityRegistry
    document: Document
    content: bytes


def registry_path(env: settings.Environment) -> Path:
    path = settings.config_dir(env) / _FILE
    return path if lexists(path) else settings.bundled_dir("config") / _FILE


def load_registry(env: settings.Environment) -> CapabilityRegistry:
    """Read the file. The same object is returned until its content changes."""
    return read_registry(registry_path(env)).registry


def read_registry(path: Path) -> RegistryFile:
    return _validate(path, files.read_bytes(path, ErrorCode.INVALID_CONFIG))


class CurrentRegistry:
    """The current registry, or the last valid one after a bad edit."""

    def __init__(self) -> None:
        self.last_good: RegistryFile | None = None
        self.error: InputError | None = None
        """Why the file was invalid when it was last read."""
        self._stamp: object = None
        self._lock = asyncio.Lock()

    async def read(self, stored: FetchContent | None = None) -> CapabilityRegistry:
        """Return it. `stored` fetches a path's last valid content, if this process has none."""
        path = registry_path(settings.environment())
        async with self._lock:
            stamp = _stamp(path)
            if self.last_good and stamp and stamp == self._stamp:
                return self.last_good.registry
            self._stamp = None
            try:
                self.last_good = await asyncio.to_thread(read_registry, path)
                self._stamp, self.error = stamp, None
            except InputError as error:
                self.error = error
                if not (self.last_good and self.last_good.document.file == str(path)):
                    if not (content := stored and await stored(str(path))):
                        raise
                    self.last_good = await asyncio.to_thread(_validate, path, content)
            return self.last_good.registry


def _stamp(path: Path) -> object:
    """Return a value that changes with the file, or None while an edit could keep its time."""
    try:
        stat = path.stat()
    except OSError:
        return None
    if time.time() - stat.st_ctime <= _COARSEST_CLOCK_S:
        return None
    return path, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


_parse_yaml = lru_cache(maxsize=2)(read_yaml)


@lru_cache(maxsize=2)
def _validate(path: Path, content: bytes) -> RegistryFile:
    """Parse and validate the file. Errors are not cached, as adding a plugin can fix them."""
    document = _parse_yaml(content, str(path))
    return RegistryFile(
        parse_model(document, CapabilityRegistry, ErrorCode.INVALID_CONFIG, _registry_errors),
        document,
        content,
    )


def _registry_errors(registry: CapabilityRegistry) -> Iterator[FieldError]:
    seen: set[str] = set()
    for index, entry in enumerate(registry.capabilities):
        errors = [*_entry_errors(entry), *target_errors(entry), *validator_errors(entry)]
        if entry.id in seen:
            errors.append(FieldError(("id",), f"{quoted(entry.id)} is listed twice", "Rename one."))
        seen.add(entry.id)
        yield from (replace(f, loc=("capabilities", index, *f.loc)) for f in errors)


def _entry_errors(entry: Capability) -> Iterator[FieldError]:
    if printable(entry.id).split() != [entry.id]:
        yield FieldError(
            ("id",), f"an id cannot be {quoted(entry.id)}", "Write it like recent_jobs."
        )
    if not entry.description.strip():
        yield FieldError(
            ("description",), "the description is empty", "Say what the capability does."
        )
    for key, texts in (("anchors", entry.anchors), ("patterns", entry.patterns)):
        for index, text in enumerate(texts):
            if not text.strip():
                yield FieldError((key, index), f"one of the {key} is empty", "Remove it.")
    for index, source in enumerate(entry.patterns):
        try:
            compile_cached(source)
        except ValueError as error:
            message = f"the pattern {quoted(source)} cannot be used: {error}"
            yield FieldError(
                ("patterns", index), message, "Write it in Python's syntax, in 'quotes'."
            )
    if entry.arguments is not None:
        for problem in schema_problems(entry.arguments):
            yield FieldError(("arguments",), f"the schema cannot be used: {problem}", "")
