"""Connections that may pass through a pooler, which lends one server session to many clients."""

from typing import Any

import psycopg
from psycopg import sql
from psycopg.rows import tuple_row

AnyConnection = psycopg.AsyncConnection[Any]


async def connect_once(url: str, **options: Any) -> AnyConnection:
    """Open a connection for a few transactions. It prepares no statement."""
    return await psycopg.AsyncConnection.connect(
        url, connect_timeout=10, client_encoding="UTF8", prepare_threshold=None, **options
    )


async def is_behind_pooler(connection: AnyConnection) -> bool:
    """Whether the session may be shared. A pooler gives a made-up process id at login."""
    cursor = await connection.cursor(row_factory=tuple_row).execute("SELECT pg_backend_pid()")
    return await cursor.fetchone() != (connection.info.backend_pid,)


async def use_schema(connection: AnyConnection, schema: str | None) -> None:
    """Look names up in this schema, if one is given, until the transaction ends."""
    if schema:
        await connection.execute(sql.SQL("SET LOCAL search_path = {}").format(schema))
