"""The document tools and `parse: json` in a job, and in its replay."""

import json

import pytest

from cerebrum.store.database import Database
from cerebrum.store.files import FileStore
from tests.support.office_files import pdf
from tests.support.projects import calls


async def add_files(engine, *files):
    async with Database(engine.stack.database_url, retry_forever=False) as database:
        return [(await FileStore(database).add("default", *file)).id for file in files]


@pytest.mark.slow
async def test_a_table_is_read_written_and_counted_and_the_job_replays(author, engine):
    ids = await add_files(engine, ("in.csv", b"id;amount\n007;1.234,50\n"))
    flow = """
        levels:
          - {id: read, kind: tool, tool: read_table,
             args: {file: in.csv, types: {amount: number}}}
          - {id: write, kind: tool, tool: write_table,
             args: {path: out/a.xlsx, rows: "{{ levels.read.output }}"}}
          - {id: again, kind: tool, tool: read_table, args: {file: out/a.xlsx}}
          - {id: count, kind: tool, tool: run_command, parse: json,
             args: {command: "echo warned >&2; ls out | wc -l; exit 3"}}
          - {id: all, kind: tool, tool: write_file, args: {path: a.json, content:
             "= {{ [levels.read.output, levels.again.output, levels.count.output] | tojson }}"}}
          - {id: show, kind: tool, tool: read_document, args: {file: a.json}}
    """
    job = await (await author.start(flow, files=ids)).ended()

    assert json.loads(job.output[2:]) == [
        [{"id": "007", "amount": 1234.5}],
        [{"id": "007", "amount": "1234.5"}],
        {"exit_code": 3, "stdout": "1\n", "stderr": "warned\n", "data": 1},
    ]
    assert job.data("file_created")[0]["path"] == "out/a.xlsx"
    await author.record(job)
    assert (await author.eval())["passed"]


async def test_a_model_lists_and_reads_the_jobs_files_with_no_workspace(engine):
    ids = await add_files(engine, ("a.pdf", pdf("Due today")), ("b", b"one"), ("b", b"two"))
    [foreign] = await add_files(engine, ("other.txt", b"not this job's"))
    names = ("a.pdf", "b", ids[2], foreign)
    reads = [calls("read_document", file=name) for name in names]
    marker = engine.script(calls("read_document"), *reads, "ok")

    job = await engine.run("levels: [{id: a, tools: [read_document]}]", marker, files=ids)

    listed, text, repeated, by_id, refused = (c.results[-1] for c in engine.calls(marker)[1:])
    assert [file["name"] for file in json.loads(listed)] == ["a.pdf", "b", "b"]
    assert (text, by_id) == ("Due today", "two")
    assert f"{ids[1]}, {ids[2]}" in repeated
    assert "The job was given a.pdf, b, b." in refused
    assert job.result["workspace"] is None


async def test_an_ambiguous_file_is_not_retried_and_its_content_is_in_the_fingerprint(engine):
    flow = """levels: [{id: a, kind: tool, tool: read_table, max_retries: 3,
                        args: {file: "%s", types: {n: number}}}]"""
    cases = (("{{ files[0] }}", b"n\n1.234"), ("t.csv", b"n\n1.5"), ("t.csv", b"n\n2"))
    jobs = [
        await engine.run(flow % file, files=await add_files(engine, ("t.csv", content)))
        for file, content in cases
    ]

    assert (jobs[0].code, jobs[0].level("a")["attempts"]) == ("ambiguous_cell", 1)
    assert jobs[1].output == [{"n": 1.5}]
    sql = "SELECT DISTINCT fingerprint FROM effects WHERE name = 'read_table' AND job_id = ANY(%s)"
    assert len(engine.sql(sql, [job.id for job in jobs[1:]])) == 2


async def test_a_total_that_is_left_out_is_a_warning_of_the_job(engine):
    ids = await add_files(engine, ("in.csv", b"what,eur\nNet,100\nVAT,20\nTotal,120\n"))
    body = "levels: [{id: read, kind: tool, tool: read_table, args: {file: in.csv}}]"
    job = await engine.run(body, files=ids)

    (warning,) = job.result["warnings"]
    assert (len(job.output), warning["code"]) == (2, "row_left_out")
    assert "in.csv: row 4 adds up the others" in warning["message"]
