"""Running a capability's SQL, within its limits and for one tenant."""

from __future__ import annotations

import asyncio
import json
import math
from contextlib import aclosing
from dataclasses import dataclass
from datetime import date, time
from decimal import Decimal
from typing import Any

import psycopg
from psycopg import sql
from psycopg.rows import dict_row
from psycopg.types.json import Jsonb

from cerebrum.errors import CerebrumError
from cerebrum.store.database import Row

_CONNECT_S = 10
_LONGEST_MS = 2**31 - 1
_Connection = psycopg.AsyncConnection[Row]


@dataclass(frozen=True)
class Statement:
    sql: str
    values: dict[str, Any]
    tenant: str
    read_only: bool
    max_rows: int
    timeout_s: float


async def execute(statement: Statement, url: str, *, is_ours: bool) -> dict[str, Any]:
    """On a connection of its own, so that nothing it sets outlives it."""
    try:
        connection = await psycopg.AsyncConnection.connect(
            url, row_factory=dict_row, connect_timeout=_CONNECT_S, client_encoding="UTF8"
        )
    except psycopg.ProgrammingError:
        raise CerebrumError("invalid_config", "its `url` is not a Postgres URL.") from None
    except psycopg.Error as error:
        raise CerebrumError("service_unreachable", f"Postgres says: {error}") from None
    try:
        async with asyncio.timeout(statement.timeout_s + 2 * _CONNECT_S):
            await _confine(connection, statement, is_ours)
            return await _run(connection, statement)
    except (psycopg.errors.QueryCanceled, TimeoutError):
        message = f"its statement took over {statement.timeout_s:g} s, its timeout_s."
        raise CerebrumError("target_timeout", message) from None
    except psycopg.Error as error:
        said = error.diag.message_primary or error
        raise CerebrumError("target_failed", f"Postgres says: {said}") from None
    finally:
        await connection.close()


async def _confine(connection: _Connection, statement: Statement, is_ours: bool) -> None:
    if is_ours:
        await _hide_other_tenants(connection, statement.tenant)
    await connection.execute(
        "SELECT set_config('statement_timeout', %s, true), set_config('cerebrum.tenant', %s, true)",
        [str(min(math.ceil(statement.timeout_s * 1000), _LONGEST_MS)), statement.tenant],
    )
    if statement.read_only:
        await connection.execute("SET TRANSACTION READ ONLY")


async def _hide_other_tenants(connection: _Connection, tenant: str) -> None:
    """A temporary view is found before the table of its name, even if the SQL forgets to filter."""
    found = await connection.execute(
        """SELECT current_schema() AS schema, relname, bool_or(attname = 'tenant') AS by_tenant
           FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid
           WHERE relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = current_schema())
             AND relkind IN ('r', 'p') AND attname IN ('tenant', 'job_id')
           GROUP BY relname"""
    )
    own = sql.SQL("tenant = {}").format(tenant)
    views = [
        sql.SQL("CREATE TEMP VIEW {} AS SELECT * FROM {} WHERE {} WITH CHECK OPTION").format(
            sql.Identifier(table["relname"]),
            sql.Identifier(table["schema"], table["relname"]),
            own
            if table["by_tenant"]
            else sql.SQL("job_id::text IN (SELECT job_id FROM {} WHERE {})").format(
                sql.Identifier(table["schema"], "jobs"), own
            ),
        )
        for table in await found.fetchall()
    ]
    await connection.execute(sql.SQL(";").join(views))


async def _run(connection: _Connection, statement: Statement) -> dict[str, Any]:
    values = {k: Jsonb(v) if isinstance(v, dict) else v for k, v in statement.values.items()}
    cursor, text, most = connection.cursor(), statement.sql.encode(), statement.max_rows
    rows: list[Row] = []
    changed = {}
    # Both ways refuse a second statement, which could end the read-only transaction.
    if statement.read_only:
        async with aclosing(cursor.stream(text, values)) as stream:  # type: ignore[type-var]
            async for row in stream:
                rows.append(row)
                if len(rows) > most:
                    break
    else:
        await cursor.execute(text, values, prepare=True)
        rows = await cursor.fetchmany(most + 1) if cursor.description else []
        changed["changed"] = cursor.rowcount
        await connection.commit()
    plain = json.loads(json.dumps(rows[:most], default=_plain), parse_constant=str)
    return {"rows": plain, "truncated": len(rows) > most, **changed}


def _plain(value: object) -> object:
    if isinstance(value, Decimal) and value.is_finite():
        return int(value) if value == value.to_integral_value() else float(value)
    if isinstance(value, date | time):
        return value.isoformat()
    return value.hex() if isinstance(value, bytes) else str(value)
