"""The child process of `conda.install`, which installs the programs named in its arguments."""

import asyncio
import os
import shutil
import sys
import threading
import time
from collections.abc import Sequence

import rattler

from cerebrum.programs.conda import PROGRAMS, PROGRESS, Program, cache_dir
from cerebrum.util.locks import locked

_MB = 1_000_000


class _DownloadReporter(rattler.InstallerReporter):
    """Reports progress as plain lines, at most one a second, for logs and terminals alike."""

    def __init__(self, name: str, total_bytes: int) -> None:
        self._name = name
        self._total_bytes = total_bytes
        self._received: dict[int, int] = {}
        self._last_report = time.monotonic()

    def on_populate_cache_start(self, operation: int, package_name: str) -> int:
        return operation

    def on_download_start(self, cache_entry: int) -> int:
        return cache_entry

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self._received[download_idx] = progress
        if time.monotonic() - self._last_report >= 1:
            self._last_report = time.monotonic()
            received = sum(self._received.values())
            _report(f"  {self._name}: {received / _MB:.0f} of {self._total_bytes / _MB:.0f} MB")


def _report(text: str) -> None:
    os.write(sys.stdout.fileno(), f"{PROGRESS}{text}\n".encode(errors="replace"))


async def _install(program: Program, gateway: rattler.Gateway) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        [program.spec],
        gateway=gateway,
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    size = sum(record.size or 0 for record in records)
    _report(f"Downloading {program.name} ({size / _MB:.0f} MB)")
    shutil.rmtree(program.prefix, ignore_errors=True)
    await rattler.install(
        records,
        program.prefix,
        cache_dir=cache_dir() / "packages",
        reporter=_DownloadReporter(program.name, size),  # type: ignore[abstract]  # hooks are optional
    )
    program.receipt.write_text("".join(f"{record.file_name}\n" for record in records))


async def _install_all(programs: Sequence[Program]) -> None:
    _report(f"Installing {', '.join(p.name for p in programs)} from conda-forge (first use only)")
    cache_dir().mkdir(parents=True, exist_ok=True)
    gateway = rattler.Gateway(cache_dir=cache_dir() / "repodata")
    for program in programs:
        program.prefix.parent.mkdir(parents=True, exist_ok=True)
        lock = program.prefix.with_name(f"{program.name}.lock")
        with locked(lock, lambda: _report("Waiting for another command's download")):
            if not program.installed():
                await _install(program, gateway)


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def _main() -> int:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        asyncio.run(_install_all([PROGRAMS[name] for name in sys.argv[1:]]))
    except Exception as error:  # rattler's errors share no base class
        print(error, flush=True)
        return 1
    return 0


if __name__ == "__main__":
    os._exit(_main())  # without waiting for rattler's threads
