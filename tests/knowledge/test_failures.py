import asyncio
import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest

from cerebrum.errors import CerebrumError, InputError
from tests.support.files import write_files
from tests.support.knowledge import EmbeddingService
from tests.support.quick_stack import all_gone
from tests.support.stack import eventually, until

HUB, RULES, FACTS = "cerebrum_knowledge_hub", "cerebrum_user_rules", "cerebrum_facts"
FILES = {
    "boats.md": "The ferry leaves the north pier at noon.",
    "style.md": "---\nstanding: true\n---\nUse plain words.",
}
ASKED = "When does the ferry leave the pier?"


async def failures(team):
    step = (await team.ask(ASKED)).step
    assert step["ok"] != step["retrieval_degraded"] == bool(step["retrieval_failures"])
    return step["retrieval_failures"]


async def test_provisioning_twice_creates_each_runtime_collection_once(team, server):
    await until(lambda: server.widths == {RULES: 384, FACTS: 384})

    assert await team.client.sync("rules") == await team.client.sync("facts") == []

    created = [path for _, path in server.writes() if not path.endswith("/index")]
    assert sorted(created) == [f"/collections/{FACTS}", f"/collections/{RULES}"]
    assert await failures(team) == []


@pytest.mark.parametrize(
    ("status", "message", "reason"),
    [
        (404, "", "missing"),
        (400, f"Wrong input: Collection `{HUB}` doesn't exist!", "missing"),
        (500, "Service internal error: segment not found", "error"),
        (401, "Must provide an API key", "error"),
    ],
)
async def test_a_missing_collection_is_distinguished_from_a_failed_query(
    team, server, status, message, reason
):
    await team.ingest(FILES)
    logged = len(team.engine.home.log("knowledge"))
    server.query_error = (status, message)

    assert await failures(team) == [f"{HUB}:{reason}"]
    lines = team.engine.home.log("knowledge")[logged:].splitlines()
    assert any("ERROR" in line and f"Retrieval failed, {HUB}:{reason}" in line for line in lines)


async def test_a_rebuilt_qdrant_gets_its_facts_back_and_its_hub_at_the_next_ingest(team, server):
    await team.ingest(FILES)
    await team.add("facts", "The ferry is blue.")

    server.widths.clear()
    await until(lambda: FACTS in server.widths and len(server.points[FACTS]) == 1)

    assert await failures(team) == [f"{HUB}:missing"]
    assert (await team.ingest()).embedded == 0
    assert (await failures(team), len(server.points[HUB])) == ([], 2)


async def test_with_qdrant_down_a_worker_boots_and_a_job_goes_on_with_what_postgres_has(
    team, server
):
    await team.ingest(FILES)
    server.__exit__()
    await asyncio.to_thread(team.engine.home.kill, "knowledge")
    await team.add("rules", "Be brief.")

    job, searched = await team.ask(ASKED), team.cli("knowledge", "search", "ferry", "--json")

    expected = [f"{HUB}:client_unavailable", f"{RULES}:client_unavailable"]
    assert job.step["retrieval_failures"] == expected
    assert all(words in job.sent[0] for words in ("plain words", "Be brief.", "at noon"))
    assert (searched.returncode, json.loads(searched.stdout)["retrieval_failures"]) == (1, expected)
    server.__enter__()
    await until(lambda: server.points.get(RULES))
    assert await failures(team) == []


async def test_an_embedder_that_fails_is_not_taken_for_no_hits(team):
    with EmbeddingService(width=8) as service:
        team.use(EMBEDDING_PROVIDER="ollama", OLLAMA_HOST=service.url, EMBED_DIMENSIONS=8)
        await team.client.reembed(print)
        await team.ingest(FILES)
        service.errors = [500]

        assert await failures(team) == [f"{HUB}:embed_failed"]
        assert await failures(team) == []


@pytest.mark.slow
async def test_a_collection_of_another_width_is_reported_and_left_alone(team, server):
    server.create(HUB, 768)
    server.points[HUB]["kept"] = {}

    with pytest.raises(CerebrumError, match=r"768 wide.*reembed"):
        await team.ingest(FILES)

    assert await failures(team) == [f"{HUB}:error"]
    assert not [path for _, path in server.writes() if HUB in path]
    assert "768 wide" in team.cli("doctor").stdout


async def test_another_embedder_degrades_retrieval_until_reembed(team):
    await team.ingest(FILES)
    await team.add("facts", "The ferry is blue.")
    stored = team.engine.sql("SELECT * FROM knowledge_entries ORDER BY id")
    team.use(EMBED_DIMENSIONS=128)

    assert await failures(team) == [f"{HUB}:error", f"{FACTS}:error"]
    with pytest.raises(InputError, match=r"384 wide.*reembed"):
        await team.ingest()
    assert team.engine.sql("SELECT * FROM knowledge_entries ORDER BY id") == stored

    assert json.loads(team.cli("knowledge", "reembed", "--json").stdout) == {"embedded": 3}
    assert await failures(team) == []


async def test_a_job_waits_for_a_knowledge_worker_that_is_starting(team):
    await team.ingest(FILES)
    os.kill(team.engine.home.stack().processes["knowledge"], signal.SIGKILL)

    job = await team.ask(ASKED)

    assert job.step["ok"] and "at noon" in job.sent[0]


@pytest.mark.slow
async def test_a_job_does_not_wait_long_for_a_knowledge_worker_that_is_absent(team):
    await team.ingest(FILES)
    processes = team.engine.home.stack().processes
    os.kill(processes["supervisor"], signal.SIGSTOP)
    try:
        os.kill(processes["knowledge"], signal.SIGKILL)
        job = await team.ask(ASKED)
    finally:
        os.kill(processes["supervisor"], signal.SIGCONT)

    assert job.step["retrieval_failures"] == [f"{HUB}:client_unavailable"]
    assert "plain words" in job.sent[0]


@pytest.mark.parametrize(
    ("ending", "status"),
    [(signal.SIGTERM, 0), (signal.SIGKILL, -9)],
)
@pytest.mark.slow
def test_the_plain_worker_runs_each_role_in_a_process_that_ends_with_it(team, ending, status):
    home = team.engine.home
    command = [sys.executable, Path(__file__).parents[2] / "worker.py"]
    env = home.env | home.stack().env | {"QDRANT_URL": ""}
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as worker:
        try:
            for _ in range(3):
                assert "INFO" in worker.stderr.readline()
            roles = {
                child.cmdline()[-1]: child.pid for child in psutil.Process(worker.pid).children()
            }
        finally:
            worker.send_signal(ending)

        assert (sorted(roles), worker.wait()) == (["background", "jobs", "knowledge"], status)
        eventually(lambda: all_gone(roles.values()))


async def test_a_collection_that_could_not_be_filled_is_not_taken_for_no_hits(team, server):
    answer, refusal = server.answer, (500, {"status": {"error": "No space left"}})
    server.answer = lambda method, path, body: (
        refusal if method == "PUT" and path.endswith("/points") else answer(method, path, body)
    )
    with pytest.raises(CerebrumError, match="No space left"):
        await team.ingest(FILES)

    assert await failures(team) == [f"{HUB}:error"]
    server.answer = answer
    assert await failures(team) == []


async def test_a_fact_that_cannot_be_embedded_degrades_only_its_own_tenant(team):
    with EmbeddingService(width=8) as service:
        answer = service.answer
        service.answer = lambda method, path, body: (
            (400, {"error": "Too long."}) if "endless" in str(body) else answer(method, path, body)
        )
        team.use(EMBEDDING_PROVIDER="ollama", OLLAMA_HOST=service.url, EMBED_DIMENSIONS=8)
        await team.client.reembed(print)
        await team.add("facts", "An endless fact.", "a")
        await team.add("facts", "Priya runs the account.", "b")

        own, other = await team.search("fact", "a"), await team.search("our manager", "b")

    assert [failure.reason for failure in own.failures] == ["embed_failed"]
    assert ([hit.text for hit in other.hits], other.failures) == (["Priya runs the account."], [])


async def test_an_edit_and_a_deletion_go_ahead_of_a_long_ingest(team):
    def stored():
        return [row["text"] for row in team.engine.sql("SELECT text FROM knowledge_entries")]

    with EmbeddingService(width=8) as service:
        answer, slow, asked = service.answer, threading.Event(), []

        def slowly(method, path, body):
            if chapters := [text for text in body["input"] if "Chapter" in text]:
                asked.extend(chapters)
                slow.wait(1)
            return answer(method, path, body)

        service.answer = slowly
        team.use(EMBEDDING_PROVIDER="ollama", OLLAMA_HOST=service.url, EMBED_DIMENSIONS=8)
        await team.client.reembed(print)
        write_files(team.folder, {"a.md": "old", "b.md": "doomed"})
        team.use(CEREBRUM_KNOWLEDGE_DIR=team.folder)
        await until(lambda: sorted(stored()) == ["doomed", "old"])
        book = "".join(f"# Chapter {n}\nText.\n" for n in range(800))
        write_files(team.folder, {"book.md": book})
        await until(lambda: asked)
        write_files(team.folder, {"a.md": "new"})
        (team.folder / "b.md").unlink()

        await until(lambda: stored() == ["new"])
        slow.set()
        await until(lambda: len(stored()) == 801)
        assert len(asked) == 800
        team.use(CEREBRUM_KNOWLEDGE_DIR="")


async def test_a_tenant_index_that_fails_is_reported_and_tried_again(team, server):
    await team.add("facts", "The ferry leaves the north pier at noon.")
    server.index_error = 503, "Service internal error: busy"
    server.indexes[FACTS].clear()

    (failure,) = await team.client.sync("facts")
    assert "index on `tenant`" in failure.message and "busy" in failure.message
    assert (await team.search(ASKED)).failures

    server.index_error = None
    await until(lambda: server.indexes[FACTS] == {"tenant"})
    answer = await team.search(ASKED)
    assert (len(answer.hits), answer.failures) == (1, [])
