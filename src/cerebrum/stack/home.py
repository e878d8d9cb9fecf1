"""The layout of CEREBRUM_HOME, where one stack keeps its files, and atomic file writes."""

import errno
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO, Any, Self

from cerebrum.errors import CerebrumError, ErrorCode, InputError
from cerebrum.limits import MIB
from cerebrum.settings import Environment, home_dir
from cerebrum.util.locks import locked

ProgressCallback = Callable[[str], None]
"""A callback that shows a progress message to the user."""


class Home:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.env_file = path / "handover.json"
        """The variables that are forwarded to the worker."""
        self.endpoints_file = path / "endpoints.json"
        self.logs_dir = path / "logs"
        self.run_dir = path / "run"
        self.state_file = self.run_dir / "state.json"
        self.command_lock = self.run_dir / "command.lock"
        self.supervisor_lock = self.run_dir / "supervisor.lock"
        """Held by the supervisor for as long as it runs."""

    @classmethod
    def of(cls, env: Environment) -> Self:
        return cls(home_dir(env))

    def lock(self, say: ProgressCallback) -> AbstractContextManager[None]:
        """Lock out other commands that would start, stop or reconfigure the stack."""
        waiting = "Waiting for another command on this stack..."
        return locked(self.command_lock, lambda: say(waiting))

    def log(self, process: str) -> Path:
        return self.logs_dir / f"{process}.log"

    def folder(self, name: str) -> Path:
        """Return a private subfolder, created on first use. A deleted home is not recreated."""
        path = self.path / name
        path.mkdir(mode=0o700, exist_ok=True)
        return path

    def require_disk_space(self, min_bytes: int = MIB) -> None:
        existing = next(folder for folder in (self.path, *self.path.parents) if folder.exists())
        if (free := shutil.disk_usage(existing).free) < min_bytes:
            raise CerebrumError(
                ErrorCode.DISK_FULL,
                f"The disk that holds {self.path} has {free // MIB} MiB free. Make room and try "
                "again. Jobs under way will carry on from where they were.",
            )

    def create(self) -> None:
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            for folder in (self.run_dir, self.logs_dir):
                folder.mkdir(mode=0o700, exist_ok=True)
            self.command_lock.touch(mode=0o600)
        except OSError as error:
            if error.errno == errno.ENOSPC:
                self.require_disk_space()
            raise InputError(
                ErrorCode.HOME_UNUSABLE,
                f"Cannot use {self.path} for the stack's data: {error.strerror}. "
                "Set CEREBRUM_HOME to a folder of your own.",
            ) from None


@contextmanager
def atomic_file(path: Path, temp_prefix: str) -> Iterator[IO[bytes]]:
    """Yield a file that only its owner can read, and rename it to `path` once it is complete."""
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=temp_prefix)
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        Path(temporary).replace(path)
        sync_folder(path.parent)
    finally:
        Path(temporary).unlink(missing_ok=True)


def write_private(path: Path, text: str) -> None:
    with atomic_file(path, f".{path.name}.") as file:
        file.write(text.encode())


def sync_folder(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def read_json(path: Path) -> dict[str, Any]:
    """Return the JSON object in a file, or an empty one if the file is missing or damaged."""
    try:
        value = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return value if isinstance(value, dict) else {}
