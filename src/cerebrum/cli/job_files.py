"""Finding the files that a command's paths name, and adding them to the store."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING

from cerebrum import limits
from cerebrum.cli import output
from cerebrum.errors import ErrorCode, InputError

if TYPE_CHECKING:
    from cerebrum.jobs.client import JobClient
    from cerebrum.payloads.files import JobFile
    from cerebrum.payloads.job import JobInput

# Hidden files, Office's lock files, and what Windows and macOS leave in folders and archives.
_SKIPPED = (".*", "~$*", "thumbs.db", "desktop.ini", "__macosx", "icon\r")


def find_files(paths: Sequence[str]) -> list[Path]:
    """Return the files that the paths name, in order. Raise if one cannot be added."""
    if not paths:
        return []
    from cerebrum.store.files import check_file_size  # It imports Postgres's driver.

    found: list[Path] = []
    for text in paths:
        if not text:  # An unset shell variable must not stand for the current folder.
            raise InputError(ErrorCode.INVALID_INPUT, "A file's path is empty.")
        path, count = Path(os.path.expanduser(text)), len(found)  # noqa: PTH111 (Path may raise)
        with _reading(path):
            for file in _walk(path) if path.is_dir() else [path]:
                check_file_size(str(file), file.stat().st_size)
                if file.is_file():  # A pipe can be opened only once.
                    file.open("rb").close()
                found.append(file)
                _check_count(len(found))
        if len(found) == count:
            message = f"The folder {path} has no files, or only hidden ones."
            raise InputError(ErrorCode.INVALID_INPUT, message)
    return found


async def add_files(client: JobClient, tenant: str, paths: Sequence[Path]) -> list[JobFile]:
    import asyncio

    return [
        await client.files.add(tenant, path.name, await asyncio.to_thread(_read, path))
        for path in paths
    ]


async def with_files_added(client: JobClient, job: JobInput, paths: Sequence[Path]) -> JobInput:
    """Add the files for the job's tenant, and return the job's input with their ids."""
    files = await add_files(client, job.tenant, paths)
    return job.model_copy(update={"files": [file.id for file in files]})


def _walk(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if any(fnmatchcase(path.name.lower(), pattern) for pattern in _SKIPPED):
            continue
        if path.is_dir() and not path.is_symlink():
            yield from _walk(path)
        elif path.is_file() or not path.exists():  # A broken link is a missing file.
            yield path
        else:
            output.warn(f"{path} is left out: it is a link to a folder, or not a regular file.")


def _check_count(count: int) -> None:
    if count > limits.MAX_JOB_FILES:
        message = f"There are more files than the limit of {limits.MAX_JOB_FILES:,} for a job."
        raise InputError(ErrorCode.LIMIT_EXCEEDED, f"{message} Split them among several jobs.")


def _read(path: Path) -> bytes:
    with _reading(path), path.open("rb") as file:
        return file.read(limits.MAX_JOB_FILE_BYTES + 1)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"Cannot read {error.filename or path}: {error.strerror}."
        raise InputError(ErrorCode.INVALID_INPUT, message) from None
