"""Postgres through a real PgBouncer in transaction mode."""

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from cerebrum.brain.sql.executor import execute
from cerebrum.brain.sql.isolation import SqlStatement
from cerebrum.brain.store.records import read_only_database
from cerebrum.errors import CerebrumError
from cerebrum.store.database import Database
from cerebrum.store.migrate import migrate
from cerebrum.store.scratch_schema import scratch_database
from tests.support.brain import Brain
from tests.support.engine import Engine, unique
from tests.support.pgbouncer import pgbouncer
from tests.support.provider import Provider

PREPARED = "SELECT count(*) FROM pg_prepared_statements"
SESSION = f"""SELECT current_user, ({PREPARED}),
    (SELECT count(*) FROM pg_class WHERE relnamespace = pg_my_temp_schema()),
    (SELECT count(*) FROM pg_proc WHERE pronamespace = pg_my_temp_schema()),
    (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()),
    (SELECT count(*) FROM pg_listening_channels()),
    ARRAY(SELECT current_setting(name) FROM unnest(ARRAY[
        'search_path', 'transaction_read_only', 'statement_timeout', 'work_mem', 'lock_timeout'
    ]) name)"""
FLOW = """
    levels:
      - {id: draft}
      - {id: review, kind: human_approval}
      - {id: put, kind: tool, tool: write_file, args: {path: a.txt, content: hi}}
"""


def sql(url, text):
    with psycopg.connect(url, autocommit=True, prepare_threshold=None) as connection:
        cursor = connection.execute(text)
        return cursor.fetchall() if cursor.description else None


@pytest.fixture
def empty(shared_engine):
    sql(shared_engine.stack.database_url, f"CREATE DATABASE {(name := unique('db'))}")
    return make_conninfo(shared_engine.stack.database_url, dbname=name)


@pytest.fixture
def one_session(empty):
    """Every client gets the same session, in which the pooler has made a setting of its own."""
    with pgbouncer(empty, size=1, extra="connect_query='SET lock_timeout = 12345'") as url:
        yield url


async def test_a_direct_connection_prepares_what_it_repeats(shared_engine):
    async with Database(shared_engine.stack.database_url, retry_forever=False) as database:
        counts = [await database.value(PREPARED) for _ in range(10)]

    assert counts[-1] == 1


@pytest.mark.slow
async def test_the_stores_leave_nothing_in_the_session(one_session):
    before = sql(one_session, SESSION)

    await migrate(one_session)
    async with (
        Database(one_session, retry_forever=False) as database,
        read_only_database(one_session) as reader,
        scratch_database(database) as scratch,
    ):
        for each in (database, reader, scratch) * 10:
            assert await each.value("SELECT count(*) FROM routing_vectors") == 0
        insert = "INSERT INTO routing_vectors VALUES ('key', '')"
        with pytest.raises(psycopg.errors.ReadOnlySqlTransaction):
            await reader.rows(insert)
        await scratch.rows(insert)

        assert sql(one_session, "SELECT count(*) FROM routing_vectors") == [(0,)]
        assert sql(one_session, SESSION) == before


@pytest.mark.slow
async def test_a_capability_leaves_nothing_in_the_session(one_session):
    await migrate(one_session)
    sql(one_session, "CREATE TABLE orders (tenant text)")
    before = sql(one_session, SESSION)
    assert before[0][-1][-1] == "12345ms"

    for text, read_only in [
        ("INSERT INTO orders VALUES ('a')", False),
        ("SELECT pg_advisory_lock(1), set_config('work_mem', '9MB', false) FROM orders", True),
        ("SELECT pg_advisory_lock(1), set_config('work_mem', '9MB', false) FROM orders", False),
        ("CREATE TEMP TABLE jobs_too AS TABLE jobs", False),
        ("CREATE TABLE kept AS SELECT set_config('lock_timeout', '1', false)", False),
        ("DO 'BEGIN CREATE TEMP TABLE mine (); LISTEN news; END'", False),
        ("CREATE TABLE kept_too AS TABLE orders", False),
    ]:
        await execute(SqlStatement(text, [], "a", read_only, 10, 60), one_session)
        assert sql(one_session, SESSION) == before, text

    assert sql(one_session, "TABLE kept_too") == [("a",)]


@pytest.mark.slow
async def test_even_a_commit_by_the_statement_drops_the_views(empty):
    sql(empty, f"CREATE ROLE {(user := unique('user'))} LOGIN PASSWORD 'test'")
    await migrate(empty)
    sql(empty, f"GRANT pg_read_all_data TO {user}")
    with pgbouncer(make_conninfo(empty, user=user, password="test"), size=1) as url:
        before = sql(url, SESSION)
        with pytest.raises(CerebrumError, match="didn't produce a result"):
            await execute(SqlStatement("COMMIT", [], "a", True, 10, 60), url)

        assert sql(url, SESSION) == before


@pytest.mark.slow
async def test_jobs_and_evals_run_through_it_from_an_empty_database(empty, make_home, tmp_path):
    with pgbouncer(empty, size=3) as url, Provider() as provider:
        engine = Engine(make_home, tmp_path, provider)
        engine.home.env |= {"DATABASE_URL": url, "EMBEDDING_PROVIDER": "hash"}
        await engine.up()
        sql(url, "CREATE TABLE orders (tenant text, item text)")
        scenario, write = engine.write(FLOW), "INSERT INTO orders VALUES (:tenant, :x)"

        for tenant in "ab":
            with Brain(engine) as brain:
                brain.offer(order={"kind": "database", "sql": write, "read_only": False})
                ordered = await brain.start("order tea", tenant=tenant)
                await ordered.gates()
                await ordered.decide("approve")
                await ordered.ended()
                assert ordered.result["status"] == "succeeded", ordered.result
            job = await engine.start_raw(scenario, {"prompt": engine.script("a draft")})
            await job.gates()
            await job.decide("approve")
            assert (await job.ended()).result["status"] == "succeeded"
        jobs = sql(url, "SELECT count(*) FROM jobs")
        recorded = engine.home.cli("record", job.id, "--name", "one", "--skip-scan")
        replayed = engine.home.cli("eval", engine.scenarios / f"{scenario}.yaml")

        assert recorded.returncode == 0, recorded.stderr
        assert replayed.returncode == 0, replayed.stdout + replayed.stderr
        assert sql(url, "SELECT count(*) FROM jobs") == jobs == [(4,)]
        assert sorted(sql(url, "TABLE orders")) == [("a", "tea"), ("b", "tea")]
        engine.home.down()
