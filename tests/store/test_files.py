"""Stored files, and how they reach jobs."""

import json
import random
from types import SimpleNamespace

import psycopg
import pytest
from psycopg.rows import dict_row

from cerebrum.errors import InputError
from cerebrum.jobs.client import connect
from cerebrum.limits import MAX_JOB_FILE_BYTES, MIB
from cerebrum.store.files import FileStore, clean_name
from tests.support.engine import unique


@pytest.fixture
async def files(engine):
    async with connect(engine.stack.env) as client:
        yield client.files


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        ("../../etc/請求書 1.pdf", "請求書 1.pdf"),
        ("C:\\fakepath\\a.pdf", "a.pdf"),
        ("Ma\u0308rz.csv", "März.csv"),
        ("a\r\nb\x1b\u202e\x00\udcff.txt", "a__b__\ufffd\ufffd.txt"),
        ("x" * 300 + ".pdf", "x" * 251 + ".pdf"),
        ("a/..", "file"),
        (" ", "file"),
    ],
    ids=range(7),
)
def test_a_name_becomes_one_line_with_no_folder(given, stored):
    assert clean_name(given) == stored


async def test_content_of_any_size_up_to_the_limit_comes_back_whole(files):
    tenant = unique("t")
    for size in (0, MIB, 2 * MIB + 1):
        content = random.randbytes(size)
        file = await files.add(tenant, "a.bin", content)
        assert await files.add(tenant, "a.bin", content) == file
        assert await files.read(tenant, file.id) == content
    with pytest.raises(InputError, match="limit of 100 MiB"):
        await files.add(tenant, "a.bin", bytes(MAX_JOB_FILE_BYTES + 1))


async def test_a_sub_job_shares_the_files_and_no_content_enters_the_history(engine, files):
    marker, content = engine.script("ok"), unique("secret").encode()
    file = await files.add("default", "März.txt", content)
    inner = engine.write(f'levels: [{{id: a, prompt: "{marker} {{{{ files[0].id }}}}"}}]')

    job = await engine.run(
        f"levels: [{{id: a, kind: scenario, scenario: {inner}}}]", files=[file.id]
    )

    assert file.id in json.dumps(engine.calls(marker)[0].body)
    assert await files.of_job(f"{job.id}:a", ["Ma\u0308rz.txt"]) == [file]
    events = (await job.handle.fetch_history()).events
    assert not any(content in event.SerializeToString() for event in events)


async def test_finding_one_of_a_jobs_files_does_not_read_the_others(engine):
    with psycopg.connect(engine.stack.database_url, row_factory=dict_row) as connection:

        async def rows(sql, params):
            return connection.execute(sql, params).fetchall()

        def rows_read():
            return connection.execute(
                """SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_xact_user_tables
                   WHERE relname IN ('files', 'job_files')"""
            ).fetchone()["sum"]

        connection.execute(
            """INSERT INTO jobs (job_id, root_id, root_run, path, tenant, scenario_id, scenario)
               VALUES ('many', 'many', '', '', 'many', 's', '{}');
               INSERT INTO file_contents VALUES ('many', '');
               INSERT INTO files SELECT 'many', 'file_' || n, n || '.txt', 'text/plain', 0, 'many'
               FROM generate_series(1, 2000) n;
               ANALYZE files;
               INSERT INTO job_files SELECT 'many', n, 'many', 'file_' || n
               FROM generate_series(1, 2000) n;
               ANALYZE job_files"""
        )
        before = rows_read()
        found = await FileStore(SimpleNamespace(rows=rows)).of_job("many", ["9.txt", "file_7"])

        assert [file.name for file in found] == ["7.txt", "9.txt"]
        assert rows_read() - before < 20
        connection.rollback()


async def test_another_tenants_file_is_as_unknown_as_one_that_does_not_exist(engine, files):
    file = await files.add(unique("t"), "a.txt", unique().encode())

    theirs = await engine.run("levels: [{id: a}]", files=[file.id])
    absent = await engine.run("levels: [{id: a}]", files=["file_0"])

    assert theirs.code == absent.code == "unknown_file"
    assert theirs.message.replace(file.id, "file_0") == absent.message
    assert theirs.path == []


async def test_a_database_target_reads_only_its_tenants_content(engine, files):
    tenant = unique("t")
    await files.add(tenant, "a.txt", b"ours")
    await files.add(unique("t"), "a.txt", b"theirs")

    with psycopg.connect(engine.stack.database_url) as connection:
        connection.execute("SELECT cerebrum_grant_rights(); SET ROLE pg_database_owner")
        connection.execute(f"CREATE TEMP TABLE cerebrum_session AS SELECT '{tenant}'::text tenant")
        assert connection.execute("SELECT content FROM file_contents").fetchall() == [(b"ours",)]


async def test_a_database_target_reads_only_its_tenants_large_values_and_workspaces(engine):
    body = "levels: [{id: a, kind: tool, tool: write_file, args: {path: a.txt, content: x}}]"
    ours, theirs = unique("t"), unique("t")
    for tenant in (ours, theirs):
        job = await engine.run(body, f"{tenant} " * 40_000, tenant=tenant)
        assert job.result["status"] == "succeeded"
    holding = "SELECT count(*) AS n FROM blobs WHERE position(%s::bytea IN content) > 0"
    assert engine.sql(holding, theirs.encode())[0]["n"]

    with psycopg.connect(engine.stack.database_url) as connection:
        connection.execute("SELECT cerebrum_grant_rights(); SET ROLE pg_database_owner")
        connection.execute(f"CREATE TEMP TABLE cerebrum_session AS SELECT '{ours}'::text tenant")
        counts = [connection.execute(holding, [t.encode()]).fetchone()[0] for t in (ours, theirs)]
        assert [bool(count) for count in counts] == [True, False]
        assert connection.execute("SELECT DISTINCT history FROM workspace_packs").rowcount == 1
        for table in ("blobs", "bundles", "workspace_histories", "file_contents"):
            assert connection.execute(f"DELETE FROM {table}").rowcount == 0
