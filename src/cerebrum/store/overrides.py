"""Tenants' overrides, and the record of every change to them."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime

from pydantic import BaseModel

from cerebrum.store.database import Database


class Override(BaseModel):
    tenant: str
    scenario_id: str
    source: str
    set_by: str
    set_at: datetime


class Change(BaseModel):
    tenant: str
    scenario_id: str
    changed_by: str
    changed_at: datetime
    before: str | None
    after: str | None


class Overrides:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def sources(self, tenant: str, scenario_ids: Iterable[str]) -> dict[str, str]:
        rows = await self._database.rows(
            "SELECT scenario_id, source FROM overrides WHERE tenant = %s AND scenario_id = ANY(%s)",
            [tenant, list(scenario_ids)],
        )
        return {row["scenario_id"]: row["source"] for row in rows}

    async def change(self, tenant: str, scenario_id: str, source: str | None, by: str) -> bool:
        """Store an override, or with None remove it. False if that is how things stood."""
        rows = await self._database.rows(
            "SELECT change_override(%s, %s, %s, %s) AS changed", [tenant, scenario_id, source, by]
        )
        return bool(rows[0]["changed"])

    async def find(self, tenant: str | None, scenario_id: str | None = None) -> list[Override]:
        rows = await self._database.rows(
            """SELECT * FROM overrides
               WHERE tenant = coalesce(%s, tenant) AND scenario_id = coalesce(%s, scenario_id)
               ORDER BY tenant, scenario_id""",
            [tenant, scenario_id],
        )
        return [Override(**row) for row in rows]

    async def history(self, tenant: str | None, scenario_id: str | None) -> list[Change]:
        rows = await self._database.rows(
            """SELECT * FROM override_changes
               WHERE tenant = coalesce(%s, tenant) AND scenario_id = coalesce(%s, scenario_id)
               ORDER BY id""",
            [tenant, scenario_id],
        )
        return [Change(**row) for row in rows]
