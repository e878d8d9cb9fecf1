"""Connections to Postgres."""

from __future__ import annotations

import asyncio
import logging
import math
import time
from collections.abc import Mapping, Sequence
from typing import Any, LiteralString

import psycopg
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool

from cerebrum.errors import CerebrumError, InputError
from cerebrum.urls import masked

Row = dict[str, Any]
Params = Sequence[Any] | Mapping[str, Any]

_log = logging.getLogger(__name__)
_WAIT_S = 3
_PROGRAM_LIMIT = "54"


class Database:
    """A `patient` one waits out an outage, so every statement must be safe to repeat."""

    def __init__(self, url: str, *, patient: bool, size: int = 1) -> None:
        try:
            psycopg.conninfo.conninfo_to_dict(url)
        except psycopg.ProgrammingError:
            raise InputError("invalid_config", "DATABASE_URL is not a Postgres URL.") from None
        self.url = url
        self._patient = patient
        self._failed_at = -math.inf
        self._pool: AsyncConnectionPool[psycopg.AsyncConnection[Row]] = AsyncConnectionPool(
            url,
            kwargs={
                "autocommit": True,
                "row_factory": dict_row,
                "connect_timeout": 10,
                "client_encoding": "UTF8",
            },
            min_size=1,
            max_size=size,
            open=False,
            timeout=_WAIT_S if patient else 15,
            # Its own back-off grows without bound; giving up makes the next request try at once.
            reconnect_timeout=_WAIT_S,
        )

    async def __aenter__(self) -> Database:
        await self._pool.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._pool.close()

    @property
    def steady_s(self) -> float:
        """How long it is since Postgres last failed to answer."""
        return time.monotonic() - self._failed_at

    async def rows(self, sql: LiteralString, params: Params = ()) -> list[Row]:
        failures = 0
        while True:
            try:
                async with self._pool.connection() as connection:
                    cursor = await connection.execute(sql, params)
                    return await cursor.fetchall() if cursor.description else []
            except psycopg.OperationalError as error:
                failures += 1
                if (error.sqlstate or "").startswith(_PROGRAM_LIMIT):
                    raise
                self._failed_at = time.monotonic()
                # Even an impatient caller outlives a restart, which breaks its one connection.
                if not self._patient and failures > 1:
                    message = f"Cannot reach Postgres at {masked(self.url)}: {error}"
                    raise CerebrumError("service_unreachable", message) from None
                if failures == 2:
                    _log.warning("Waiting for Postgres: %s", error)
                await asyncio.sleep(min(1.0, 0.02 * failures))

    async def row(self, sql: LiteralString, params: Params = ()) -> Row | None:
        return next(iter(await self.rows(sql, params)), None)
