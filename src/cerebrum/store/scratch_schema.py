"""A temporary schema with all the tables, which keeps replays apart from real jobs."""

import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import quote, urlsplit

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
        url = _url_with_schema(real.url, name)
        async with Database(url, retry_forever=False, size=10) as database:
            # A pooler may drop the option, and the replay would then write among real jobs.
            if await database.row("SELECT current_schema() AS name") != {"name": name}:
                message = (
                    "Postgres ignored the `options` of DATABASE_URL. Connect without a pooler."
                )
                raise InputError(ErrorCode.INVALID_CONFIG, message)
            await migrate(url)
            yield database
    finally:
        await _drop(real, name)


def _url_with_schema(url: str, schema: str) -> str:
    given = psycopg.conninfo.conninfo_to_dict(url).get("options") or ""
    options = f"{given} -c search_path={schema}".strip()
    if "://" not in url:
        return psycopg.conninfo.make_conninfo(url, options=options)
    return f"{url}{'&' if urlsplit(url).query else '?'}options={quote(options, safe='')}"


async def _drop(database: Database, name: str) -> None:
    statement = sql.SQL("DROP SCHEMA IF EXISTS {} CASCADE").format(sql.Identifier(name))
    await database.rows(statement.as_string())
