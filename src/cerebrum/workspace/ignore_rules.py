"""The paths that are never committed, even in a project with no .gitignore."""

import re
from collections.abc import Collection, Iterable

GENERATED_FOLDERS = frozenset({
    "node_modules", ".venv", "venv", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache",
    ".hypothesis", ".tox", ".nox", ".cache", ".npm", ".pnpm-store", ".next", ".turbo", ".vite",
})  # fmt: skip
PATTERNS = (
    *(f"{name}/" for name in sorted(GENERATED_FOLDERS)),
    *("*.egg-info/", "*.pyc", "*.tsbuildinfo", ".coverage", ".eslintcache", ".DS_Store"),
)
_INSTALLED = re.compile(r"(?:^|/)(?:node_modules/|\.venv/|\.yarn/|\.pnp\.)")


def virtualenvs(paths: Iterable[str]) -> set[str]:
    """Return the folders that are Python virtual environments, whatever their names."""
    return {path.rpartition("/")[0] for path in paths if path.endswith("/pyvenv.cfg")}


def dependency_paths(paths: Collection[str]) -> set[str]:
    """Return the paths that belong to installed dependencies."""
    folders = tuple(f"{folder}/" for folder in virtualenvs(paths))
    return {path for path in paths if path.startswith(folders) or _INSTALLED.search(path)}


def is_generated(path: str) -> bool:
    """Whether a file is in a folder of dependencies or a cache."""
    return not GENERATED_FOLDERS.isdisjoint(path.split("/")[:-1])
