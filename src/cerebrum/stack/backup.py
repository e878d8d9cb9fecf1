"""A home's data in one file. The servers are stopped for it, so their records agree."""

from __future__ import annotations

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
from io import BytesIO
from pathlib import Path, PurePosixPath
from typing import IO

import psutil

from cerebrum.errors import CerebrumError, InputError
from cerebrum.limits import KIB, MIB
from cerebrum.locks import is_locked, locked
from cerebrum.programs.conda import PROGRAMS
from cerebrum.settings import Environment
from cerebrum.stack import control
from cerebrum.stack.endpoints import SERVERS
from cerebrum.stack.home import Home, Say, read_object, sync_folder
from cerebrum.stack.state import State

_MANIFEST = "cerebrum-backup.json"
# In the order of restoring. With Postgres in place and no passwords yet, a stack refuses to start.
_PARTS = ("postgres", "temporal", "redis", "qdrant", "endpoints.json")
_NEEDED = ("postgres/data", "temporal/temporal.db", "endpoints.json")


def back_up(env: Environment, target: Path, wait_s: float, say: Say) -> None:
    """Stop the stack, write `target`, and start the stack again if it was running."""
    home = Home.of(env)
    _check_can_back_up(home, target)
    home.create()
    as_started = _started_with(home) or env
    with _draft_of(target) as draft:
        was_running = control.down(env, wait_s, say)
        try:
            with _at_rest(home, say):
                _pack(home, draft)
        except BaseException:
            if was_running:
                control.ensure_up(as_started, starts_jobs=False, say=say)
            raise
    if was_running:
        say(f"Wrote {target}.")
        control.ensure_up(as_started, starts_jobs=False, say=say)


def restore(env: Environment, source: Path, say: Say) -> Home:
    """Fill a home that holds no data. Nothing is put in place until the whole file is read."""
    home = Home.of(env)
    home.create()
    with _at_rest(home, say), tempfile.TemporaryDirectory(".restoring", dir=home.path) as staging:
        if any(os.path.lexists(home.path / part) for part in _PARTS):
            raise InputError(
                "home_in_use",
                f"{home.path} already holds a stack's data, which a restore never replaces. "
                "Set CEREBRUM_HOME to a new folder, or move this one away.",
            )
        try:
            _unpack(source, Path(staging))
        except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValueError) as error:
            message = f"{source} is not a whole backup from `cerebrum backup`: {error}."
            raise InputError("invalid_backup", message) from None
        except OSError as error:
            raise CerebrumError("restore_failed", f"Cannot restore {source}: {error}.") from None
        for part in _PARTS:
            if (unpacked := Path(staging, part)).exists():
                unpacked.rename(home.path / part)
        sync_folder(home.path)
    return home


def _started_with(home: Home) -> Environment | None:
    """The running stack's variables. A backup's own, as from cron, may lack its ports and roles."""
    if supervisor := State.load(home).alive().get("supervisor"):
        with suppress(psutil.Error):
            return psutil.Process(supervisor.pid).environ()
    return None


def _check_can_back_up(home: Home, target: Path) -> None:
    handed_over = read_object(home.handover_file)
    if external := [variable for variable in SERVERS.values() if handed_over.get(variable)]:
        raise InputError(
            "external_service",
            f"This stack uses {', '.join(external)}, so its data is not all in its home. "
            "Stop it, and back up each server with that server's own tools.",
        )
    if not all((home.path / part).exists() for part in _NEEDED):
        raise InputError("nothing_to_back_up", f"No stack has run in {home.path}.")
    if os.path.lexists(target):
        raise InputError("invalid_input", f"{target} already exists. Choose a new name.")


@contextmanager
def _at_rest(home: Home, say: Say) -> Iterator[None]:
    """Any command that wants the stack waits until this is over."""
    with locked(home.command_lock, lambda: say("Waiting for another command on this stack...")):
        if State.load(home).alive() or is_locked(home.supervisor_lock):
            message = f"The stack in {home.path} is running. Run `cerebrum down`, and try again."
            raise InputError("home_in_use", message)
        yield


@contextmanager
def _draft_of(target: Path) -> Iterator[IO[bytes]]:
    """A private file that takes the target's name only once it is whole."""
    try:
        descriptor, draft = tempfile.mkstemp(dir=target.parent, prefix=".backup.")
    except OSError as error:
        raise InputError("invalid_input", f"Cannot write {target}: {error.strerror}.") from None
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        Path(draft).replace(target)
        sync_folder(target.parent)
    except OSError as error:
        raise CerebrumError("backup_failed", f"Cannot write {target}: {error}.") from None
    finally:
        Path(draft).unlink(missing_ok=True)


def _manifest() -> dict[str, object]:
    """Postgres reads its files only in the same major version, on the same kind of machine."""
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
                _put(entry, content, folder)
            elif entry.name != _MANIFEST or content is None:
                raise ValueError("it has no manifest")
            elif (found := json.loads(content.read(KIB))) != _manifest():
                message = f"{source} was made for {found}, and this is {_manifest()}."
                raise InputError("invalid_backup", f"{message} Restore it on such a system.")
        while stream.read(MIB):  # The checksum is at the very end.
            pass
    if missing := [part for part in _NEEDED if not (folder / part).exists()]:
        raise ValueError(f"it lacks {missing[0]}")


def _put(entry: tarfile.TarInfo, content: IO[bytes] | None, folder: Path) -> None:
    """Only plain files and folders, and only inside the parts."""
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
