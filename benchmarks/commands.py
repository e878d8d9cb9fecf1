"""Everyday commands on a warm stack, taking turns with those of the release."""

import subprocess
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks import released
from benchmarks.floor import STEPS
from benchmarks.rig import chain, rig
from benchmarks.timing import Line, Work, compared, medians

_ROUNDS = 15
_WARM_UP = 2
_TARGET = 0.6


class _Installation:
    """One version's commands, and the home that they use."""

    def __init__(self, python: str | Path, env: dict[str, str]) -> None:
        self._command = Path(python).with_name("cerebrum")
        # A user's Python keeps its bytecode, so the warm-up has to be able to write it.
        self._env = {k: v for k, v in env.items() if k != "PYTHONDONTWRITEBYTECODE"}

    def run(self, *args: str) -> str:
        done = subprocess.run(
            [self._command, *args], env=self._env, input="", capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def work(self, *args: str, prints: str) -> Work:
        async def run() -> None:
            assert prints in (printed := self.run(*args)), printed

        return run


async def warm_commands() -> AsyncIterator[Line]:
    python = released.python()
    async with rig() as on:
        # The rig's folder has plugins that need today's code.
        folder = on.engine.scenarios.with_name("commands")
        folder.mkdir()
        (folder / "five.yaml").write_text(f"id: five\nversion: 1.0.0\n{chain(STEPS)}")
        on.expected_calls["five"] = STEPS
        env = on.engine.home.env | {"CEREBRUM_SCENARIOS_DIR": str(folder)}
        today = _Installation(sys.executable, env)
        with _started(python, env | {"CEREBRUM_HOME": f"{folder}-home"}) as release:
            for args, prints, target in (
                (("run", "five", "hello"), "ok", _TARGET),
                (("jobs",), "succeeded", _TARGET),
                (("approvals",), "No gate", None),
                (("costs",), "five", None),
                (("status",), "worker", None),
                (("validate", "five"), "ok", None),
                (("--help",), "Usage", None),
            ):
                works = (each.work(*args, prints=prints) for each in (today, release))
                ours, theirs = await medians(*works, rounds=_ROUNDS, warm_up=_WARM_UP)
                work = f"cerebrum {args[0]}: to {released.VERSION}"
                yield compared(work, ours, theirs, target)


@contextmanager
def _started(python: Path, env: dict[str, str]) -> Iterator[_Installation]:
    installation = _Installation(python, env)
    try:
        installation.run("up")
        yield installation
    finally:
        installation.run("down")
