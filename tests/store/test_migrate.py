"""Migrations on a real Postgres."""

import asyncio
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
