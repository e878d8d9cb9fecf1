"""What a Python project says that it needs, read without running any of it."""

from __future__ import annotations

import ast
import configparser
import posixpath
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from cerebrum.verifiers.project_outcomes import BrokenManifest
from cerebrum.verifiers.project_tree import Project

_LISTS = ("requirements.txt", "requirements-dev.txt", "requirements-test.txt")
_LISTS_ALSO = ("requirements_dev.txt", "dev-requirements.txt", "test-requirements.txt")
MANIFESTS = ("pyproject.toml", *_LISTS, *_LISTS_ALSO, "setup.cfg", "setup.py")
_GROUPS = ("dev", "test", "tests", "testing", "lint", "typing")
_INCLUDE = re.compile(r"(?:-r|--requirement)[ =]*(.+)")
# The project's own code is imported from the tree, not installed.
_LOCAL = re.compile(r"(?:-e |--editable[ =])? *(?:[./]|file:)|.*@ *file:|-c|--constraint")


def pyproject(project: Project) -> dict[str, Any]:
    try:
        return tomllib.loads(project.read("pyproject.toml") or "")
    except tomllib.TOMLDecodeError as error:
        line = re.search(r"at line (\d+)", str(error))
        message = f"is not valid TOML: {error}"
        raise BrokenManifest(project, "pyproject.toml", line and int(line[1]), message) from None


def requirements(project: Project) -> list[str]:
    """The lines of one requirements file that stands for every manifest."""
    try:
        lines = [line.strip() for line in _from_pyproject(pyproject(project))]
    except (AttributeError, TypeError):
        message = "lists its dependencies wrongly; each list must hold strings"
        raise BrokenManifest(project, "pyproject.toml", None, message) from None
    for file in (*_LISTS, *_LISTS_ALSO):
        lines += _from_list(project, file, set())
    lines += [*_from_setup_cfg(project), *_from_setup_py(project)]
    return list(dict.fromkeys(line for line in lines if line and not _LOCAL.match(line)))


def name_and_version(project: Project) -> tuple[str, str]:
    """The name is empty if pyproject.toml gives none."""
    data = pyproject(project)
    about = data.get("project") or data.get("tool", {}).get("poetry", {})
    return name_of(str(about.get("name", ""))), str(about.get("version", "0"))


def name_of(requirement: str) -> str:
    """Empty for a line that is an option or an address."""
    found = re.match(r"\w[\w.-]*+(?![+:/])", requirement)
    return re.sub(r"[-_.]+", "-", found[0]).lower() if found else ""


def _from_pyproject(data: dict[str, Any]) -> Iterator[str]:
    about, poetry = data.get("project", {}), data.get("tool", {}).get("poetry", {})
    lists = [about.get("dependencies", [])]
    for table in (about.get("optional-dependencies", {}), data.get("dependency-groups", {})):
        lists += [table.get(group, []) for group in _GROUPS]
    own = name_of(about.get("name", ""))
    for listed in lists:
        if not isinstance(listed, list):
            raise TypeError
        named = (line for line in listed if not isinstance(line, dict))
        yield from (line for line in named if not own or name_of(line) != own)
    groups = [poetry, *(poetry.get("group", {}).get(group, {}) for group in _GROUPS)]
    for table in (*(g.get("dependencies", {}) for g in groups), poetry.get("dev-dependencies", {})):
        yield from (_from_poetry(name, wish) for name, wish in table.items() if name != "python")


def _from_poetry(name: str, wish: Any) -> str:
    table = wish if isinstance(wish, dict) else {"version": wish if isinstance(wish, str) else "*"}
    if "version" not in table or table.get("optional"):
        return ""
    version = table["version"].strip()
    name += f"[{','.join(table['extras'])}]" if table.get("extras") else ""
    if found := re.fullmatch(r"\^ *((?:0\.)*\d+).*|~ *(\d+(?:\.\d+)?).*", version):
        return f"{name}>={version[1:].strip()},=={found[1] or found[2]}.*"
    if version == "*" or "|" in version:
        return name
    return f"{name}=={version}" if version[:1].isdigit() else name + version


def _from_list(project: Project, file: str, seen: set[str]) -> Iterator[str]:
    seen.add(file)
    for raw in (project.read(file) or "").replace("\\\n", " ").splitlines():
        line = re.sub(r"(?:^|\s)#.*|\s--hash[ =]\S+", "", raw).strip()
        if not (include := _INCLUDE.match(line)):
            yield line
            continue
        other = posixpath.normpath(posixpath.join(posixpath.dirname(file), include[1]))
        if project.read(other) is None:
            raise BrokenManifest(project, file, None, f"includes {other}, which is not there")
        if other not in seen:
            yield from _from_list(project, other, seen)


def _from_setup_cfg(project: Project) -> list[str]:
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read_string(project.read("setup.cfg") or "", "setup.cfg")
    except configparser.Error as error:
        raise BrokenManifest(project, "setup.cfg", None, f"cannot be read: {error}") from None
    return parser.get("options", "install_requires", fallback="").splitlines()


def _from_setup_py(project: Project) -> Iterator[str]:
    with suppress(SyntaxError, ValueError, TypeError, RecursionError):
        for node in ast.walk(ast.parse(project.read("setup.py") or "")):
            if isinstance(node, ast.keyword) and node.arg == "install_requires":
                yield from map(str, ast.literal_eval(node.value))
