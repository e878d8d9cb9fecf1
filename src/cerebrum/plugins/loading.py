"""Finding plugins: the built-ins, installed packages, and the folders beside scenarios."""

from __future__ import annotations

import importlib
import pkgutil
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache, partial
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from cerebrum import limits
from cerebrum.plugins import importing
from cerebrum.plugins.api import Verifier
from cerebrum.plugins.declarations import Declaration, Kind, declared_in, explain
from cerebrum.plugins.sources import Folder, Snapshot, plugin_folders, snapshot
from cerebrum.plugins.targets import TargetKind

_ENTRY_POINT_GROUP = "cerebrum.plugins"
_BUILT_INS = ("cerebrum.aggregators", "cerebrum.brain.targets", "cerebrum.verifiers")


@dataclass(frozen=True, eq=False)
class Plugins:
    """Every plugin that some scenarios can name, and why any others could not be loaded."""

    verifiers: dict[str, Verifier] = field(default_factory=dict)
    aggregators: dict[str, Callable[..., Any]] = field(default_factory=dict)
    tools: dict[str, Callable[..., Any]] = field(default_factory=dict)
    prompt_builders: dict[str, Callable[..., Any]] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    targets: dict[str, TargetKind] = field(default_factory=dict)
    packages: list[str] = field(default_factory=list)
    """What the plugins folders are imported as, nearest first."""

    def of_kind(self, kind: Kind) -> dict[str, Any]:
        table: dict[str, Any] = getattr(self, f"{kind}s")
        return table


@dataclass(frozen=True)
class _Loaded:
    files: Snapshot
    package: str
    plugins: Plugins


_lock = threading.Lock()
_loaded: dict[Folder, _Loaded] = {}


def load_plugins(folders: Sequence[Path]) -> Plugins:
    """The plugins for these scenario folders, nearest first. Only what changed is loaded again."""
    places: dict[Path, Folder] = {}
    for place in (place for folder in folders for place in plugin_folders(folder)):
        if place.path not in places or not place.shared:
            places[place.path] = place
    with _lock:
        return _combined((built_in(), *map(_from_folder, places.values()), _installed()))


@lru_cache(maxsize=256)
def _combined(sources: tuple[Plugins, ...]) -> Plugins:
    combined = Plugins(errors=[error for source in sources for error in source.errors])
    for source in reversed(sources):
        combined.verifiers.update(source.verifiers)
        combined.aggregators.update(source.aggregators)
        combined.tools.update(source.tools)
        combined.prompt_builders.update(source.prompt_builders)
        combined.targets.update(source.targets)
        combined.packages[:0] = source.packages
    return combined


@cache
def built_in() -> Plugins:
    for package in map(importlib.import_module, _BUILT_INS):
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)
    return _gather(Plugins(), _BUILT_INS, reserved=Plugins())


@cache
def _installed() -> Plugins:
    plugins, packages = Plugins(), set()
    for entry in entry_points(group=_ENTRY_POINT_GROUP):
        _attempt(entry.load, f"entry point {entry.name} = {entry.value}", plugins)
        packages.add(entry.value.partition(":")[0].partition(".")[0].strip())
    return _gather(plugins, sorted(packages), reserved=built_in())


def _from_folder(folder: Folder) -> Plugins:
    last = _loaded.get(folder)
    files = snapshot(folder.path, last.files if last else None)
    if last and files.contents == last.files.contents:
        _loaded[folder] = replace(last, files=files)
        return last.plugins
    if last:
        importing.unmount(last.package)
    plugins, package = Plugins(), importing.mount(folder.path)
    plugins.packages.append(package)
    for module in files.modules(folder.shared):
        place = str(folder.path / (f"{module}.py" if f"{module}.py" in files.contents else module))
        if "." in module:
            plugins.errors.append(f"{place}: Python cannot import a name with a dot; rename it")
        else:
            _attempt(partial(importlib.import_module, f"{package}.{module}"), place, plugins)
    _loaded[folder] = _Loaded(files, package, _gather(plugins, [package], reserved=built_in()))
    return plugins


def _gather(plugins: Plugins, packages: Sequence[str], reserved: Plugins) -> Plugins:
    first: dict[tuple[Kind, str], Declaration] = {}
    for found in (found for package in packages for found in declared_in(package)):
        earlier = first.setdefault((found.kind, found.name), found)
        label = f"{found.place}: the {found.kind.replace('_', ' ')} name {found.name!r}"
        if found.name in reserved.of_kind(found.kind):
            plugins.errors.append(f"{label} belongs to a built-in; choose another")
        elif earlier.target is not found.target:
            plugins.errors.append(f"{label} is already taken at {earlier.place}; choose another")
        elif found.kind not in ("verifier", "target"):
            plugins.of_kind(found.kind)[found.name] = found.target
        elif earlier is found:
            make = _verifier if found.kind == "verifier" else _target
            for made in _attempt(partial(make, found), found.place, plugins):
                plugins.of_kind(found.kind)[found.name] = made
    return plugins


def _target(found: Declaration) -> TargetKind:
    if not isinstance(found.target, type):
        kind = TargetKind()
        vars(kind)["run"] = found.target
        return kind
    if not issubclass(found.target, TargetKind):
        raise TypeError(f"the target kind {found.name!r} must be a function or a TargetKind")
    return found.target()


def _verifier(found: Declaration) -> Verifier:
    is_class = isinstance(found.target, type)
    made: Any = found.target() if is_class else found.target
    if is_class and getattr(type(made), "verify", Verifier.verify) is Verifier.verify:
        raise TypeError(f"the verifier {found.name!r} needs a method verify(self, subject)")
    if isinstance(made, Verifier):
        vars(made)["name"] = found.name
        return made
    verifier = Verifier()
    check_params = getattr(made, "check_params", verifier.check_params)
    verify = getattr(made, "verify", made)
    vars(verifier).update(name=found.name, verify=verify, check_params=check_params)
    return verifier


def _attempt(load: Callable[[], Any], place: str, plugins: Plugins) -> list[Any]:
    """Run a plugin's start-up code. Gives its one result, or none after noting the error."""
    results: list[Any] = []
    errors: list[str] = []

    def run() -> None:
        try:
            results.append(load())
        except BaseException as error:
            line, cause = explain(error)
            errors.append(f"{line or place}: {cause}")

    thread = threading.Thread(target=run, name="plugin-import", daemon=True)
    with redirect_stdout(sys.stderr):  # a stray print must not spoil a command's --json
        thread.start()
        thread.join(limits.MAX_PLUGIN_LOAD_SECONDS)
    if thread.is_alive():
        plugins.errors.append(
            f"{place}: still loading after {limits.MAX_PLUGIN_LOAD_SECONDS} seconds; "
            "move slow work into the plugin's function"
        )
        return []
    # A broken helper fails every file that imports it, each time in the same words.
    plugins.errors.extend(error for error in errors if error not in plugins.errors)
    return results
