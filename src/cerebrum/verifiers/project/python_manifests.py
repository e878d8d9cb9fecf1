"""Reads a Python project's declared dependencies without running any of its code."""

import ast
import configparser
import posixpath
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from cerebrum.verifiers.project.findings import BrokenManifest
from cerebrum.verifiers.project.tree import CodeProject

_REQUIREMENTS = ("requirements.txt", "requirements-dev.txt", "requirements-test.txt")
_OTHER_REQUIREMENTS = ("requirements_dev.txt", "dev-requirements.txt", "test-requirements.txt")
MANIFESTS = ("pyproject.toml", *_REQUIREMENTS, *_OTHER_REQUIREMENTS, "setup.cfg", "setup.py")
_GROUPS = ("dev", "test", "tests", "testing", "lint", "typing")
_INCLUDE = re.compile(r"(?:-r|--requirement)[ =]*(.+)")
# The project's own code is imported from the tree, not installed.
_LOCAL = re.compile(r"(?:-e |--editable[ =])? *(?:[./]|file:)|.*@ *file:|-c|--constraint")


def pyproject(project: CodeProject) -> dict[str, Any]:
    try:
        return tomllib.loads(project.read("pyproject.toml"))
    except (ValueError, RecursionError) as error:  # Deep nesting and long numbers too
        line = re.search(r"at line (\d+)", str(error))
        message = f"is not valid TOML: {error}"
        raise BrokenManifest(project, "pyproject.toml", line and int(line[1]), message) from None


def requirements(project: CodeProject) -> list[str]:
    """Return the dependencies of all manifests as the lines of one requirements file."""
    try:
        lines = [line.strip() for line in _from_pyproject(pyproject(project))]
    except (AttributeError, TypeError):
        message = "lists its dependencies wrongly; each list must hold strings"
        raise BrokenManifest(project, "pyproject.toml", None, message) from None
    for file in (*_REQUIREMENTS, *_OTHER_REQUIREMENTS):
        lines += _from_requirements(project, file, set())
    lines += [*_from_setup_cfg(project), *_from_setup_py(project)]
    return list(dict.fromkeys(line for line in lines if line and not _LOCAL.match(line)))


def name_and_version(project: CodeProject) -> tuple[str, str]:
    """Return the project's name and version. The name is empty if pyproject.toml has none."""
    data = pyproject(project)
    metadata = data.get("project") or data.get("tool", {}).get("poetry", {})
    return name_of(str(metadata.get("name", ""))), str(metadata.get("version", "0"))


def name_of(requirement: str) -> str:
    """Return a requirement's normalised package name, or "" for an option or a URL."""
    match = re.match(r"\w[\w.-]*+(?![+:/])", requirement)
    return re.sub(r"[-_.]+", "-", match[0]).lower() if match else ""


def _from_pyproject(data: dict[str, Any]) -> Iterator[str]:
    metadata, poetry = data.get("project", {}), data.get("tool", {}).get("poetry", {})
    lists = [metadata.get("dependencies", [])]
    for table in (metadata.get("optional-dependencies", {}), data.get("dependency-groups", {})):
        lists += [table.get(group, []) for group in _GROUPS]
    own_name = name_of(metadata.get("name", ""))
    for listed in lists:
        if not isinstance(listed, list):
            raise TypeError
        named = (line for line in listed if not isinstance(line, dict))
        yield from (line for line in named if not own_name or name_of(line) != own_name)
    groups = [poetry, *(poetry.get("group", {}).get(group, {}) for group in _GROUPS)]
    for table in (*(g.get("dependencies", {}) for g in groups), poetry.get("dev-dependencies", {})):
        yield from (_from_poetry(name, spec) for name, spec in table.items() if name != "python")


def _from_poetry(name: str, spec: Any) -> str:
    table = spec if isinstance(spec, dict) else {"version": spec if isinstance(spec, str) else "*"}
    if "version" not in table or table.get("optional"):
        return ""
    version = table["version"].strip()
    name += f"[{','.join(table['extras'])}]" if table.get("extras") else ""
    if match := re.fullmatch(r"\^ *((?:0\.)*\d+).*|~ *(\d+(?:\.\d+)?).*", version):
        return f"{name}>={version[1:].strip()},=={match[1] or match[2]}.*"
    if version == "*" or "|" in version:
        return name
    return f"{name}=={version}" if version[:1].isdigit() else name + version


def _from_requirements(project: CodeProject, file: str, seen: set[str]) -> Iterator[str]:
    seen.add(file)
    for raw in project.read(file).replace("\\\n", " ").splitlines():
        line = re.sub(r"(?:^|\s)#.*|\s--hash[ =]\S+", "", raw).strip()
        if not (include := _INCLUDE.match(line)):
            yield line
            continue
        other = posixpath.normpath(posixpath.join(posixpath.dirname(file), include[1]))
        if project.read_optional(other) is None:
            raise BrokenManifest(project, file, None, f"includes {other}, which is not there")
        if other not in seen:
            yield from _from_requirements(project, other, seen)


def _from_setup_cfg(project: CodeProject) -> list[str]:
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read_string(project.read("setup.cfg"), "setup.cfg")
    except configparser.Error as error:
        raise BrokenManifest(project, "setup.cfg", None, f"cannot be read: {error}") from None
    return parser.get("options", "install_requires", fallback="").splitlines()


def _from_setup_py(project: CodeProject) -> Iterator[str]:
    with suppress(SyntaxError, ValueError, TypeError, RecursionError):
        for node in ast.walk(ast.parse(project.read("setup.py"))):
            if isinstance(node, ast.keyword) and node.arg == "install_requires":
                yield from map(str, ast.literal_eval(node.value))
