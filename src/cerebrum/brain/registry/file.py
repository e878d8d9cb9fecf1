"""Read and validate capabilities.yaml."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from os.path import lexists
from pathlib import Path

from cerebrum import settings
from cerebrum.brain.registry.patterns import compile_cached
from cerebrum.brain.registry.target_validation import target_errors, validator_errors
from cerebrum.errors import ErrorCode
from cerebrum.spec import files
from cerebrum.spec.capabilities import Capability, CapabilityRegistry
from cerebrum.spec.json_schema.validator import schema_problems
from cerebrum.spec.packs import OperationOverride, PackSpec, RegistryEntry, RegistrySpec
from cerebrum.spec.paths import KeyPath
from cerebrum.spec.problems import quoted
from cerebrum.spec.yaml.models import FieldError, parse_model
from cerebrum.spec.yaml.reader import Document, read_yaml
from cerebrum.util.text import printable

_FILE = "capabilities.yaml"


@dataclass(frozen=True, eq=False)
class RegistryFile:
    registry: CapabilityRegistry
    """The entries that have a target: the file's, or the bundled ones if it only adds to them."""
    document: Document
    content: bytes
    adjustments: dict[int, RegistryEntry]
    """By their index in the file."""
    packs: list[PackSpec]
    positions: dict[str, int]
    """The index of each of the file's own entries that has a target, by id."""

    def is_bundled(self, name: str) -> bool:
        return name not in self.positions or Path(self.document.file) == _bundled_path()


def registry_path(env: settings.Environment) -> Path:
    path = settings.config_dir(env) / _FILE
    return path if lexists(path) else _bundled_path()


def read_registry(path: Path) -> RegistryFile:
    """Read the file. The same object is returned until its content changes."""
    return parse_registry(path, files.read_bytes(path, ErrorCode.INVALID_CONFIG))


_parse_yaml = lru_cache(maxsize=2)(read_yaml)


@lru_cache(maxsize=2)
def parse_registry(path: Path, content: bytes) -> RegistryFile:
    """Parse and validate the file. Errors are not cached, as adding a plugin can fix them."""
    document = _parse_yaml(content, str(path))
    spec = parse_model(document, RegistrySpec, ErrorCode.INVALID_CONFIG, _registry_errors)
    adjustments = {n: entry for n, entry in enumerate(spec.capabilities) if entry.is_adjustment}
    whole = {n: entry for n, entry in enumerate(spec.capabilities) if n not in adjustments}
    if whole or ("capabilities" in spec.model_fields_set and not adjustments):
        entries = [
            Capability.model_construct(e.model_fields_set, **dict(e)) for e in whole.values()
        ]
        base = CapabilityRegistry.model_construct(capabilities=entries)
    else:
        base = read_registry(_bundled_path()).registry
    own = spec.model_fields_set - {"capabilities", "packs"}
    registry = base.model_copy(update={key: getattr(spec, key) for key in own})
    positions = {entry.id: index for index, entry in whole.items()}
    return RegistryFile(registry, document, content, adjustments, spec.packs, positions)


def _bundled_path() -> Path:
    return settings.bundled_dir("config") / _FILE


def _registry_errors(spec: RegistrySpec) -> Iterator[FieldError]:
    if not spec.model_fields_set:
        yield FieldError(("capabilities",), "the key 'capabilities' is missing", "Add it.")
    seen: set[str] = set()
    for index, entry in enumerate(spec.capabilities):
        errors = [*_entry_errors(entry), *_routing_errors(entry)]
        if entry.id in seen:
            errors.append(FieldError(("id",), f"{quoted(entry.id)} is listed twice", "Rename one."))
        seen.add(entry.id)
        yield from (replace(f, loc=("capabilities", index, *f.loc)) for f in errors)
    for index, pack in enumerate(spec.packs):
        for name, override in pack.overrides.items():
            loc: KeyPath = ("packs", index, "overrides", name)
            yield from (replace(f, loc=(*loc, *f.loc)) for f in _routing_errors(override))


def _entry_errors(entry: RegistryEntry) -> Iterator[FieldError]:
    if printable(entry.id).split() != [entry.id]:
        yield FieldError(
            ("id",), f"an id cannot be {quoted(entry.id)}", "Write it like recent_jobs."
        )
    for key in () if entry.is_adjustment else ("description", "target"):
        if getattr(entry, key) is None:
            fix = "Add it. To adjust another capability, give only its id and the keys to change."
            yield FieldError((key,), f"the key '{key}' is missing", fix)
    if entry.target:
        yield from target_errors(entry)


def _routing_errors(entry: RegistryEntry | OperationOverride) -> Iterator[FieldError]:
    """Check the keys that an entry and an override share."""
    yield from validator_errors(entry.validator)
    if entry.description is not None and not entry.description.strip():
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
