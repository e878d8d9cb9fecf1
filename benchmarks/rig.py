"""A throwaway stack, with a provider and the floor's worker each in a process of its own."""

import subprocess
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

from tests.support.engine import Engine
from tests.support.stack import Home


@contextmanager
def _module(name: str, *args: str) -> Iterator[subprocess.Popen[str]]:
    command = [sys.executable, "-m", name, *args]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@asynccontextmanager
async def rig() -> AsyncIterator[Engine]:
    with ExitStack() as running:
        folder = Path(running.enter_context(TemporaryDirectory()))
        url = running.enter_context(_module("tests.support.provider")).stdout.readline().strip()
        engine = Engine(
            lambda **env: Home(folder / "home", **env), folder, SimpleNamespace(url=url)
        )
        running.callback(engine.home.down)
        await engine.up()
        running.enter_context(_module("benchmarks.floor", engine.stack.temporal_address))
        yield engine
