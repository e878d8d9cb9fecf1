"""CEREBRUM_HOME: where one stack keeps its files, and how they are written."""

from __future__ import annotations

import errno
import json
import os
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cerebrum.errors import CerebrumError, InputError
from cerebrum.limits import MIB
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

    def require_room(self, least_bytes: int = MIB) -> None:
        existing = next(folder for folder in (self.path, *self.path.parents) if folder.exists())
        if (free := shutil.disk_usage(existing).free) < least_bytes:
            raise CerebrumError(
                "disk_full",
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
                self.require_room()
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
