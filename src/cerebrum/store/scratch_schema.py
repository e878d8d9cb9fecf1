"""A temporary schema with all the tables, which keeps replays apart from real jobs."""

import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import psycopg
from psycopg import sql

from cerebrum.errors import ErrorCode, InputError
from cerebrum.store.database import Database
from cerebrum.store.migrate import migrate

_PREFIX = "cerebrum_eval_"
_ABANDONED_S = 2 * 24 * 3600


@asynccontextmanager
async def scratch_database(real: Database) -> AsyncIterator[Database]:
    name = f"{_PREFIX}{int(time.time())}_{secrets.token_hex(4)}"
    for row in await real.rows(
        "SELECT nspname FROM pg_namespace WHERE nspname ~ %s AND nspname < %s"
        " AND pg_has_role(nspowner, 'USAGE')",
        [f"^{_PREFIX}[0-9]+_[0-9a-f]{{8}}$", f"{_PREFIX}{int(time.time()) - _ABANDONED_S}"],
    ):
        await _drop(real, row["nspname"])
    try:
        await real.rows(sql.SQL("CREATE SCHEMA {}").format(sql.Identifier(name)).as_string())
    except psycopg.errors.InsufficientPrivilege:
        message = "A replay needs a schema of its own. Grant this user CREATE on the database."
        raise InputError(ErrorCode.INVALID_CONFIG, message) from None
    try:
        await migrate(real.url, name)
        async with Database(real.url, retry_forever=False, size=10, schema=name) as database:
            yield database
    finally:
        await _drop(real, name)


async def _drop(database: Database, name: str) -> None:
    statement = sql.SQL("DROP SCHEMA IF EXISTS {} CASCADE").format(sql.Identifier(name))
    await database.rows(statement.as_string())
