"""Migrations on a real Postgres."""

import asyncio
import re
from importlib import resources

import psycopg
from psycopg.conninfo import make_conninfo

from cerebrum.store.migrate import migrate
from tests.support.engine import unique
from tests.support.quick_stack import sql


async def test_workers_that_start_at_once_apply_each_migration_once(shared_engine):
    name = unique("empty")
    sql(shared_engine.stack, f"CREATE DATABASE {name}")
    url = make_conninfo(shared_engine.stack.database_url, dbname=name)

    await asyncio.gather(*(migrate(url) for _ in range(8)))

    files = (resources.files("cerebrum.store") / "migrations").iterdir()
    with psycopg.connect(url) as connection:
        applied = connection.execute("SELECT number FROM cerebrum_migrations ORDER BY 1").fetchall()
    assert [number for (number,) in applied] == sorted(int(file.name[:4]) for file in files)


async def test_every_table_that_holds_tenants_data_has_row_security(shared_engine):
    unsecured = shared_engine.sql(
        "SELECT tablename FROM pg_tables WHERE schemaname = 'public' AND NOT rowsecurity"
    )
    migrations = (resources.files("cerebrum.store") / "migrations").iterdir()
    # Other tests add tables of their own to this database.
    own = {name for file in migrations for name in re.findall(r"TABLE (\w+) \(", file.read_text())}

    assert own & {row["tablename"] for row in unsecured} == {
        "knowledge_revision",
        "repeated_steps",
        "routing_registries",
    }
