"""A team whose stack is frozen at each release, and thawed by every later version."""

import asyncio
import json
import os
from unittest import mock

from click.testing import CliRunner

from cerebrum.cli.main import main
from cerebrum.jobs.loader import load_bundle_file
from cerebrum.programs.conda import PROGRAMS
from tests.support.engine import Engine
from tests.support.projects import calls, writes

TENANT = "acme"
HOME_PARTS = ("temporal", "redis", "qdrant")


def answer(call):
    if "<rubric>" in call.prompt:
        return {"score": 0.9, "reasons": "Clear."}
    if "List the points" in call.prompt:
        return {"points": ["prix", "délai"]}
    if call.tools:
        turns = [writes("notes.txt", "one\n"), calls("ask_user", question="And then?")]
        return [*turns, calls("edit_file", path="notes.txt", old="one", new="two"), "done"][
            call.turn - 1
        ]
    return "fine"


class Team(Engine):
    def __init__(self, make_home, folder, provider, **variables):
        super().__init__(make_home, folder, provider)
        self.home.env |= {"EMBEDDING_PROVIDER": "hash", **variables}
        provider.on("", answer)

    async def says(self, *args):
        """What a command prints with --json. It runs in this process, to save time."""
        with mock.patch.dict(os.environ, self.home.env, clear=True):
            done = await asyncio.to_thread(
                CliRunner().invoke, main, [*map(str, args), "--json"], catch_exceptions=False
            )
        assert done.exit_code == 0, done.output
        try:
            return json.loads(done.stdout)
        except ValueError:
            return [json.loads(line) for line in done.stdout.splitlines()]


def checksum(file):
    bundle = load_bundle_file(file, file.parent)
    return bundle.scenarios[bundle.root].checksum


def postgres_program(name):
    return PROGRAMS["postgres"].binary.with_name(name)
