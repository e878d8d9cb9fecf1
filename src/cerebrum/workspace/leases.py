"""File locks and folder leases, which let activities, workers and the clean-up share a disk."""

import asyncio
import fcntl
import itertools
import os
import subprocess
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from cerebrum.util.locks import try_lock

T = TypeVar("T")


@asynccontextmanager
async def hold_lock(lock: Path, *, shared: bool = False) -> AsyncIterator[None]:
    """Hold a lock, waiting without blocking the event loop. The file's mtime is its last use."""
    while True:
        with lock.open("ab") as file:
            try:
                fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
            except BlockingIOError:
                await asyncio.sleep(0.02)
                continue
            if os.fstat(file.fileno()).st_nlink:  # or else the clean-up has just deleted it
                os.utime(file.fileno())
                yield
                return


@contextmanager
def lease(parent: Path) -> Iterator[tuple[Path, int]]:
    """Lock the first free numbered folder, and yield it with the lock's descriptor."""
    for number in itertools.count():
        folder = parent / str(number)
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / "lock").open("ab") as file:
            if try_lock(file):
                yield folder, file.fileno()
                return


async def run_shielded(work: Callable[[], T]) -> T:
    """Run in a thread, and wait for it even if cancelled, so that it never outlives a lease."""
    task = asyncio.ensure_future(asyncio.to_thread(work))
    try:
        return await asyncio.shield(task)
    finally:
        while not task.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([task])


def wipe(path: Path) -> None:
    """Delete a path. Unlike shutil.rmtree, this handles any depth and any permissions."""
    if path.is_dir() and not path.is_symlink():
        subprocess.run(["chmod", "-R", "u+rwX", path], capture_output=True, check=False)
    subprocess.run(["rm", "-rf", path], capture_output=True, check=False)
