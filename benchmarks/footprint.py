"""A default stack beside 0.1.0's: its memory when idle, and the time that it takes to start."""

import asyncio
import json
import statistics
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks import provider, released
from benchmarks.timing import Line, compared, medians
from tests.support.provider import Provider
from tests.support.quick_stack import write_config
from tests.support.stack import Home

# Long enough for 0.1.0's roles to finish starting, and shorter than a role takes to go to rest.
_SETTLE_S = 15


class Installation:
    """One version of Cerebrum, with a home of its own and no role left out."""

    def __init__(self, python: Path | str, home: Path, config: Path) -> None:
        self._python = python
        self._env = Home(home, CEREBRUM_CONFIG_DIR=config, ACME_KEY="sk-acme-0123456789").env
        del self._env["CEREBRUM_WITHOUT"]

    def cli(self, *args: str) -> dict:
        command = [self._python, "-P", "-m", "cerebrum", *args, "--json"]
        done = subprocess.run(command, env=self._env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def answer(self) -> None:
        result = self.cli("run", "quick_qa", "hello")
        assert result["status"] == "succeeded", result

    async def first_answer(self) -> float:
        """Return the seconds that `run` takes on a stopped stack."""
        began = time.perf_counter()
        await asyncio.to_thread(self.answer)
        took = time.perf_counter() - began
        await asyncio.to_thread(self.cli, "down")
        return took

    async def idle_megabytes(self) -> tuple[float, float]:
        """Return the RSS and PSS of the stack's processes and their children, after one job."""
        await asyncio.to_thread(self.answer)
        await asyncio.sleep(_SETTLE_S)
        listed = [psutil.Process(pid) for pid in self.cli("status")["processes"].values()]
        processes = {*listed, *(child for each in listed for child in each.children(True))}
        sizes = [_bytes_held(process) for process in processes]
        await asyncio.to_thread(self.cli, "down")
        return sum(rss for rss, _ in sizes) / 1e6, sum(pss for _, pss in sizes) / 1e6


def _bytes_held(process: psutil.Process) -> tuple[int, int]:
    """Return the RSS and PSS. Where PSS cannot be read, as on macOS, RSS counts for both."""
    try:
        memory = process.memory_full_info()
    except psutil.NoSuchProcess:  # a Postgres backend whose client has just left
        return 0, 0
    except psutil.AccessDenied:
        memory = process.memory_info()
    return memory.rss, getattr(memory, "pss", memory.rss)


@contextmanager
def _both_versions() -> Iterator[list[Installation]]:
    pythons = {"today": sys.executable, "released": released.python()}
    with ExitStack() as running:
        folder = Path(running.enter_context(TemporaryDirectory()))
        stand_in = running.enter_context(Provider(record=False))
        stand_in.on("", provider.answer)
        config = write_config(folder / "config", stand_in.url)
        versions = [Installation(python, folder / name, config) for name, python in pythons.items()]
        for version in versions:
            running.callback(version.cli, "down")
        yield versions


async def memory() -> AsyncIterator[Line]:
    with _both_versions() as versions:
        rounds = [[await version.idle_megabytes() for version in versions] for _ in range(3)]
    for n, measure in enumerate(("RSS", "PSS")):
        ours, theirs = (
            statistics.median(each[n] for each in own) for own in zip(*rounds, strict=True)
        )
        work = f"Idle stack after one job, {measure}, to {released.VERSION}"
        yield Line(work, f"{ours:,.0f} MB to {theirs:,.0f} MB", ours / theirs, at_most=0.6)


async def cold_start() -> AsyncIterator[Line]:
    with _both_versions() as versions:
        starts = [version.first_answer for version in versions]
        new_home = await medians(*starts, rounds=1)
        used_home = await medians(*starts, rounds=5)
    yield compared(f"Stopped stack to a first answer, to {released.VERSION}", *used_home, 0.75)
    yield compared("The same in a new home, once", *new_home)
