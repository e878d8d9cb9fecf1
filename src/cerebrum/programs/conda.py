"""The programs that come from conda-forge, and where they are installed."""

import os
import stat
import subprocess
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from cerebrum.errors import CerebrumError, ErrorCode

PROGRESS = "progress: "  # marks the installer's lines that are not errors


@dataclass(frozen=True)
class Program:
    name: str
    spec: str
    executable: str
    series: str

    @property
    def prefix(self) -> Path:
        cache = cache_dir()
        # Root's Postgres runs as another user, who must be able to reach the program.
        if self.name == "postgres" and os.geteuid() == 0 and not _is_world_accessible(cache):
            cache = platformdirs.site_cache_path("cerebrum")
        return cache / "programs" / f"{self.name}-{self.series}"

    @property
    def binary(self) -> Path:
        return self.prefix / "bin" / self.executable

    @property
    def receipt(self) -> Path:
        """A marker file, written last so that an interrupted install does not count."""
        return self.prefix / ".installed"

    def installed(self) -> bool:
        return self.receipt.exists() and self.binary.exists()


PROGRAMS = {
    program.name: program
    for program in (
        Program("temporal", "temporalio-cli 1.7.*", "temporal", "1.7"),
        Program("postgres", "postgresql 18.*", "postgres", "18"),
        Program("redis", "redis-server 8.*", "redis-server", "8"),
        Program("bubblewrap", "bubblewrap", "bwrap", "0"),
        Program("ollama", "ollama * cpu*", "ollama", "cpu"),
    )
}


def cache_dir() -> Path:
    chosen = os.environ.get("CEREBRUM_CACHE_DIR") or platformdirs.user_cache_dir("cerebrum")
    return Path(chosen).expanduser().resolve()


def cache_advice() -> str:
    """Return the end of a failed install's message."""
    return (
        f"{cache_dir()} is writable and has room, then try again. "
        "CEREBRUM_CACHE_DIR chooses another folder."
    )


def install(names: Iterable[str], say: Callable[[str], None]) -> None:
    """Install the missing programs in a child process, so that Ctrl-C stops the download."""
    missing = [name for name in names if not PROGRAMS[name].installed()]
    if not missing:
        return
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "cerebrum.programs.installer", *missing],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        umask=0o022,
    ) as installer:
        errors = []
        for line in installer.stdout or ():
            if line.startswith(PROGRESS):
                say(line.removeprefix(PROGRESS).rstrip())
            else:
                errors.append(line.strip())
    if failed := [name for name in missing if not PROGRAMS[name].installed()]:
        raise CerebrumError(
            ErrorCode.INSTALL_FAILED,
            f"Could not install {', '.join(failed)} from conda-forge: {' '.join(errors)}\n"
            f"Check the network and that {cache_advice()}",
        )


def _is_world_accessible(path: Path) -> bool:
    folders = [folder for folder in (path, *path.parents) if os.path.lexists(folder)]
    return all(folder.stat().st_mode & stat.S_IXOTH for folder in folders)
