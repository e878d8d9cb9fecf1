import asyncio
import os

import pytest

from cerebrum.knowledge.client import connect_knowledge
from cerebrum.knowledge.config import KnowledgeSetup
from cerebrum.knowledge.retrieval.qdrant import VectorStore
from cerebrum.payloads.knowledge import QDRANT_NAMES
from cerebrum.stack import control
from tests.support.engine import Engine
from tests.support.files import write_files
from tests.support.knowledge import REAL_QDRANT, Qdrant
from tests.support.provider import Provider
from tests.support.schedule import folder_homes

_DEFAULT_ENV = {
    "EMBEDDING_PROVIDER": "hash",
    **dict.fromkeys(("EMBED_DIMENSIONS", "CEREBRUM_KNOWLEDGE_DIR", "OLLAMA_HOST"), ""),
    **dict.fromkeys(("QDRANT_URL", "QDRANT_API_KEY"), ""),
    **REAL_QDRANT,
}


class Team:
    """A test stack's knowledge, with helpers that ingest, search and run jobs."""

    def __init__(self, engine, client, folder):
        self.engine = engine
        self.client = client
        self.folder = folder
        self.cli = engine.home.cli

    def use(self, **variables):
        """Forward settings to the running stack, as `cerebrum run` would."""
        self.engine.home.env |= {name: str(value) for name, value in variables.items()}
        control.ensure_up(self.engine.home.env, starts_jobs=True, say=print)

    async def ingest(self, files=None, folder=None):
        folder = write_files(folder or self.folder, files or {})
        return await self.client.ingest(str(folder), lambda _: None)

    async def add(self, collection, text, tenant="default"):
        note = await self.client.knowledge.add_note(collection, tenant, text)
        await self.client.sync(collection)
        return note

    async def search(self, text, tenant="default"):
        (answer,) = [answer async for answer in self.client.search([text], tenant, 10)]
        return answer

    async def found(self, text):
        """Return the file names of the hits."""
        answer = await self.search(text)
        assert not answer.failures
        return [hit.source.rpartition(os.sep)[2] for hit in answer.hits]

    async def ask(self, prompt, levels="levels: [{id: a}]", **fields):
        """Run a job. It gains `step`, the context step's event, and `sent`, its prompts."""
        marker = self.engine.script()
        job = await self.engine.run(levels, f"{prompt} {marker}", **fields)
        assert job.result["status"] == "succeeded", job.result["error"]
        (job.step,) = job.data("node_finished")
        job.prompt = f"{prompt} {marker}"
        job.sent = [(call.system or "") + call.prompt for call in self.engine.calls(marker)]
        return job


@pytest.fixture(scope="package")
async def knowledge_engine(make_home, tmp_path_factory):
    await _require_an_empty_server()
    with Provider() as provider:
        engine = Engine(make_home, tmp_path_factory.mktemp("knowing"), provider)
        # These tests kill the roles, and read their logs and pids.
        engine.home.env |= _DEFAULT_ENV | {"CEREBRUM_ALWAYS_ON": "all"}
        folder_homes.append(engine.home)
        yield await engine.up()


@pytest.fixture
async def team(knowledge_engine, tmp_path):
    (tmp_path / "hub").mkdir()
    async with connect_knowledge(knowledge_engine.stack.env) as client:
        team = Team(knowledge_engine, client, tmp_path.resolve() / "hub")
        yield team
        team.use(**_DEFAULT_ENV)
        for table in ("files", "entries", "folders"):
            knowledge_engine.sql(f"DELETE FROM knowledge_{table} RETURNING 1")
        await client.reembed(lambda _: None)
    await knowledge_engine.replay_new_jobs()


@pytest.fixture
def server(team):
    """A Qdrant server that can be made to misbehave, and that the stack is using."""
    with Qdrant() as qdrant:
        team.use(QDRANT_URL=qdrant.url)
        yield qdrant
        team.use(
            QDRANT_URL=_DEFAULT_ENV["QDRANT_URL"], QDRANT_API_KEY=_DEFAULT_ENV["QDRANT_API_KEY"]
        )


async def _require_an_empty_server():
    """Refuse a real Qdrant that has data, because the tests empty its collections."""
    if "QDRANT_URL" not in REAL_QDRANT:
        return
    setup = KnowledgeSetup.read({"EMBEDDING_PROVIDER": "hash", **REAL_QDRANT})
    setup.check_hash_is_local()
    vectors = VectorStore(setup.qdrant)
    for count in await asyncio.gather(*map(vectors.count, QDRANT_NAMES), return_exceptions=True):
        assert count == 0 or getattr(count, "code", "") == "missing", f"QDRANT_URL: {count!r}"
