"""The `database` target: one fixed SQL statement on Postgres."""

from typing import Any

from pydantic import Field

from cerebrum.brain.registry.variables import expand_variables
from cerebrum.brain.sql.lexer import number_placeholders, placeholders
from cerebrum.brain.targets.base import (
    BuiltInCall,
    BuiltInKind,
    TargetResources,
    TargetTraits,
    TimedSpec,
    schema_requiring,
)
from cerebrum.plugins.api import register_target
from cerebrum.spec.scenario import Seconds

_TENANT = ("tenant", "tenant_id")


class DatabaseSpec(TimedSpec):
    sql: str = Field(min_length=1)
    url: str | None = None
    read_only: bool = True
    max_rows: int = Field(1000, gt=0, le=1_000_000)
    timeout_s: Seconds = 10.0


def parameters(sql: str) -> list[str]:
    """Return the placeholders that arguments fill."""
    return [name for name in placeholders(sql) if name not in _TENANT]


async def run_query(spec: DatabaseSpec, call: BuiltInCall) -> dict[str, Any]:
    from cerebrum.brain.sql.executor import execute
    from cerebrum.brain.sql.isolation import SqlStatement

    context = call.resources.context
    arguments = call.arguments | dict.fromkeys(_TENANT, call.tenant)
    statement = SqlStatement(
        text=number_placeholders(spec.sql),
        values=[arguments.get(name) for name in placeholders(spec.sql)],
        tenant=call.tenant,
        read_only=spec.read_only,
        max_rows=spec.max_rows,
        timeout_s=spec.timeout_s,
        schema=None if spec.url else context.database.schema,
    )
    url = expand_variables(spec.url, context.env) if spec.url else context.database.url
    return await execute(statement, url)


@register_target("database")
class DatabaseKind(BuiltInKind[DatabaseSpec]):
    model = DatabaseSpec
    aliases = {"query": "sql", "statement": "sql", "dsn": "url", "row_limit": "max_rows"}

    async def traits(self, spec: DatabaseSpec, resources: TargetResources) -> TargetTraits:
        return TargetTraits(not spec.read_only, schema_requiring(parameters(spec.sql)))

    async def run(self, call: Any) -> Any:
        return await run_query(self.spec(call.fields), call)
