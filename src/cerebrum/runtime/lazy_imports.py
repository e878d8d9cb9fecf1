"""Makes the providers' SDKs import each of their types and resources on first use.

Each SDK imports thousands of generated classes, which takes seconds. Cerebrum sends and reads
plain JSON, so it needs few of them. A plugin that uses an SDK still finds every name.
"""

import ast
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec
from types import ModuleType

_PREFIXES = ("anthropic.types", "anthropic.resources", "openai.types")

_Exports = dict[str, tuple[str, str]]
"""For each name that a package exports: the module that it comes from, and its name there."""


def install() -> None:
    """Call this before an SDK is imported."""
    sys.meta_path.insert(0, _SdkFinder())


class _SdkFinder(MetaPathFinder):
    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(fullname, path) if fullname.startswith(_PREFIXES) else None
        if spec and isinstance(spec.loader, SourceFileLoader) and spec.submodule_search_locations:
            spec.loader = _LazyPackageLoader(fullname, spec.loader.path)
        return spec


class _LazyPackageLoader(SourceFileLoader):
    """Defers the imports of a package that only re-exports names. Any other is loaded as usual."""

    def exec_module(self, module: ModuleType) -> None:
        exports = _read_exports(self.get_data(self.path))
        if exports is None:
            super().exec_module(module)
            return

        def get_attribute(name: str) -> object:
            if name in exports:
                source, original = exports[name]
                setattr(module, name, getattr(import_module(source, self.name), original))
                return getattr(module, name)
            if (
                name.isidentifier()
                and not name.startswith("_")
                and find_spec(f"{self.name}.{name}")
            ):
                return import_module(f"{self.name}.{name}")
            raise AttributeError(f"module {self.name!r} has no attribute {name!r}")

        vars(module).update(
            __getattr__=get_attribute,
            __dir__=lambda: [*{*vars(module), *exports}],
            __all__=[*exports],
        )


def _read_exports(source: bytes) -> _Exports | None:
    """Return what a package's `__init__.py` re-exports, or None if it does anything else."""
    exports: _Exports = {}
    for node in ast.parse(source).body:
        match node:
            case ast.ImportFrom(module="__future__") | ast.Assign([ast.Name("__all__")]):
                pass
            case ast.ImportFrom(module=str(name)) if node.names[0].name != "*":
                for alias in node.names:
                    exports[alias.asname or alias.name] = ("." * node.level + name, alias.name)
            case _:
                return None
    # Importing a submodule would overwrite an export of the same name.
    submodules = {module.lstrip(".").partition(".")[0] for module, _ in exports.values()}
    return exports if submodules.isdisjoint(exports) else None
