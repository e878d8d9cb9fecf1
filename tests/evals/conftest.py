import asyncio
import json
import os
import textwrap
from pathlib import Path
from unittest import mock

import pytest
from click.testing import CliRunner

from cerebrum.cli.main import main
from tests.support.engine import unique


class Author:
    """Holds one scenario file, and runs the commands in this process to save time."""

    def __init__(self, engine):
        self.engine, self.id = engine, unique("s")
        self.file = engine.scenarios / f"{self.id}.yaml"
        self.golden = engine.scenarios / self.id / "golden" / "one.json"

    async def cli(self, *args, status=0):
        with mock.patch.dict(os.environ, self.engine.home.env, clear=True):
            done = await asyncio.to_thread(
                CliRunner().invoke, main, list(map(str, args)), catch_exceptions=False
            )
        assert done.exit_code == status, done.output
        return done

    async def start(self, body, *answers, **fields):
        self.engine.write(textwrap.dedent(body), self.id)
        self.marker = self.engine.script(*answers)
        return await self.engine.start_raw(self.id, {"prompt": self.marker, **fields})

    async def record(self, job, *options):
        await job.ended()
        await self.cli("record", job.id, "--name", "one", *options)
        return json.loads(self.golden.read_text())

    async def eval(self, *options, status=0):
        done = await self.cli("eval", self.id, "--json", *options, status=status)
        return json.loads(done.stdout)["fixtures"][0]

    async def problems(self, *options):
        return "\n".join((await self.eval(*options, status=1))["problems"])

    def edit(self, old, new, file=None):
        path = Path(file or self.file)
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))


@pytest.fixture
def author(engine):
    made = Author(engine)
    yield made
    made.file.unlink(missing_ok=True)
