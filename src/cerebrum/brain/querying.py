"""Running a capability's SQL, within its limits and for one tenant."""

from __future__ import annotations

import asyncio
import json
import math
from contextlib import aclosing
from dataclasses import dataclass, replace
from datetime import date, time
from decimal import Decimal
from typing import Any

import psycopg
from psycopg import sql
from psycopg.rows import dict_row
from psycopg.types.json import Jsonb

from cerebrum.brain.sql_text import through_views
from cerebrum.errors import CerebrumError
from cerebrum.store.database import Row

_CONNECT_S = 10
_LONGEST_MS = 2**31 - 1
# Without the barrier a statement's conditions can run on others' rows, and errors quote them.
_VIEW = "CREATE TEMP VIEW {} WITH (security_barrier) AS SELECT * FROM {} WHERE {} {}"
_Connection = psycopg.AsyncConnection[Row]


@dataclass(frozen=True)
class Statement:
    sql: str
    values: dict[str, Any]
    tenant: str
    read_only: bool
    max_rows: int
    timeout_s: float


async def execute(statement: Statement, url: str) -> dict[str, Any]:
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
            return await _run(connection, await _confined(connection, statement))
    except (psycopg.errors.QueryCanceled, TimeoutError):
        message = f"its statement took over {statement.timeout_s:g} s, its timeout_s."
        raise CerebrumError("target_timeout", message) from None
    except psycopg.Error as error:
        said = error.diag.message_primary or error
        raise CerebrumError("target_failed", f"Postgres says: {said}") from None
    finally:
        await connection.close()


async def _confined(connection: _Connection, statement: Statement) -> Statement:
    hidden = await _hide_other_tenants(connection, statement.tenant)
    await connection.execute(
        "SELECT set_config('statement_timeout', %s, true), set_config('cerebrum.tenant', %s, true)",
        [str(min(math.ceil(statement.timeout_s * 1000), _LONGEST_MS)), statement.tenant],
    )
    if statement.read_only:
        await connection.execute("SET TRANSACTION READ ONLY")
    return replace(statement, sql=through_views(statement.sql, hidden))


async def _hide_other_tenants(connection: _Connection, tenant: str) -> set[tuple[str, str]]:
    """A temporary view is found before the table of its name, even if the SQL forgets to filter.

    Gives each table's schema and name. There are none in a database that is not Cerebrum's.
    """
    found = await connection.execute(
        """SELECT nspname AS schema, relname, bool_or(attname = 'tenant') AS by_tenant,
               relkind IN ('r', 'p') AS is_table
           FROM pg_class
           JOIN pg_attribute ON attrelid = pg_class.oid
           JOIN pg_namespace ON pg_namespace.oid = relnamespace
           WHERE relkind IN ('r', 'p', 'v', 'm') AND attname IN ('tenant', 'job_id')
             AND relnamespace =
                 (SELECT relnamespace FROM pg_class WHERE oid = to_regclass('cerebrum_migrations'))
           GROUP BY nspname, relname, relkind"""
    )
    tables = await found.fetchall()
    own = sql.SQL("tenant = {}").format(tenant)
    views = [
        sql.SQL(_VIEW).format(
            sql.Identifier(table["relname"]),
            sql.Identifier(table["schema"], table["relname"]),
            own
            if table["by_tenant"]
            else sql.SQL("job_id::text IN (SELECT job_id FROM {} WHERE {})").format(
                sql.Identifier(table["schema"], "jobs"), own
            ),
            sql.SQL("WITH CHECK OPTION" if table["is_table"] else ""),
        )
        for table in tables
    ]
    await connection.execute(sql.SQL(";").join(views))
    return {(table["schema"], table["relname"]) for table in tables}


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
