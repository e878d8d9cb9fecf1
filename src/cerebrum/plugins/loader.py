"""Loads plugins: the built-ins, installed packages, and the folders beside scenarios."""

import importlib
import pkgutil
import sys
import threading
from collections import ChainMap, UserDict
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from concurrent.futures import wait
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache, partial
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, get_args

from cerebrum import limits
from cerebrum.plugins import importer
from cerebrum.plugins.api import Verifier
from cerebrum.plugins.folders import FolderSnapshot, PluginFolder, plugin_folders, take_snapshot
from cerebrum.plugins.registry import PluginKind, Registration, describe_error, registered_in
from cerebrum.plugins.targets import TargetKind
from cerebrum.plugins.threads import DaemonThreads
from cerebrum.util.text import clip

_ENTRY_POINT_GROUP = "cerebrum.plugins"
# The built-ins whose names no plugin may take. They are listed so that the check imports none.
# Add no name here: a plugin may already have it, and then wins over the new built-in.
RESERVED_NAMES: dict[PluginKind, set[str]] = {
    "verifier": {
        *("schema", "regex", "verdict", "citations", "llm_judge", "cerebrum.assert"),
        *("command", "build", "typecheck", "lint", "test", "gitleaks", "semgrep"),
    },
    "aggregator": {"list", "concat", "merge", "vote", "sources"},
    "target": {
        *("scenario", "coding", "research", "llm", "python", "mcp", "http", "n8n"),
        *("database", "forecast", "openfang"),
    },
}


@dataclass(frozen=True, eq=False)
class Plugins:
    """The plugins available to a set of scenarios, and the errors of those that failed to load."""

    verifiers: MutableMapping[str, Verifier] = field(default_factory=dict)
    aggregators: MutableMapping[str, Callable[..., Any]] = field(default_factory=dict)
    tools: MutableMapping[str, Callable[..., Any]] = field(default_factory=dict)
    prompt_builders: MutableMapping[str, Callable[..., Any]] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    targets: MutableMapping[str, TargetKind] = field(default_factory=dict)
    packages: list[str] = field(default_factory=list)
    """The package names of the plugins folders, nearest first."""

    def of_kind(self, kind: PluginKind) -> MutableMapping[str, Any]:
        table: MutableMapping[str, Any] = getattr(self, f"{kind}s")
        return table

    @property
    def errors_note(self) -> str:
        """A sentence about load errors, to append to a message about an unknown name."""
        errors = clip("; ".join(self.errors), 2000)
        return errors and f" Some plugins failed to load: {errors}"


_lock = threading.Lock()
_loaded: dict[PluginFolder, tuple[FolderSnapshot, Plugins]] = {}


def load_plugins(folders: Sequence[Path]) -> Plugins:
    """Return the plugins of these scenario folders, nearest first. Only changed folders reload."""
    by_path: dict[Path, PluginFolder] = {}
    for candidate in (candidate for folder in folders for candidate in plugin_folders(folder)):
        if candidate.path not in by_path or not candidate.shared:
            by_path[candidate.path] = candidate
    with _lock:
        return _combine(*map(_load_folder, by_path.values()), _load_installed(), load_built_ins())


@lru_cache(maxsize=256)
def _combine(*sources: Plugins) -> Plugins:
    tables: dict[str, Any] = {
        f"{kind}s": ChainMap(*(source.of_kind(kind) for source in sources))
        for kind in get_args(PluginKind)
    }
    return Plugins(
        errors=[error for source in sources for error in source.errors],
        packages=[package for source in sources for package in source.packages],
        **tables,
    )


class _BuiltIns(UserDict[str, Any]):
    """The built-in plugins of one kind. Their package is imported at the first look-up."""

    def __init__(self, kind: PluginKind, package: str) -> None:
        self._kind = kind
        self._package = package

    @cached_property
    def data(self) -> MutableMapping[str, Any]:  # type: ignore[override]
        folders = importlib.import_module(self._package).__path__
        for module in pkgutil.iter_modules(folders, f"{self._package}."):
            importlib.import_module(module.name)
        plugins = _collect(Plugins(), [self._package], reserved={})
        if plugins.errors:
            raise ImportError("; ".join(plugins.errors))
        return plugins.of_kind(self._kind)


@cache
def load_built_ins() -> Plugins:
    return Plugins(
        verifiers=_BuiltIns("verifier", "cerebrum.verifiers"),
        aggregators=_BuiltIns("aggregator", "cerebrum.aggregators"),
        targets=_BuiltIns("target", "cerebrum.brain.targets"),
    )


@cache
def _load_installed() -> Plugins:
    plugins, packages = Plugins(), set()
    for entry in entry_points(group=_ENTRY_POINT_GROUP):
        _try_load(entry.load, f"entry point {entry.name} = {entry.value}", plugins)
        packages.add(entry.value.partition(":")[0].partition(".")[0].strip())
    return _collect(plugins, sorted(packages), reserved=RESERVED_NAMES)


def _load_folder(folder: PluginFolder) -> Plugins:
    old_files, cached = _loaded.get(folder, (None, None))
    files = take_snapshot(folder.path, old_files)
    if old_files and cached:
        if files.contents == old_files.contents:
            _loaded[folder] = files, cached
            return cached
        importer.unmount(cached.packages[0])
    package = importer.mount(folder.path)
    plugins = Plugins(packages=[package])
    for module in files.modules(folder.shared):
        name = f"{module}.py" if f"{module}.py" in files.contents else module
        location = str(folder.path / name)
        if "." in module:
            plugins.errors.append(f"{location}: Python cannot import a name with a dot; rename it")
        else:
            _try_load(partial(importlib.import_module, f"{package}.{module}"), location, plugins)
    _loaded[folder] = files, _collect(plugins, [package], reserved=RESERVED_NAMES)
    return plugins


def _collect(
    plugins: Plugins, packages: Sequence[str], reserved: Mapping[PluginKind, set[str]]
) -> Plugins:
    first: dict[tuple[PluginKind, str], Registration] = {}
    for entry in (entry for package in packages for entry in registered_in(package)):
        earlier = first.setdefault((entry.kind, entry.name), entry)
        label = f"{entry.location}: the {entry.kind.replace('_', ' ')} name {entry.name!r}"
        if entry.name in reserved.get(entry.kind, ()):
            plugins.errors.append(f"{label} belongs to a built-in; choose another")
        elif earlier.target is not entry.target:
            plugins.errors.append(f"{label} is already taken at {earlier.location}; choose another")
        elif entry.kind not in ("verifier", "target"):
            plugins.of_kind(entry.kind)[entry.name] = entry.target
        elif earlier is entry:
            make = _make_verifier if entry.kind == "verifier" else _make_target
            for instance in _try_load(partial(make, entry), entry.location, plugins):
                plugins.of_kind(entry.kind)[entry.name] = instance
    return plugins


def _make_target(entry: Registration) -> TargetKind:
    if not isinstance(entry.target, type):
        kind = TargetKind()
        vars(kind)["run"] = entry.target
        return kind
    if not issubclass(entry.target, TargetKind):
        raise TypeError(f"the target kind {entry.name!r} must be a function or a TargetKind")
    return entry.target()


def _make_verifier(entry: Registration) -> Verifier:
    is_class = isinstance(entry.target, type)
    instance: Any = entry.target() if is_class else entry.target
    if is_class and getattr(type(instance), "verify", Verifier.verify) is Verifier.verify:
        raise TypeError(f"the verifier {entry.name!r} needs a method verify(self, subject)")
    if isinstance(instance, Verifier):
        vars(instance)["name"] = entry.name
        return instance
    verifier = Verifier()
    check_params = getattr(instance, "check_params", verifier.check_params)
    verify = getattr(instance, "verify", instance)
    vars(verifier).update(name=entry.name, verify=verify, check_params=check_params)
    return verifier


def _try_load(load: Callable[[], Any], location: str, plugins: Plugins) -> list[Any]:
    """Run a plugin's start-up code. Return `[result]`, or record the error and return `[]`."""
    with redirect_stdout(sys.stderr):  # a stray print must not corrupt a command's --json
        future = DaemonThreads().submit(load)
        wait([future], limits.MAX_PLUGIN_LOAD_SECONDS)
    if not future.done():
        plugins.errors.append(
            f"{location}: still loading after {limits.MAX_PLUGIN_LOAD_SECONDS} seconds; "
            "move slow work into the plugin's function"
        )
        return []
    if (error := future.exception()) is None:
        return [future.result()]
    line, cause = describe_error(error)
    # Every file that imports a broken helper fails with the same message.
    if (message := f"{line or location}: {cause}") not in plugins.errors:
        plugins.errors.append(message)
    return []
