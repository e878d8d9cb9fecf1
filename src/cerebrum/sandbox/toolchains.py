"""The worker's Python and Node, and how a command gets to use them."""

from __future__ import annotations

import importlib.util
import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

_PROGRAMS = ("npm", "npx", "pnpm", "yarn", "tsc", "eslint", "ruff", "uv")
_MODULES = {"pip": "pip", "pip3": "pip", "pytest": "pytest", "mypy": "mypy"}
# Not the whole prefix: that may be ~/.local, or hold a pip.conf or an npmrc with a token.
_PREFIX_PARTS = ("bin", "lib", "lib64", "include", "ssl/cacert.pem", "ssl/cert.pem", "pyvenv.cfg")
_VERSIONED = f"python{sysconfig.get_python_version()}"


def folders() -> list[Path]:
    """What must be readable for the toolchains to run."""
    found = [
        Path(prefix, part) for prefix in (sys.prefix, _python_prefix()) for part in _PREFIX_PARTS
    ]
    found += [Path(sys.base_prefix, part) for part in _PREFIX_PARTS]
    found += _site_folders()
    for name, program in _programs().items():
        packages = [folder for folder in program.parents if folder.parent.name == "node_modules"]
        found.append(packages[-1] if packages else program)
        if name == "node":  # its libraries, and the headers that native modules build with
            found += [program.parent.parent / part for part in ("lib", "include/node")]
    return found


def make_environment(folder: Path, packages: Path | None) -> None:
    """A throwaway venv that sees the worker's packages, so `pip install` has a place to write."""
    scripts, site = folder / "bin", folder / "lib" / _VERSIONED / "site-packages"
    scripts.mkdir(parents=True)
    site.mkdir(parents=True)
    python = Path(sys.executable).resolve()
    (folder / "pyvenv.cfg").write_text(f"home = {python.parent}\n")
    lines = [f"import site; site.addsitedir({str(packages)!r})"] if packages else []
    lines += map(str, [*_site_folders(), *_bundled_pip()])
    (site / "worker.pth").write_text("\n".join(lines) + "\n")
    links = dict.fromkeys(("python", "python3", _VERSIONED), python) | _programs()
    for name, target in links.items():
        (scripts / name).symlink_to(target)
    for name, module in _MODULES.items():
        if module == "pip" or importlib.util.find_spec(module):
            (scripts / name).write_text(f'#!/bin/sh\nexec "${{0%/*}}/python" -m {module} "$@"\n')
            (scripts / name).chmod(0o755)


def _python_prefix() -> Path:
    return Path(sys.executable).resolve().parent.parent


def _site_folders() -> list[Path]:
    """Installed packages only: the rest of the import path may be someone's checkout."""
    return [Path(entry) for entry in sys.path if entry.endswith(("site-packages", "dist-packages"))]


def _bundled_pip() -> Iterator[Path]:
    """For a worker that was installed without pip, as uv does it."""
    for wheels in (
        Path(sysconfig.get_path("stdlib"), "ensurepip"),
        Path("/usr/share/python-wheels"),
    ):
        yield from wheels.glob("**/pip-*.whl")


def _programs() -> dict[str, Path]:
    return _programs_on(os.environ.get("PATH", os.defpath))


@cache
def _programs_on(path: str) -> dict[str, Path]:
    node = _real_node(path)
    beside = [sysconfig.get_path("scripts"), *([str(node.parent)] if node else [])]
    # A version manager's shims need the home folder.
    search = [entry for entry in (*beside, *path.split(":")) if Path(entry).name != "shims"]
    found = {name: shutil.which(name, path=":".join(search)) for name in _PROGRAMS}
    programs = {name: Path(program).resolve() for name, program in found.items() if program}
    return programs | ({"node": node} if node else {})


def _real_node(path: str) -> Path | None:
    """Node itself knows where it is, behind whatever shim."""
    if node := shutil.which("node", path=path):
        with suppress(OSError, subprocess.SubprocessError):
            asked = [node, "-p", "process.execPath"]
            answer = subprocess.check_output(asked, stdin=subprocess.DEVNULL, cwd="/", timeout=60)
            return Path(os.fsdecode(answer.strip())).resolve()
    return None
