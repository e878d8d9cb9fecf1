"""The `database` target: one fixed SQL statement on Postgres."""

from typing import Any

from pydantic import Field

from cerebrum.brain.sql_text import number_placeholders, placeholders
from cerebrum.brain.targets.base import BuiltIn, Call, Timed, Traits, Worker, needing
from cerebrum.brain.variables import filled
from cerebrum.plugins.api import register_target
from cerebrum.spec.scenario import Seconds

_TENANT = ("tenant", "tenant_id")


class Query(Timed):
    sql: str = Field(min_length=1)
    url: str | None = None
    read_only: bool = True
    max_rows: int = Field(1000, gt=0, le=1_000_000)
    timeout_s: Seconds = 10.0


def parameters(sql: str) -> list[str]:
    """Return the placeholders that arguments fill."""
    return [name for name in placeholders(sql) if name not in _TENANT]


async def query(spec: Query, call: Call) -> dict[str, Any]:
    from cerebrum.brain.isolation import SqlStatement
    from cerebrum.brain.querying import execute

    setting = call.worker.setting
    arguments = call.arguments | dict.fromkeys(_TENANT, call.tenant)
    statement = SqlStatement(
        text=number_placeholders(spec.sql),
        values=[arguments.get(name) for name in placeholders(spec.sql)],
        tenant=call.tenant,
        read_only=spec.read_only,
        max_rows=spec.max_rows,
        timeout_s=spec.timeout_s,
    )
    url = filled(spec.url, setting.env) if spec.url else setting.database.url
    return await execute(statement, url)


@register_target("database")
class Database(BuiltIn[Query]):
    model = Query
    aliases = {"query": "sql", "statement": "sql", "dsn": "url", "row_limit": "max_rows"}

    async def traits(self, spec: Query, worker: Worker) -> Traits:
        return Traits(not spec.read_only, needing(parameters(spec.sql)))

    async def run(self, call: Any) -> Any:
        return await query(self.spec(call.fields), call)
