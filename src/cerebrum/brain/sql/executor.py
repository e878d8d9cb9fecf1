"""Run a capability's SQL for one tenant, within its time and row limits."""

import asyncio
import json
import math
from contextlib import aclosing
from dataclasses import replace
from datetime import date, time
from decimal import Decimal
from typing import Any

import psycopg
from psycopg.adapt import Transformer
from psycopg.rows import dict_row
from psycopg.types.json import Jsonb

from cerebrum.brain.sql import fallback, isolation, session
from cerebrum.brain.sql.isolation import SqlConnection, SqlStatement
from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.store.database import Row
from cerebrum.store.pooler import connect_once, use_schema

_SET_UP_S = 20
_MAX_TIMEOUT_MS = 2**31 - 1


async def execute(statement: SqlStatement, url: str) -> dict[str, Any]:
    """Run the statement on a new connection, so that nothing it sets outlives it."""
    try:
        connection = await connect_once(url, row_factory=dict_row)
    except psycopg.ProgrammingError:
        raise CerebrumError(ErrorCode.INVALID_CONFIG, "its `url` is not a Postgres URL.") from None
    except psycopg.Error as error:
        raise CerebrumError(ErrorCode.SERVICE_UNREACHABLE, f"Postgres says: {error}") from None
    try:
        async with asyncio.timeout(statement.timeout_s + _SET_UP_S):
            return await _run_isolated(connection, statement)
    except (psycopg.errors.QueryCanceled, TimeoutError):
        message = f"its statement took over {statement.timeout_s:g} s, its timeout_s."
        raise CerebrumError(ErrorCode.TARGET_TIMEOUT, message) from None
    except psycopg.Error as error:
        reason = error.diag.message_primary or error
        raise CerebrumError(ErrorCode.TARGET_FAILED, f"Postgres says: {reason}") from None
    finally:
        await connection.close()


async def _run_isolated(connection: SqlConnection, statement: SqlStatement) -> dict[str, Any]:
    """Run it under the row policies if their role can, and otherwise behind temporary views."""
    await use_schema(connection, statement.schema)
    policies = await fallback.grant_rights(connection)
    policies = policies and not await fallback.needs_user(connection, statement.text)
    await connection.commit()
    if policies:
        try:
            return await _run(connection, statement, policies=True)
        except psycopg.errors.InsufficientPrivilege as refusal:
            await connection.rollback()
            if not await fallback.routine_needs_user(connection, statement.text, refusal):
                raise
    return await _run(connection, statement, policies=False)


async def _run(
    connection: SqlConnection, statement: SqlStatement, *, policies: bool
) -> dict[str, Any]:
    reset = None if statement.read_only else await session.reset_script(connection)
    await use_schema(connection, statement.schema)
    text = await isolation.create_views(connection, statement, policies)
    values = [Jsonb(value) if isinstance(value, dict) else value for value in statement.values]
    await connection.execute(
        "SELECT set_config('statement_timeout', %s, true), set_config('cerebrum.tenant', %s, true)",
        [str(min(math.ceil(statement.timeout_s * 1000), _MAX_TIMEOUT_MS)), statement.tenant],
    )
    run = isolation.run_under_policies if policies else _run_directly
    rows, count = await run(connection, replace(statement, text=text, values=values))
    kept = json.loads(json.dumps(rows[: statement.max_rows], default=_to_json), parse_constant=str)
    result = {"rows": kept, "truncated": len(rows) > statement.max_rows}
    if not statement.read_only:
        if reset:
            await connection.execute(reset)
        await connection.commit()
        result["changed"] = count
    return result


async def _run_directly(
    connection: SqlConnection, statement: SqlStatement
) -> tuple[list[Row], int]:
    cursor, text = psycopg.AsyncRawCursor(connection), statement.text.encode()
    # Both `describe` and `stream` refuse a second statement, which could end the transaction.
    if not statement.read_only:
        await isolation.describe(connection, Transformer(connection), statement)
        await cursor.execute(text, statement.values)
        rows = await cursor.fetchmany(statement.max_rows + 1) if cursor.description else []
        return rows, cursor.rowcount
    await connection.execute("SET TRANSACTION READ ONLY")
    rows = []
    async with aclosing(cursor.stream(text, statement.values)) as stream:  # type: ignore[type-var]
        async for row in stream:
            rows.append(row)
            if len(rows) > statement.max_rows:
                break
    return rows, len(rows)


def _to_json(value: object) -> object:
    if isinstance(value, Decimal) and value.is_finite():
        return int(value) if value == value.to_integral_value() else float(value)
    if isinstance(value, date | time):
        return value.isoformat()
    return value.hex() if isinstance(value, bytes) else str(value)
