"""Backup and restore of a home. The servers are stopped first, so that their data is consistent."""

import gzip
import json
import os
import platform
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from io import BytesIO
from pathlib import Path, PurePosixPath
from typing import IO

import psutil

from cerebrum.errors import CerebrumError, ErrorCode, InputError
from cerebrum.limits import KIB, MIB
from cerebrum.programs.conda import PROGRAMS
from cerebrum.settings import Environment
from cerebrum.stack import control
from cerebrum.stack.endpoints import SERVERS
from cerebrum.stack.home import Home, ProgressCallback, atomic_file, read_json, sync_folder
from cerebrum.stack.state import StackState
from cerebrum.util.locks import is_locked

_MANIFEST = "cerebrum-backup.json"
# In restore order. A partial restore has no passwords (endpoints.json), so it refuses to start.
_PARTS = ("postgres", "temporal", "redis", "qdrant", "endpoints.json")
_REQUIRED_PATHS = ("postgres/data", "temporal/temporal.db", "endpoints.json")


def back_up(env: Environment, target: Path, wait_s: float, say: ProgressCallback) -> None:
    """Stop the stack, write `target`, and start the stack again if this version was running it."""
    home = Home.of(env)
    _check_can_back_up(home, target)
    home.create()
    stack_env = _supervisor_env(home) or env
    running_version = StackState.load(home).version
    with _create_archive(target) as file:
        restarts = control.down(env, wait_s, say)
        if restarts and running_version != version("cerebrum-flows"):
            restarts = False  # A start would migrate the data, even if the backup failed.
            say(f"The stack of {running_version} stays stopped. `cerebrum up` upgrades it.")
        try:
            with _while_stopped(home, say):
                _pack(home, file)
        except BaseException:
            if restarts:
                control.ensure_up(stack_env, starts_jobs=False, say=say)
            raise
    if restarts:
        say(f"Wrote {target}.")
        control.ensure_up(stack_env, starts_jobs=False, say=say)


def restore(env: Environment, source: Path, say: ProgressCallback) -> Home:
    """Restore into an empty home. Nothing is moved into place until the whole file is read."""
    home = Home.of(env)
    home.create()
    with (
        _while_stopped(home, say),
        tempfile.TemporaryDirectory(".restoring", dir=home.path) as staging,
    ):
        if any(os.path.lexists(home.path / part) for part in _PARTS):
            raise InputError(
                ErrorCode.HOME_IN_USE,
                f"{home.path} already holds a stack's data, which a restore never replaces. "
                "Set CEREBRUM_HOME to a new folder, or move this one away.",
            )
        try:
            _unpack(source, Path(staging))
        except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValueError) as error:
            message = f"{source} is not a whole backup from `cerebrum backup`: {error}."
            raise InputError(ErrorCode.INVALID_BACKUP, message) from None
        except OSError as error:
            raise CerebrumError(
                ErrorCode.RESTORE_FAILED, f"Cannot restore {source}: {error}."
            ) from None
        for part in _PARTS:
            if (unpacked := Path(staging, part)).exists():
                unpacked.rename(home.path / part)
        sync_folder(home.path)
    return home


def _supervisor_env(home: Home) -> Environment | None:
    """Return the supervisor's environment. A cron job's own may lack the ports and roles."""
    if supervisor := StackState.load(home).alive().get("supervisor"):
        with suppress(psutil.Error):
            return psutil.Process(supervisor.pid).environ()
    return None


def _check_can_back_up(home: Home, target: Path) -> None:
    forwarded = read_json(home.env_file)
    if external := [variable for variable in SERVERS.values() if forwarded.get(variable)]:
        raise InputError(
            ErrorCode.EXTERNAL_SERVICE,
            f"This stack uses {', '.join(external)}, so its data is not all in its home. "
            "Stop it, and back up each server with that server's own tools.",
        )
    if not all((home.path / part).exists() for part in _REQUIRED_PATHS):
        raise InputError(ErrorCode.NOTHING_TO_BACK_UP, f"No stack has run in {home.path}.")
    if os.path.lexists(target):
        raise InputError(ErrorCode.INVALID_INPUT, f"{target} already exists. Choose a new name.")


@contextmanager
def _while_stopped(home: Home, say: ProgressCallback) -> Iterator[None]:
    """Hold the home's lock, and raise if its stack is running."""
    with home.lock(say):
        if StackState.load(home).alive() or is_locked(home.supervisor_lock):
            message = f"The stack in {home.path} is running. Run `cerebrum down`, and try again."
            raise InputError(ErrorCode.HOME_IN_USE, message)
        yield


@contextmanager
def _create_archive(target: Path) -> Iterator[IO[bytes]]:
    file = None
    try:
        with atomic_file(target, ".backup.") as file:
            yield file
    except OSError as error:
        if file is None:
            raise InputError(
                ErrorCode.INVALID_INPUT, f"Cannot write {target}: {error.strerror}."
            ) from None
        raise CerebrumError(ErrorCode.BACKUP_FAILED, f"Cannot write {target}: {error}.") from None


def _manifest() -> dict[str, object]:
    """Describe this system. Postgres's files need the same major version and architecture."""
    machine = f"{platform.system()} {platform.machine()}"
    return {"format": 1, "postgres": PROGRAMS["postgres"].series, "machine": machine}


def _pack(home: Home, file: IO[bytes]) -> None:
    with tarfile.open(fileobj=file, mode="w:gz", compresslevel=1, dereference=True) as archive:
        manifest, entry = json.dumps(_manifest()).encode(), tarfile.TarInfo(_MANIFEST)
        entry.size = len(manifest)
        archive.addfile(entry, BytesIO(manifest))
        for part in _PARTS:
            if (home.path / part).exists():
                archive.add(home.path / part, part)


def _unpack(source: Path, folder: Path) -> None:
    with gzip.open(source) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
        for number, entry in enumerate(archive):
            content = archive.extractfile(entry) if entry.isfile() else None
            if number:
                _extract(entry, content, folder)
            elif entry.name != _MANIFEST or content is None:
                raise ValueError("it has no manifest")
            elif (manifest := json.loads(content.read(KIB))) != _manifest():
                message = f"{source} was made for {manifest}, and this is {_manifest()}."
                raise InputError(
                    ErrorCode.INVALID_BACKUP, f"{message} Restore it on such a system."
                )
        while stream.read(MIB):  # The checksum is at the very end.
            pass
    if missing := [part for part in _REQUIRED_PATHS if not (folder / part).exists()]:
        raise ValueError(f"it lacks {missing[0]}")


def _extract(entry: tarfile.TarInfo, content: IO[bytes] | None, folder: Path) -> None:
    """Extract one entry, which must be a regular file or a folder inside one of `_PARTS`."""
    parts = PurePosixPath(entry.name).parts
    if not parts or parts[0] not in _PARTS or ".." in parts or not (content or entry.isdir()):
        raise ValueError(f"{entry.name!r} does not belong in one")
    path = folder.joinpath(*parts)
    if content is None:
        path.mkdir(mode=0o700)
        return
    path.touch(mode=0o600)
    with path.open("wb") as file:
        shutil.copyfileobj(content, file)
        file.flush()
        os.fsync(file.fileno())
