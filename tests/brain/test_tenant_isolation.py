"""Tenant isolation of `database` targets, as a superuser and as ordinary users of Postgres."""

import asyncio
import gzip
import subprocess
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from cerebrum.brain.sql.executor import execute
from cerebrum.brain.sql.isolation import SqlStatement
from cerebrum.errors import CerebrumError
from cerebrum.store.migrate import migrate
from tests.releases.team import TENANT, postgres_program
from tests.support.engine import unique

RELEASED_DUMP = Path(__file__).parents[1] / "releases" / "0.1.0" / "postgres.sql.gz"
DATA = """
INSERT INTO jobs (job_id, root_id, root_run, path, tenant, scenario_id, scenario)
SELECT t || '-1', '', '', '', t, 's', '{}' FROM unnest(ARRAY['a', 'b']) t;
INSERT INTO events SELECT job_id, 1, '', '', 't', now(), NULL, '{}' FROM jobs;
CREATE TABLE orders (id serial, tenant text);
INSERT INTO orders (tenant) VALUES ('a'), ('b');
CREATE TABLE notes AS SELECT job_id FROM jobs;
CREATE VIEW recent AS SELECT job_id FROM jobs;
CREATE MATERIALIZED VIEW frozen AS SELECT tenant FROM jobs;
CREATE SCHEMA shop;
CREATE TABLE shop.prices AS SELECT 5 AS price;
CREATE FUNCTION shop.billed() RETURNS bigint LANGUAGE sql
    AS 'SELECT sum(price) FROM public.jobs, shop.prices';
REVOKE ALL ON FUNCTION shop.billed FROM PUBLIC;
"""
ALL_JOBS = "query_to_xml('SELECT job_id FROM public.jobs', true, true, '')"


class Server:
    """Creates users, who have no special rights, and databases."""

    def __init__(self, url):
        self.url = url

    def user(self):
        sql(self.url, f"CREATE ROLE {(name := unique('user'))} LOGIN PASSWORD 'test'")
        return name

    def database(self, owner=None):
        sql(self.url, f"CREATE DATABASE {(name := unique('db'))} OWNER {owner or 'cerebrum'}")
        url = make_conninfo(self.url, dbname=name)
        return login(url, owner) if owner else url

    def as_superuser(self, url):
        return make_conninfo(self.url, dbname=psycopg.conninfo.conninfo_to_dict(url)["dbname"])


def login(url, user):
    return make_conninfo(url, user=user, password="test")


def sql(url, text):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(text)
        return cursor.fetchall() if cursor.description else None


async def run(url, text, *values, tenant="a", read_only=True):
    return await execute(SqlStatement(text, [*values], tenant, read_only, 10, 60), url)


async def column(url, text, *values, **options):
    return [next(iter(row.values())) for row in (await run(url, text, *values, **options))["rows"]]


async def populated(url):
    await migrate(url)
    sql(url, DATA)
    return url


def restore(url, dump):
    psql = [postgres_program("psql"), "--quiet", "--set=ON_ERROR_STOP=1", url]
    subprocess.run(psql, input=dump, check=True)


@pytest.fixture(scope="module")
def server(shared_engine):
    return Server(shared_engine.stack.database_url)


@pytest.fixture(scope="module", params=["superuser", "owner"])
def empty(request, server):
    owner = server.user() if request.param == "owner" else None
    return lambda: server.database(owner)


@pytest.fixture(scope="module")
async def url(empty):
    return await populated(empty())


async def test_every_table_with_a_tenant_or_a_job_has_a_policy(server):
    await migrate(url := server.database())

    assert not sql(
        url,
        """SELECT table_name FROM information_schema.columns
        WHERE table_schema = 'public' AND column_name IN ('tenant', 'job_id')
        EXCEPT SELECT tablename FROM pg_policies WHERE policyname = 'cerebrum_tenant'""",
    )


async def test_policies_bind_a_target_but_not_cerebrum(url):
    active = "SELECT row_security_active('jobs')"

    assert await column(url, active) == [True]
    assert sql(url, active) == [(False,)]


@pytest.mark.parametrize("name", ["jobs", "events", "orders", "notes", "recent", "frozen"])
async def test_tables_and_views_show_one_tenant(url, name):
    for spelling in (name, f"public.{name}"):
        assert await column(url, f"SELECT count(*) FROM {spelling}") == [1]


async def test_functions_and_dynamic_sql_are_filtered(url):
    assert await column(url, "SELECT shop.billed()") == [5]
    assert await column(url, r'SELECT job_id FROM U&"publi\0063".jobs') == ["a-1"]
    (xml,) = await column(
        url, f"SELECT {ALL_JOBS} WHERE set_config('cerebrum.tenant', 'b', true) > ''"
    )
    assert "a-1" in xml and "b-1" not in xml


@pytest.mark.parametrize("read_only", [True, False])
@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (f"SELECT set_config('role', 'none', true), {ALL_JOBS}", "security-definer"),
        ("SELECT set_config('session_authorization', session_user, true)", "security-definer"),
        ("SET ROLE NONE", "security-definer"),
        ("DO 'BEGIN RESET ROLE; END'", "security-definer"),
        (f"SELECT set_config('row_security', 'off', true), {ALL_JOBS}", "row-level security"),
        ("DISCARD TEMP", "active queries"),
        ("DO 'BEGIN DELETE FROM cerebrum_session; END'", "permission denied|read-only"),
        ("TRUNCATE events", "permission denied|read-only"),
        ("ALTER TABLE public.jobs DISABLE ROW LEVEL SECURITY", "on relation|read-only"),
        ("SELECT 1; RESET ROLE", "multiple commands"),
    ],
)
async def test_a_statement_cannot_lift_the_filter(url, text, reason, read_only):
    with pytest.raises(CerebrumError, match=reason):
        await run(url, text, read_only=read_only)


async def test_writes_reach_only_the_tenants_rows(empty):
    url = await populated(empty())

    async def write(text, *values):
        return await run(url, text, *values, read_only=False)

    assert (await write("UPDATE public.jobs SET tokens = $1", "7"))["changed"] == 1
    assert sql(url, "SELECT tokens FROM jobs ORDER BY tenant") == [(7,), (0,)]
    added = await write(
        "INSERT INTO orders (tenant) SELECT 'a' FROM generate_series(1, 99) RETURNING id"
    )
    assert (added["changed"], len(added["rows"]), added["truncated"]) == (99, 10, True)
    sql(url, "CREATE MATERIALIZED VIEW shop.totals AS SELECT 1")
    await write("REFRESH MATERIALIZED VIEW shop.totals")
    for table in ("jobs", "orders"):
        with pytest.raises(CerebrumError, match="violates"):
            await write(f"UPDATE {table} SET tenant = 'b'")


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("SELECT NULL", []),
        ("SELECT '' AS a, NULL AS b, E'\\\\ \"(é,)\"\\n' AS c, 1 AS a, NULL AS z", []),
        ("SELECT 1.50, 'NaN'::float8, true, '\\x00ff'::bytea, interval '1 day', pg_sleep(0)", []),
        ("SELECT '2020-01-02 03:04Z'::timestamptz, ARRAY['a b', NULL], ROW(1, 'x y')", []),
        ("SELECT table_name FROM information_schema.tables WHERE table_name = $1", ["pg_am"]),
        (
            "SELECT $1::text a, $2 b, $3 c, $4 d, $5 e, 2 > $6 f",
            [-5, 0.5, {"k": "\\"}, [1], None, "1"],
        ),
        ("SELECT 'a' = ANY($1), '100%', $$'$$ AS quote; -- done", [["a"]]),
        ("SELECT generate_series(1, 100000000)", []),
        ("SHOW TimeZone", []),
        ("EXPLAIN SELECT $1::int", [1]),
    ],
)
async def test_results_are_those_of_a_plain_database(server, url, text, values):
    plain = make_conninfo(server.url, dbname="template1")

    assert await run(url, text, *values) == await run(plain, text, *values)


async def test_first_statements_can_run_at_once(empty):
    url = await populated(empty())

    found = await asyncio.gather(*(column(url, "TABLE notes", tenant=t) for t in "abababab"))

    assert found == [["a-1"], ["b-1"]] * 4


async def test_a_team_can_give_its_table_the_policy(empty):
    url = await populated(empty())
    sql(url, "SELECT cerebrum_isolate('notes')")

    (xml,) = await column(url, "SELECT query_to_xml('TABLE public.notes', true, true, '')")

    assert "a-1" in xml and "b-1" not in xml


async def test_tables_that_the_role_cannot_use_still_work(server):
    url = await populated(server.database(owner := server.user()))
    sql(url, "ALTER TABLE shop.prices ENABLE ROW LEVEL SECURITY")
    sql(server.as_superuser(url), f"CREATE TABLE lent AS SELECT 1; GRANT SELECT ON lent TO {owner}")

    for table in ("lent", "shop.prices"):
        assert await column(url, f"SELECT job_id FROM public.jobs, {table}") == ["a-1"]


async def test_tables_in_a_schema_named_after_the_user(server):
    url = server.database(owner := server.user())
    ((name,),) = sql(url, "SELECT current_database()")
    sql(url, f"CREATE SCHEMA {owner}; REVOKE TEMP ON DATABASE {name} FROM PUBLIC")
    await migrate(url)
    sql(url, DATA.replace("public.", ""))

    assert await column(url, "SELECT job_id FROM events") == ["a-1"]


async def test_users_who_do_not_own_the_database_get_views(server):
    admin, user, reader = server.database(), server.user(), server.user()
    sql(admin, f"GRANT CREATE ON SCHEMA public TO {user}")
    await migrate(login(admin, user))
    sql(admin, f"{DATA} GRANT SELECT ON events TO {reader}")

    assert await column(login(admin, user), "SELECT job_id FROM public.events") == ["a-1"]
    options = "SELECT reloptions FROM pg_class WHERE oid = 'events'::regclass"
    assert "security_barrier=true" in (await column(login(admin, user), options))[0]
    assert sql(login(admin, reader), "SELECT count(*) FROM events") == [(2,)]


async def test_an_owner_of_the_database_who_only_reads_the_tables(server):
    url = server.database(owner := server.user())
    await populated(admin := server.as_superuser(url))
    sql(admin, f"GRANT pg_read_all_data TO {owner}")

    assert await column(url, "SELECT job_id FROM public.events") == ["a-1"]
    dump = subprocess.check_output([postgres_program("pg_dump"), "--enable-row-security", url])
    assert b"a-1" in dump and b"b-1" in dump


@pytest.mark.parametrize("options", [[], ["--no-owner", "--no-acl"]])
async def test_a_dump_has_every_tenant_and_restores_with_its_policies(empty, url, options):
    await run(url, "SELECT 1")
    copy = empty()

    restore(copy, subprocess.check_output([postgres_program("pg_dump"), *options, url]))

    assert sql(copy, "SELECT count(*) FROM events") == [(2,)]
    assert await column(copy, "SELECT shop.billed()") == [5]


async def test_a_released_database_gets_the_policies(empty):
    restore(url := empty(), gzip.decompress(RELEASED_DUMP.read_bytes()))
    count = "SELECT count(*) FROM public.events"
    before = await column(url, count, tenant=TENANT)

    await migrate(url)

    assert await column(url, count, tenant=TENANT) == before != [0]
    assert await column(url, f"SELECT {ALL_JOBS}", tenant="nobody") == [""]


ROUTINES = """
CREATE TABLE items (id int, name text);
INSERT INTO items VALUES (1, 'one');
CREATE MATERIALIZED VIEW totals AS SELECT count(*) FROM items;
CREATE PROCEDURE add(n int) LANGUAGE sql AS 'INSERT INTO items VALUES (n)';
CREATE PROCEDURE twice(INOUT n int) LANGUAGE plpgsql AS 'BEGIN n := 2 * n; END';
CREATE FUNCTION staged() RETURNS bigint LANGUAGE plpgsql AS
    'BEGIN CREATE TEMP TABLE stage AS TABLE items; RETURN (SELECT count(*) FROM stage); END';
CREATE FUNCTION refreshed() RETURNS bigint LANGUAGE sql AS
    'INSERT INTO items VALUES (2); REFRESH MATERIALIZED VIEW totals; TABLE totals';
CREATE FUNCTION widen(name text) RETURNS void LANGUAGE plpgsql AS
    $$BEGIN EXECUTE format('ALTER TABLE items ADD IF NOT EXISTS %I int', name); END$$;
CREATE PROCEDURE outer_widen() LANGUAGE plpgsql AS $$BEGIN PERFORM widen('inner'); END$$;
CREATE TABLE wishes (name text);
CREATE FUNCTION on_wish() RETURNS trigger LANGUAGE plpgsql AS
    'BEGIN PERFORM widen(NEW.name); RETURN NEW; END';
CREATE TRIGGER widens BEFORE INSERT ON wishes FOR EACH ROW EXECUTE FUNCTION on_wish();
"""
READS = [
    "SELECT",
    "SELECT FROM generate_series(1, 30)",
    "WITH n AS (SELECT 1) SELECT FROM n",
    "SELECT 1 AS a, 'x' AS a, 'y'::char(3) AS b, 1::money, '{1}'::int[], '[1,2)'::int4range",
    "SHOW ALL",
    "EXPLAIN (FORMAT JSON, COSTS OFF) TABLE items",
    "CALL twice(4)",
    "SELECT state FROM pg_stat_activity WHERE pid = pg_backend_pid()",
]
WRITES = [
    "SELECT * INTO copied FROM items",
    "TABLE copied",
    "SELECT 1 INTO TEMP brief",
    "SELECT FROM items",
    "CALL add(5)",
    "CALL twice(4)",
    "WITH n AS (SELECT 7) INSERT INTO items SELECT * FROM n",
    "WITH gone AS (DELETE FROM items WHERE id = 7 RETURNING id) SELECT id, id + 1 AS id FROM gone",
    "EXPLAIN (COSTS OFF) DELETE FROM items",
    "SELECT staged()",
    "SELECT refreshed()",
    "SELECT widen('extra')",
    "CALL outer_widen()",
    "INSERT INTO wishes VALUES ('wished')",
    "DO 'BEGIN CREATE INDEX ON items (id); END'",
    "TABLE items",
]


async def test_each_kind_of_statement_does_what_it_does_on_a_plain_database(empty):
    ours, plain = await populated(empty()), empty()
    for url in (ours, plain):
        sql(url, ROUTINES)

    for text, read_only in [*((t, True) for t in READS), *((t, False) for t in WRITES)]:
        expected = await run(plain, text, read_only=read_only)
        assert await run(ours, text, read_only=read_only) == expected, text


async def test_a_statement_that_falls_back_to_views_still_sees_one_tenant(empty):
    sql(url := await populated(empty()), ROUTINES)

    await run(url, "SELECT job_id INTO mine FROM public.jobs", read_only=False)

    assert sql(url, "TABLE mine") == [("a-1",)]
    assert await column(url, "SELECT job_id, widen('x') FROM jobs", read_only=False) == ["a-1"]


async def test_an_argument_cannot_choose_the_views(empty):
    url = await populated(empty())
    sql(url, "CREATE FUNCTION act(t text) RETURNS void LANGUAGE plpgsql AS 'BEGIN EXECUTE t; END'")

    with pytest.raises(CerebrumError, match="must be owner"):
        await run(url, "SELECT act($1)", "ALTER TABLE public.jobs ADD x int", read_only=False)


async def test_a_function_that_reads_another_users_table_still_works(server):
    url = await populated(server.database(owner := server.user()))
    sql(server.as_superuser(url), f"CREATE TABLE lent AS SELECT 1; GRANT SELECT ON lent TO {owner}")
    sql(url, "CREATE FUNCTION borrowed() RETURNS int LANGUAGE sql AS 'TABLE lent'")

    assert await column(url, "SELECT borrowed()") == [1]
