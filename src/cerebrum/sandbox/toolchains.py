"""The worker's Python, Node, Rust and Java toolchains, made available to sandboxed commands."""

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
from site import getsitepackages

from cerebrum.sandbox import pytest_isolation

_PROGRAMS = ("npm", "npx", "pnpm", "yarn", "tsc", "eslint", "ruff", "uv")
_MODULES = {"pip": "pip", "pip3": "pip", "pytest": "pytest", "mypy": "mypy"}
# Not the whole prefix: that may be ~/.local, or hold a pip.conf or an npmrc with a token.
_PREFIX_PARTS = ("bin", "lib", "lib64", "include", "ssl/cacert.pem", "ssl/cert.pem", "pyvenv.cfg")
_HOME_PARTS = ("bin", "lib", "libexec", "conf", "include", "jmods", "jre", "release")
_VERSIONED_PYTHON = f"python{sysconfig.get_python_version()}"


def folders() -> list[Path]:
    """Return the paths that must be readable for the toolchains to run."""
    prefixes = (sys.prefix, Path(sys.executable).resolve().parent.parent, sys.base_prefix)
    paths = [Path(prefix, part) for prefix in prefixes for part in _PREFIX_PARTS]
    paths += _site_folders()
    for name, program in _programs().items():
        packages = [folder for folder in program.parents if folder.parent.name == "node_modules"]
        paths.append(packages[-1] if packages else program)
        if name == "node":  # its libraries, and the headers that native modules build with
            paths += [program.parent.parent / part for part in ("lib", "include/node")]
    return paths + [home / part for home in _homes() for part in _HOME_PARTS]


def program_folders() -> list[Path]:
    """Return the folders to add to a sandboxed command's PATH."""
    return [home / "bin" for home in _homes()]


def make_environment(folder: Path, packages: Path | None, workspace: Path) -> None:
    """Create a throwaway venv that sees the worker's packages, for `pip install` to write to."""
    scripts, site = folder / "bin", folder / "lib" / _VERSIONED_PYTHON / "site-packages"
    scripts.mkdir(parents=True)
    site.mkdir(parents=True)
    python = Path(sys.executable).resolve()
    (folder / "pyvenv.cfg").write_text(f"home = {python.parent}\n")
    lines = [f"import site; site.addsitedir({str(packages)!r})"] if packages else []
    lines += map(str, [*_site_folders(), *_bundled_pip()])
    shutil.copyfile(pytest_isolation.__file__, site / "_pytest_isolation.py")
    # The venv also sees the packages of the Python that the worker's own venv was made from.
    hidden = [*map(str, _site_folders()), *getsitepackages([sys.base_prefix, sys.base_exec_prefix])]
    arguments = (hidden, str(workspace))
    lines.append(f"import _pytest_isolation; _pytest_isolation.install{arguments!a}")
    (site / "worker.pth").write_text("\n".join(lines) + "\n")
    links = dict.fromkeys(("python", "python3", _VERSIONED_PYTHON), python) | _programs()
    for name, target in links.items():
        (scripts / name).symlink_to(target)
    for name, module in _MODULES.items():
        if module == "pip" or importlib.util.find_spec(module):
            (scripts / name).write_text(f'#!/bin/sh\nexec "${{0%/*}}/python" -m {module} "$@"\n')
            (scripts / name).chmod(0o755)


def _site_folders() -> list[Path]:
    """Return the package folders only: the rest of `sys.path` may be someone's checkout."""
    return [Path(entry) for entry in sys.path if entry.endswith(("site-packages", "dist-packages"))]


def _bundled_pip() -> Iterator[Path]:
    """Yield Python's own pip wheels, for a worker installed without pip (as uv does)."""
    for wheels in (f"{sysconfig.get_path('stdlib')}/ensurepip", "/usr/share/python-wheels"):
        yield from Path(wheels).glob("**/pip-*.whl")


def _programs() -> dict[str, Path]:
    return _programs_on(os.environ.get("PATH", os.defpath))


@cache
def _programs_on(path: str) -> dict[str, Path]:
    # The `node` on the PATH may be a version manager's shim.
    node = _printed_path(path, "node", "-p", "process.execPath")
    preferred = [sysconfig.get_path("scripts"), *([str(node.parent)] if node else [])]
    # A version manager's shims need the home folder.
    search = [entry for entry in (*preferred, *path.split(":")) if Path(entry).name != "shims"]
    paths = {name: shutil.which(name, path=":".join(search)) for name in _PROGRAMS}
    programs = {name: Path(program).resolve() for name, program in paths.items() if program}
    return programs | ({"node": node} if node else {})


def _homes() -> list[Path]:
    return _homes_on(os.environ.get("PATH", os.defpath))


@cache
def _homes_on(path: str) -> list[Path]:
    """Return Rust's and Java's own folders, which rustup and SDKMAN put in the user's home."""
    homes = []
    if sysroot := _printed_path(path, "rustc", "--print", "sysroot"):
        homes.append(sysroot)
    if javac := shutil.which("javac", path=path):
        home = Path(javac).resolve().parent.parent
        homes += [home] if (home / "release").is_file() else []
    return [home for home in homes if home.parts[1:2] != ("usr",)]


def _printed_path(search_path: str, name: str, *args: str) -> Path | None:
    """Return the path that a program prints, or None if it is missing or fails."""
    if program := shutil.which(name, path=search_path):
        with suppress(OSError, subprocess.SubprocessError):
            command = [program, *args]
            output = subprocess.check_output(command, stdin=subprocess.DEVNULL, cwd="/", timeout=60)
            return Path(os.fsdecode(output.strip())).resolve()
    return None
