import asyncio
import json

import pytest

from cerebrum.errors import CerebrumError
from tests.support.files import write_files
from tests.support.knowledge import EmbeddingService, write_pdf
from tests.support.stack import until

FILES = {
    "gulls.md": "# Gulls\nGulls nest on the harbour roof in May.\n# Terns\nTerns dive for eels.",
    "deep/boats.txt": "The ferry leaves the north pier at noon.",
}


async def texts(team, query):
    return " ".join(hit.text for hit in (await team.search(query)).hits)


async def test_only_what_changed_is_embedded_and_nothing_stale_stays(team):
    assert (await team.ingest(FILES)).embedded == 3
    again = await team.ingest()
    assert (again.embedded, again.changed, again.files, again.chunks) == (0, 0, 2, 3)

    edited = await team.ingest({"gulls.md": FILES["gulls.md"].replace("May", "June")})
    assert edited.embedded == 1
    assert "June" in await texts(team, "gulls") and "May" not in await texts(team, "gulls")

    (team.folder / "deep/boats.txt").rename(team.folder / "ferry.txt")
    (team.folder / "gulls.md").unlink()
    moved = await team.ingest()
    assert (moved.embedded, moved.removed) == (0, 2)
    assert await team.found("ferry gulls") == ["ferry.txt"]


async def test_folders_are_kept_apart_until_one_is_forgotten(team):
    await team.ingest(FILES)
    await team.ingest(folder=team.folder / "deep")
    await team.ingest({"tides.md": "Tides turn twice."}, team.folder.with_name("hub2"))
    await team.ingest()
    assert sorted(await team.found("x")) == ["boats.txt", "gulls.md", "gulls.md", "tides.md"]

    assert team.cli("knowledge", "forget", team.folder).returncode == 0

    assert sorted(await team.found("x")) == ["boats.txt", "tides.md"]
    listed = json.loads(team.cli("knowledge", "folders", "--json").stdout)
    assert [(row["files"], row["chunks"]) for row in listed] == [(1, 1), (1, 1)]


async def test_an_interrupted_ingest_goes_on_where_it_stopped(team):
    class FailsOnce(EmbeddingService):
        def answer(self, *request):
            return (400, {}) if len(self.requests) == 2 else super().answer(*request)

    files = {f"{n:03}.txt": f"note {n}" for n in range(100)}
    with FailsOnce(width=8) as service:
        team.use(EMBEDDING_PROVIDER="ollama", OLLAMA_HOST=service.url, EMBED_DIMENSIONS=8)
        await team.client.reembed(print)
        with pytest.raises(CerebrumError, match="HTTP 400"):
            await team.ingest(files)

        report = await team.ingest()

        assert (report.embedded, report.chunks) == (100 - len(service.requests[0][2]["input"]), 100)
        assert (await team.found("note 7"))[0] == "007.txt"


async def test_the_commands_name_what_they_skip_and_answer_a_line_for_each_query(team, tmp_path):
    write_files(team.folder, FILES | {"bad.pdf": "not a PDF", "empty.md": ""})
    write_pdf(team.folder / "seals.pdf", "Seals rest on the sandbank.")
    queries = ["When does the ferry leave?", "", "seals\u2028sandbank"] * 50
    lines = "".join(json.dumps({"text": q}, ensure_ascii=False) + "\r\n\r\n" for q in queries)
    (tmp_path / "q.jsonl").write_text(lines, encoding="utf-16")

    ingested = team.cli("knowledge", "ingest", "hub", cwd=tmp_path)
    searched = team.cli("knowledge", "search", "--file", tmp_path / "q.jsonl", "--json")

    assert (ingested.returncode, searched.returncode) == (0, 0)
    assert f"skipped {team.folder / 'bad.pdf'}" in ingested.stderr
    answers = [json.loads(line)["hits"] for line in searched.stdout.splitlines()]
    assert [len(hits) for hits in answers] == [4] * len(queries)
    assert answers[-3][0]["source"] == str(team.folder / "deep/boats.txt")
    assert answers[-1][0]["text"] == "Seals rest on the sandbank."
    assert answers[-1][0]["score"] > answers[-1][1]["score"]


def test_bad_input_exits_2_and_says_where(team, tmp_path):
    (tmp_path / "q.jsonl").write_text('{"text": "a"}\n{"query": "b"}\n')

    for args, env, said in (
        (["ingest", tmp_path / "nowhere"], {}, "not a folder"),
        (["search", "--file", tmp_path / "q.jsonl"], {}, "q.jsonl:2"),
        (["add-rule", " "], {}, "characters"),
        (["search", "a"], {"EMBEDDING_PROVIDER": "hsah"}, "local, openai, ollama, hash"),
    ):
        done = team.cli("knowledge", *args, env=env)
        assert (done.returncode, said in done.stderr) == (2, True), done.stderr


async def test_a_rule_is_added_listed_and_removed(team):
    def command(*args):
        return json.loads(team.cli("knowledge", *args, "--json").stdout)

    added = command("add-rule", "Sign as 'Ana'; 100%s sure.", "--tenant", "acme")
    assert (await team.add("rules", added["text"], "acme")).id == added["id"]
    assert command("rules") == [added]
    assert command("remove-fact", added["id"])["error"]["code"] == "not_found"

    assert command("remove-rule", added["id"]) == {"id": added["id"]}
    assert (await team.search("Sign", "acme")).hits == []


async def test_a_followed_folder_reaches_jobs_with_no_restart(team):
    async def job_sees(words):
        return words in (await team.ask("When does the ferry leave the pier?")).sent[0]

    processes = team.engine.home.stack().processes
    team.use(CEREBRUM_KNOWLEDGE_DIR=write_files(team.folder, FILES))
    assert await job_sees("at noon")

    write_files(team.folder, {"deep/boats.txt": "The ferry leaves the north pier at dusk."})
    await until(lambda: job_sees("at dusk"))
    assert not await job_sees("at noon")

    other = write_files(
        team.folder.with_name("other"), {"a.md": "A ferry leaves the pier at dawn."}
    )
    team.use(CEREBRUM_KNOWLEDGE_DIR=other)
    assert await asyncio.gather(job_sees("at dawn"), job_sees("at dusk")) == [True, False]
    assert team.engine.home.stack().processes == processes


def test_doctor_passes_a_stack_with_the_real_workers(team):
    done = team.cli("doctor", "--json")

    details = {check["name"]: check["detail"] for check in json.loads(done.stdout)["checks"]}
    assert (done.returncode, "polling" in details["worker"]) == (0, True), done.stdout


async def test_a_followed_folder_that_is_not_there_shows_in_jobs_and_in_doctor(team):
    team.use(CEREBRUM_KNOWLEDGE_DIR=team.folder / "nowhere")

    job, doctor = await team.ask("anything"), team.cli("doctor")

    assert job.step["retrieval_failures"] == ["cerebrum_knowledge_hub:error"]
    assert (doctor.returncode, "CEREBRUM_KNOWLEDGE_DIR" in doctor.stdout) == (1, True)
