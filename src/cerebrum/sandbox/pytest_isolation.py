"""Hides the worker's pytest plugins from a project that does not depend on them.

A command's Python sees the worker's packages, and pytest loads every plugin that it finds. This
file is copied into the command's environment and imported as Python starts, so it imports only
the standard library, and only when something lists the installed packages.
"""

from __future__ import annotations

import os
from importlib.machinery import PathFinder

TYPE_CHECKING = False  # Importing `typing` would slow the start of every command.
if TYPE_CHECKING:
    from collections.abc import Iterator
    from importlib.metadata import Distribution
    from pathlib import Path
    from typing import Any

DECLARED_VARIABLE = "PROJECT_REQUIREMENTS"
"""Names of packages, from a caller that has read the project's manifests itself."""

_GROUP = "pytest11"
_LISTS = ("*requirements*.txt", "*requirements*.in", "requirements/*.txt", "setup.cfg", "tox.ini")


def install(worker_folders: list[str], workspace: str) -> None:
    find = PathFinder.find_distributions

    def find_distributions(*args: Any, **options: Any) -> Iterator[Distribution]:
        for package in find(*args, **options):
            if str(package.locate_file("")) in worker_folders:
                _hide_plugins(package, workspace)
            yield package

    PathFinder.find_distributions = staticmethod(find_distributions)  # type: ignore[method-assign,assignment]


def _hide_plugins(package: Distribution, workspace: str) -> None:
    read_text = package.read_text

    def read_without_plugins(filename: str) -> str | None:
        text = read_text(filename)
        if filename != "entry_points.txt" or not text or _GROUP not in text:
            return text
        is_wanted = _name(package.metadata["Name"]) in _dependencies(workspace)
        return text if is_wanted else text.replace(_GROUP, "hidden_plugins")

    package.read_text = read_without_plugins  # type: ignore[method-assign]


_found: dict[str, set[str]] = {}


def _dependencies(workspace: str) -> set[str]:
    """Return what the project declares, and what those packages need in turn."""
    from importlib.metadata import distributions
    from pathlib import Path

    if workspace not in _found:
        here = Path.cwd()
        folders = {
            Path(workspace),
            *(f for f in (here, *here.parents) if f.is_relative_to(workspace)),
        }
        pending = [line for folder in folders for line in _declared(folder)]
        pending += os.environ.get(DECLARED_VARIABLE, "").split()
        names = _found[workspace] = {""}
        while pending:
            if (name := _name(pending.pop())) not in names:
                names.add(name)
                package = next(iter(distributions(name=name)), None)
                needs = package.requires or [] if package else []
                pending += [line for line in needs if "extra" not in line.partition(";")[2]]
    return _found[workspace]


def _declared(folder: Path) -> Iterator[str]:
    import re
    import tomllib
    from contextlib import suppress

    for path in (path for pattern in _LISTS for path in folder.glob(pattern)):
        yield from re.sub(r"(?m)^(?:deps|\w+_requires?) *=", "", _read(path)).splitlines()
    yield from re.findall(r"[\"']([\w.-]+)[^\"'\n]*[\"']", _read(folder / "setup.py"))
    for name in ("pyproject.toml", "Pipfile"):
        with suppress(ValueError):
            yield from _listed(tomllib.loads(_read(folder / name)), is_inside=False)


def _listed(value: object, *, is_inside: bool) -> Iterator[str]:
    """Yield the keys and texts under any TOML key that lists dependencies."""
    if isinstance(value, dict):
        for key, inner in value.items():
            if is_inside and not isinstance(inner, list):  # A list's key names a group.
                yield key
            lists = "dependenc" in key or key in ("packages", "dev-packages")
            yield from _listed(inner, is_inside=is_inside or lists)
    elif isinstance(value, list) and is_inside:
        yield from (item for item in value if isinstance(item, str))


def _read(path: Path) -> str:
    try:
        content = path.read_bytes()
    except OSError:
        return ""
    # PowerShell saves `pip freeze` as UTF-16, and only the ASCII matters here.
    return content.replace(b"\0", b"").decode("ascii", "ignore")


def _name(requirement: str) -> str:
    import re

    match = re.match(r"\s*(\w[\w.-]*)", requirement or "")
    return re.sub(r"[-_.]+", "-", match[1]).lower() if match else ""
