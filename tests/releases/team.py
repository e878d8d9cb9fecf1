"""A team whose stack is frozen at each release, and thawed by every later version."""

import asyncio
import json
import os
from unittest import mock

from click.testing import CliRunner

from cerebrum.cli.main import main
from cerebrum.jobs.loader import load_bundle_file
from cerebrum.programs.conda import PROGRAMS
from tests.support.api import served
from tests.support.engine import Engine, model
from tests.support.projects import calls, writes

TENANT = "acme"
HOME_PARTS = ("temporal", "redis", "qdrant")
DESK_TOKEN = "desk-0123456789-token"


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
    def __init__(self, make_home, folder, provider, desk, **variables):
        super().__init__(make_home, folder, provider)
        self.desk = desk
        self.configure([model("acme:small", features=["tools", "json_schema", "vision"])])
        self.home.env |= {"DESK_URL": desk.url, "DESK_TOKEN": DESK_TOKEN}
        self.home.env |= {"EMBEDDING_PROVIDER": "hash", **variables}
        provider.on("", answer)

    async def deliver(self, secret, ticket):
        """Send a ticket to the team's hook, and return the receipt."""
        async with served(self) as api:
            headers = {"Authorization": f"Bearer {secret}"}
            reply = await api.http.post("/v1/hooks/desk", headers=headers, json={"ticket": ticket})
        assert reply.status_code == 200, reply.text
        return reply.json()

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
