"""Apply the numbered files in `migrations/`. Never edit a released one: add a new file."""

from importlib import resources

import psycopg

from cerebrum.errors import ErrorCode, InputError
from cerebrum.store.pooler import connect_once, use_schema

_LOCK = 0x63657265  # Several workers may start at once.


async def migrate(url: str, schema: str | None = None) -> None:
    folder = resources.files("cerebrum.store") / "migrations"
    scripts = {int(file.name.partition("_")[0]): file for file in folder.iterdir()}
    assert len(scripts) == len([*folder.iterdir()]), "two migrations share a number"
    async with await connect_once(url) as connection:
        await use_schema(connection, schema)
        await connection.execute("SELECT pg_advisory_xact_lock(%s)", [_LOCK])
        await connection.execute(
            "CREATE TABLE IF NOT EXISTS cerebrum_migrations"
            " (number integer PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())"
        )
        cursor = await connection.execute("SELECT number FROM cerebrum_migrations")
        applied = {number for (number,) in await cursor.fetchall()}
        if newer := applied - scripts.keys():
            raise InputError(
                ErrorCode.INVALID_CONFIG,
                f"The database has migration {max(newer)}, from a newer Cerebrum. Upgrade.",
            )
        for number in sorted(scripts.keys() - applied):
            try:
                await connection.execute(scripts[number].read_bytes())
            except psycopg.ProgrammingError as error:
                raise InputError(
                    ErrorCode.INVALID_CONFIG,
                    f"Migration {scripts[number].name} failed: {error}. "
                    "Give Cerebrum a database of its own, in which it may create tables.",
                ) from None
            await connection.execute("INSERT INTO cerebrum_migrations VALUES (%s)", [number])
