"""CEREBRUM_HOME: where one stack keeps its files, and how they are written and locked."""

from __future__ import annotations

import fcntl
import json
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from cerebrum.errors import InputError
from cerebrum.settings import Environment, home_dir

Say = Callable[[str], None]


@dataclass(frozen=True)
class Home:
    path: Path

    @classmethod
    def of(cls, env: Environment) -> Home:
        return cls(home_dir(env))

    @property
    def handover_file(self) -> Path:
        return self.path / "handover.json"

    @property
    def endpoints_file(self) -> Path:
        return self.path / "endpoints.json"

    @property
    def run_dir(self) -> Path:
        return self.path / "run"

    @property
    def state_file(self) -> Path:
        return self.run_dir / "state.json"

    @property
    def command_lock(self) -> Path:
        """Held by a command while it starts, stops or hands over to the stack."""
        return self.run_dir / "command.lock"

    @property
    def supervisor_lock(self) -> Path:
        """Held by the supervisor for as long as it lives."""
        return self.run_dir / "supervisor.lock"

    @property
    def logs_dir(self) -> Path:
        return self.path / "logs"

    def log(self, process: str) -> Path:
        return self.logs_dir / f"{process}.log"

    def folder(self, name: str) -> Path:
        """A private folder, made on first use. It never brings back a deleted home."""
        path = self.path / name
        path.mkdir(mode=0o700, exist_ok=True)
        return path

    def create(self) -> None:
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            for folder in (self.run_dir, self.logs_dir):
                folder.mkdir(mode=0o700, exist_ok=True)
            self.command_lock.touch(mode=0o600)
        except OSError as error:
            raise InputError(
                "home_unusable",
                f"Cannot use {self.path} for the stack's data: {error.strerror}. "
                "Set CEREBRUM_HOME to a folder of your own.",
            ) from None


def write_private(path: Path, text: str) -> None:
    """Replace a file in one step with one that only its owner can read."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(descriptor)
        Path(draft).replace(path)
        sync_folder(path.parent)
    finally:
        Path(draft).unlink(missing_ok=True)


def sync_folder(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def read_object(path: Path) -> dict[str, Any]:
    """The JSON object in a file; empty if the file is missing or damaged."""
    try:
        value = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return value if isinstance(value, dict) else {}


def try_lock(file: IO[bytes]) -> bool:
    """The kernel frees such a lock when its holder dies, so a leftover file means nothing."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def is_locked(path: Path) -> bool:
    with path.open("ab") as file:
        return not try_lock(file)


@contextmanager
def locked(path: Path, on_wait: Callable[[], None]) -> Iterator[None]:
    """Hold a lock, calling `on_wait` if it is not free almost at once."""
    with path.open("ab") as file:
        if not wait_until(lambda: try_lock(file), 3):
            on_wait()
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def wait_until(condition: Callable[[], bool], timeout_s: float) -> bool:
    deadline = time.monotonic() + timeout_s
    while not condition():
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.02)
    return True
