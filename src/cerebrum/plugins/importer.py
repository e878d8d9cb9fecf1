"""Imports a folder as a private package, isolated from other folders and from `sys.path`."""

import builtins
import importlib.util
import itertools
import sys
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from cerebrum.plugins.registry import modules_in

_PREFIX = "_cerebrum_plugins_"
_package_numbers = itertools.count(1)


def mount(folder: Path) -> str:
    """Create an empty package for the folder's files, and return its name."""
    if _PluginFinder not in sys.meta_path:
        sys.meta_path.insert(0, _PluginFinder)
    spec = _package_spec(f"{_PREFIX}{next(_package_numbers)}", folder)
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    return spec.name


def unmount(package: str) -> None:
    """Unload the modules. The empty package stays, as a running plugin may still import."""
    for name in modules_in(package)[1:]:
        sys.modules.pop(name, None)
        vars(sys.modules[package]).pop(name.removeprefix(f"{package}."), None)


def _package_spec(name: str, folder: Path) -> ModuleSpec:
    spec = ModuleSpec(name, None, is_package=True)
    spec.submodule_search_locations = [str(folder)]
    return spec


def _source_file(stem: Path) -> Path | None:
    files = (stem / "__init__.py", stem.with_name(f"{stem.name}.py"))
    return next((file for file in files if file.is_file()), None)


class _PluginFinder:
    """Reads the disk on each import. Python's own finder caches listings and misses new files."""

    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not name.startswith(_PREFIX) or not path:
            return None
        stem = Path(path[0], name.rpartition(".")[2])
        if file := _source_file(stem):
            loader = _PluginLoader(name, str(file))
            return importlib.util.spec_from_file_location(name, file, loader=loader)
        return _package_spec(name, stem) if stem.is_dir() else None


class _PluginLoader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        """Compile from source: a .pyc would miss an edit of equal size within the same second."""
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = {**vars(builtins), "__import__": self._import}
        super().exec_module(module)

    def _import(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        """Resolve a plain `import helper` to the sibling module of that name, if there is one."""
        package = self.name.partition(".")[0]
        if level or not self._is_sibling(package, name.partition(".")[0]):
            return builtins.__import__(name, globals, locals, fromlist or (), level)
        return builtins.__import__(name, {"__package__": package}, None, fromlist or (), 1)

    def _is_sibling(self, package: str, name: str) -> bool:
        if name == "cerebrum" or name in sys.stdlib_module_names:
            return False
        stem = Path(sys.modules[package].__path__[0], name)
        if _source_file(stem) and self.name != f"{package}.{name}":
            return True
        # An installed library wins over a bare folder, or a file that imports its own name.
        exists = stem.is_dir() or bool(_source_file(stem))
        return exists and name not in sys.modules and not importlib.util.find_spec(name)
