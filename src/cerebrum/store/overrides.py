"""Tenants' overrides, and the history of changes to them."""

from collections.abc import Iterable
from datetime import datetime

from pydantic import BaseModel

from cerebrum.store.database import Repository

_FILTER = "tenant = coalesce(%s, tenant) AND scenario_id = coalesce(%s, scenario_id)"


class Override(BaseModel):
    tenant: str
    scenario_id: str
    source: str
    set_by: str
    set_at: datetime


class OverrideChange(BaseModel):
    tenant: str
    scenario_id: str
    changed_by: str
    changed_at: datetime
    before: str | None
    after: str | None


class OverrideStore(Repository):
    async def sources(self, tenant: str, scenario_ids: Iterable[str]) -> dict[str, str]:
        rows = await self._database.rows(
            "SELECT scenario_id, source FROM overrides WHERE tenant = %s AND scenario_id = ANY(%s)",
            [tenant, list(scenario_ids)],
        )
        return {row["scenario_id"]: row["source"] for row in rows}

    async def change(self, tenant: str, scenario_id: str, source: str | None, by: str) -> bool:
        """Store an override, or remove it if `source` is None. Return whether anything changed."""
        sql = "SELECT change_override(%s, %s, %s, %s)"
        return bool(await self._database.value(sql, [tenant, scenario_id, source, by]))

    async def find(self, tenant: str | None, scenario_id: str | None = None) -> list[Override]:
        sql = f"SELECT * FROM overrides WHERE {_FILTER} ORDER BY tenant, scenario_id"
        return [Override(**row) for row in await self._database.rows(sql, [tenant, scenario_id])]

    async def history(self, tenant: str | None, scenario_id: str | None) -> list[OverrideChange]:
        sql = f"SELECT * FROM override_changes WHERE {_FILTER} ORDER BY id"
        return [
            OverrideChange(**row) for row in await self._database.rows(sql, [tenant, scenario_id])
        ]
