"""The pool of connections to Postgres, and the base class of the stores that use it."""

import asyncio
import logging
import math
import time
from collections.abc import Mapping, Sequence
from typing import Any, LiteralString, Self
from weakref import WeakSet

import psycopg
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool

from cerebrum.errors import CerebrumError, ErrorCode, InputError
from cerebrum.store.pooler import AnyConnection, is_behind_pooler
from cerebrum.util.urls import mask

Row = dict[str, Any]
Params = Sequence[Any] | Mapping[str, Any]

_log = logging.getLogger(__name__)
_WAIT_S = 3
_LIMIT_EXCEEDED_SQLSTATE = "54"
_SET = "SELECT set_config(%s, %s, %s)"


class Database:
    """A connection pool that retries after an outage, so each statement must be safe to repeat.

    Behind a pooler it keeps nothing in a session: no prepared statement, and no setting.
    """

    def __init__(
        self,
        url: str,
        *,
        retry_forever: bool,
        size: int = 1,
        read_only: bool = False,
        schema: str | None = None,
    ) -> None:
        try:
            psycopg.conninfo.conninfo_to_dict(url)
        except psycopg.ProgrammingError:
            raise InputError(
                ErrorCode.INVALID_CONFIG, "DATABASE_URL is not a Postgres URL."
            ) from None
        self.url = url
        self.schema = schema
        self._read_only = read_only
        self._behind_pooler: WeakSet[AnyConnection] = WeakSet()
        self._retry_forever = retry_forever
        self._failed_at = -math.inf
        self._pool: AsyncConnectionPool[psycopg.AsyncConnection[Row]] = AsyncConnectionPool(
            url,
            kwargs={
                "autocommit": True,
                "row_factory": dict_row,
                "connect_timeout": 10,
                "client_encoding": "UTF8",
            },
            configure=self._configure,
            min_size=1,
            max_size=size,
            open=False,
            timeout=_WAIT_S if retry_forever else 15,
            # The pool's back-off is unbounded. After it gives up, the next request tries at once.
            reconnect_timeout=_WAIT_S,
        )

    async def __aenter__(self) -> Self:
        await self._pool.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._pool.close()

    @property
    def seconds_since_failure(self) -> float:
        """The seconds since Postgres last failed to answer."""
        return time.monotonic() - self._failed_at

    @property
    def is_congested(self) -> bool:
        """Whether a statement is waiting for a connection."""
        return self._pool.get_stats()["requests_waiting"] > 0

    async def rows(self, sql: LiteralString, params: Params = ()) -> list[Row]:
        failures = 0
        while True:
            try:
                async with self._pool.connection() as connection:
                    if (self._read_only or self.schema) and connection in self._behind_pooler:
                        async with connection.transaction():
                            await self._apply_settings(connection, local=True)
                            return await _fetch(connection, sql, params)
                    return await _fetch(connection, sql, params)
            except psycopg.OperationalError as error:
                failures += 1
                if (error.sqlstate or "").startswith(_LIMIT_EXCEEDED_SQLSTATE):
                    raise
                self._failed_at = time.monotonic()
                # Always retry once, because a restart of Postgres breaks the pooled connection.
                if not self._retry_forever and failures > 1:
                    message = f"Cannot reach Postgres at {mask(self.url)}: {error}"
                    raise CerebrumError(ErrorCode.SERVICE_UNREACHABLE, message) from None
                if failures == 2:
                    _log.warning("Waiting for Postgres: %s", error)
                await asyncio.sleep(min(1.0, 0.02 * failures))

    async def row(self, sql: LiteralString, params: Params = ()) -> Row | None:
        return next(iter(await self.rows(sql, params)), None)

    async def value(self, sql: LiteralString, params: Params = ()) -> Any | None:
        """Return the first column of the first row, or None if there is no row."""
        row = await self.row(sql, params)
        return next(iter(row.values())) if row else None

    async def _configure(self, connection: AnyConnection) -> None:
        if await is_behind_pooler(connection):
            self._behind_pooler.add(connection)
            connection.prepare_threshold = None
        else:
            await self._apply_settings(connection, local=False)

    async def _apply_settings(self, connection: AnyConnection, *, local: bool) -> None:
        """Apply `schema` and `read_only` to the session, or if `local` to the transaction."""
        if self.schema:
            await connection.execute(_SET, ["search_path", self.schema, local])
        if self._read_only:
            name = "transaction_read_only" if local else "default_transaction_read_only"
            await connection.execute(_SET, [name, "on", local])


async def _fetch(connection: AnyConnection, sql: LiteralString, params: Params) -> list[Row]:
    cursor = await connection.execute(sql, params)
    return await cursor.fetchall() if cursor.rownumber is not None else []


class Repository:
    """A group of related queries on one database."""

    def __init__(self, database: Database) -> None:
        self._database = database
