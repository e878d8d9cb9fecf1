"""Programs that ship as Python wheels, each installed once into an environment of its own."""

import importlib.util
import logging
import platform
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.programs.conda import cache_advice, cache_dir
from cerebrum.util.locks import locked
from cerebrum.util.text import clip

_INSTALL_SECONDS = 900
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Wheel:
    """A wheel with no dependencies, so that its version pins everything that is installed."""

    package: str
    version: str
    executable: str

    @property
    def prefix(self) -> Path:
        """A link to the environment, made last so that an interrupted install does not count."""
        return cache_dir() / "programs" / f"{self.package}-{self.version}"

    @property
    def binary(self) -> Path:
        return self.prefix / "bin" / self.executable

    def installed(self) -> bool:
        # The Python that it was built on may since have been removed.
        return self.binary.exists() and self.binary.with_name("python").exists()


def semgrep_for(system: str, machine: str) -> Wheel:
    """Return the pinned semgrep. 1.182.1 is the last with a wheel for Intel Macs."""
    version = "1.182.1" if (system, machine) == ("darwin", "x86_64") else "1.189.0"
    return Wheel("semgrep", version, "semgrep")


SEMGREP = semgrep_for(sys.platform, platform.machine())
KINGFISHER = Wheel("kingfisher-bin", "2.14.0", "kingfisher")


def install(wheel: Wheel) -> Path:
    """Return the program's path, after installing it if it is missing."""
    if wheel.installed():
        return wheel.binary
    try:
        wheel.prefix.parent.mkdir(parents=True, exist_ok=True)
        lock = wheel.prefix.with_name(f"{wheel.package}.lock")
        with locked(lock, lambda: _log.info("Waiting for the download of %s", wheel.package)):
            if not wheel.installed():
                _build(wheel)
    except (OSError, subprocess.SubprocessError) as error:
        raise CerebrumError(
            ErrorCode.INSTALL_FAILED,
            f"Could not install {wheel.package} {wheel.version}, which is downloaded with pip on "
            f"first use: {_describe_error(error)} Check the network, pip's settings, and that "
            f"{cache_advice()}",
        ) from None
    return wheel.binary


def _build(wheel: Wheel) -> None:
    _log.info("Installing %s %s (first use only)", wheel.package, wheel.version)
    wheel.prefix.unlink(missing_ok=True)
    stem = f"{wheel.prefix.name}-env-"
    for leftover in wheel.prefix.parent.glob(f"{stem}*"):
        shutil.rmtree(leftover, ignore_errors=True)
    folder = Path(tempfile.mkdtemp(prefix=stem, dir=wheel.prefix.parent))
    python = folder / "bin" / "python"
    options = ["--no-deps", "--no-compile", "--no-input", "--only-binary=:all:"]
    arguments = ["install", *options, f"{wheel.package}=={wheel.version}"]
    try:
        folder.chmod(0o755)
        # Our own pip is faster than installing one, which Debian's Python may be unable to do.
        if importlib.util.find_spec("pip"):
            _run_module(sys.executable, "venv", "--without-pip", folder)
            _run_module(sys.executable, "pip", "--python", python, *arguments)
        else:
            _run_module(sys.executable, "venv", folder)
            _run_module(python, "pip", *arguments)
        (folder / "bin" / wheel.executable).stat()
        wheel.prefix.symlink_to(folder.name)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def _run_module(python: str | Path, module: str, *arguments: str | Path) -> None:
    subprocess.run(
        [python, "-I", "-m", module, *arguments],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=_INSTALL_SECONDS,
        check=True,
        umask=0o022,
    )


def _describe_error(error: Exception) -> str:
    if isinstance(error, subprocess.TimeoutExpired):
        return f"it took more than {_INSTALL_SECONDS} s."
    output = isinstance(error, subprocess.CalledProcessError) and (error.stderr or error.stdout)
    lines = (output or "").splitlines()
    lines = [line for line in lines if line.strip() and not line.startswith("[notice]")]
    return clip(lines[-1] if lines else str(error), 400).rstrip(".") + "."
