"""Spend, read from the running totals of the call journal."""

import asyncio
from collections.abc import Sequence
from datetime import date
from typing import LiteralString

from pydantic import BaseModel, Field

from cerebrum.store.database import Database
from cerebrum.store.jobs.cascades import CascadeReach, cascade_reach
from cerebrum.util.values import is_empty

DIMENSIONS = ("day", "scenario", "tenant", "model")
LABEL_PREFIX = "label:"

_FOLD_S = 2
_SUMS: LiteralString = """coalesce(sum(micro_usd), 0) / 1e6 AS cost_usd,
    coalesce(sum(estimated_micro_usd), 0) / 1e6 AS estimated_usd,
    coalesce(sum(tokens), 0) AS tokens, coalesce(sum(calls), 0) AS calls"""
_IN_RANGE: LiteralString = """day >= coalesce(%(since)s::date, '-infinity')
    AND day <= coalesce(%(until)s::date, 'infinity')
    AND (%(tenant)s::text IS NULL OR tenant = %(tenant)s)"""
_BY_DIMENSION: LiteralString = f"""
    SELECT day::text, scenario_id AS scenario, tenant, model, {_SUMS}
    FROM current_spend() WHERE {_IN_RANGE}
      AND scenario_id = coalesce(%(scenario)s, scenario_id) AND model = coalesce(%(model)s, model)
    GROUP BY GROUPING SETS (day, scenario_id, tenant, model, ())
    HAVING sum(calls) > 0 OR grouping(day, scenario_id, tenant, model) = 15
    ORDER BY day DESC, cost_usd DESC, tokens DESC"""
# The last row is the total less the rows before it, so the rows always add up to the total.
_BY_LABEL: LiteralString = f"""
    WITH shown AS (
        SELECT value, sum(micro_usd) AS micro_usd, sum(estimated_micro_usd) AS estimated_micro_usd,
               sum(tokens) AS tokens, sum(calls) AS calls
        FROM current_label_spend() WHERE key = %(key)s AND {_IN_RANGE}
        GROUP BY value ORDER BY micro_usd DESC, value LIMIT %(limit)s
    )
    SELECT value, {_SUMS} FROM (
        SELECT * FROM shown
        UNION ALL SELECT '', -micro_usd, -estimated_micro_usd, -tokens, -calls FROM shown
        UNION ALL SELECT '', micro_usd, estimated_micro_usd, tokens, calls
                  FROM current_spend() WHERE {_IN_RANGE}
    ) parts
    GROUP BY value HAVING sum(calls) > 0 ORDER BY value = '', cost_usd DESC, value"""


class Spend(BaseModel):
    cost_usd: float
    estimated_usd: float
    """The part charged for calls whose outcome is unknown, or which are still in flight."""
    tokens: int
    calls: int


class Costs(BaseModel):
    total: Spend
    by: dict[str, dict[str, Spend]]
    """By `day`, `scenario`, `tenant` and `model`, and by `label:KEY` for each label asked for."""
    cascades: list[CascadeReach] = Field([], exclude_if=is_empty)
    """How often each model of each cascade was reached."""


async def sum_costs(
    database: Database,
    since: date | None,
    tenant: str | None,
    until: date | None = None,
    labels: Sequence[str] = (),
    max_values: int | None = None,
    *,
    scenario: str | None = None,
    model: str | None = None,
) -> Costs:
    """Sum spend by UTC day, scenario, tenant and model. A sub-job counts under its root job.

    `since` and `until` are the first and the last day. Each key in `labels` adds a table, in which
    all but the `max_values` most expensive values count under "", as does spend without that
    label. Those tables ignore `scenario` and `model`.
    """
    params = {"since": since, "until": until, "tenant": tenant, "limit": max_values}
    rows = await database.rows(_BY_DIMENSION, params | {"scenario": scenario, "model": model})
    by = {
        name: {row[name]: Spend(**row) for row in rows if row[name] is not None}
        for name in DIMENSIONS
    }
    for key in labels:
        values = await database.rows(_BY_LABEL, params | {"key": key})
        by[LABEL_PREFIX + key] = {row["value"]: Spend(**row) for row in values}
    total = next(row for row in rows if all(row[name] is None for name in DIMENSIONS))
    cascades = await cascade_reach(database, tenant, since, until)
    return Costs(total=Spend(**total), by=by, cascades=cascades)


async def fold_spend_forever(database: Database) -> None:
    """Fold `spend_changes` into the totals, so that reports and caps have few rows to add up."""
    while True:
        await database.rows("SELECT fold_spend() WHERE EXISTS (SELECT FROM spend_changes)")
        await asyncio.sleep(_FOLD_S)
