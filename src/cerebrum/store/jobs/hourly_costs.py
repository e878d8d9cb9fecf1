"""Spend over part of a day. The running totals are by day, so this adds up the calls."""

from collections.abc import Mapping
from datetime import datetime
from typing import LiteralString

from psycopg.types.json import Jsonb

from cerebrum.store.database import Database
from cerebrum.store.jobs.costs import LABEL_PREFIX, Spend

# An erased job's calls stay, without their job.
_SPEND: LiteralString = """
    SELECT name, coalesce(sum(micro_usd), 0) / 1e6 AS cost_usd,
        coalesce(sum(micro_usd) FILTER (WHERE usage IS NULL), 0) / 1e6 AS estimated_usd,
        coalesce(sum(tokens), 0) AS tokens, count(*) AS calls
    FROM (
        SELECT calls.micro_usd, calls.tokens, usage, CASE %(by)s::text
            WHEN 'model' THEN model
            WHEN 'scenario' THEN coalesce(root.scenario_id, '(erased)')
            WHEN 'day' THEN (sent_at AT TIME ZONE 'UTC')::date::text
            ELSE coalesce(root.labels ->> %(key)s::text, '') END AS name
        FROM calls LEFT JOIN jobs USING (job_id) LEFT JOIN jobs root ON root.job_id = jobs.root_id
        WHERE sent_at >= coalesce(%(since)s::timestamptz, '-infinity')
            AND sent_at < coalesce(%(until)s::timestamptz, 'infinity')
            AND calls.tokens > 0 AND coalesce(billed_to, jobs.tenant) = %(tenant)s
            AND (%(scenario)s::text IS NULL OR root.scenario_id = %(scenario)s)
            AND model = coalesce(%(model)s, model) AND coalesce(root.labels, '{}') @> %(labels)s
    ) sent
    GROUP BY ROLLUP (name) ORDER BY name IS NOT NULL, cost_usd DESC, name"""


async def sum_calls(
    database: Database,
    tenant: str,
    by: str | None,
    *,
    since: datetime | None = None,
    until: datetime | None = None,
    scenario: str | None = None,
    model: str | None = None,
    labels: Mapping[str, str] | None = None,
) -> tuple[Spend, dict[str, Spend]]:
    """Return the total, and with `by` the spend by model, scenario, day or `label:KEY`."""
    filters = {"scenario": scenario, "model": model, "labels": Jsonb(dict(labels or {}))}
    params = {"tenant": tenant, "since": since, "until": until, "by": by, **filters}
    key = (by or "").removeprefix(LABEL_PREFIX)
    total, *rows = await database.rows(_SPEND, params | {"key": key})
    return Spend(**total), {row["name"]: Spend(**row) for row in rows if by}
