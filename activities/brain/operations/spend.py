"""The operation that shows a tenant's spend."""

from datetime import UTC, date, datetime, time, timedelta

from cerebrum.activities.brain.operations.base import (
    Data,
    OperationContext,
    OwnOperation,
    UnclearArgument,
    bounds,
    job_filters,
    listing,
    period_filter,
    unsupported,
)
from cerebrum.spec.problems import quoted
from cerebrum.store.jobs.costs import LABEL_PREFIX, Spend, sum_costs
from cerebrum.store.jobs.hourly_costs import sum_calls

_DAY = timedelta(days=1)
_ROWS = 1_000
_USUAL_DAYS = {"today (UTC)": 1, "last 7 days": 7, "last 30 days": 30, "in all": None}
_NOTHING = Spend(cost_usd=0, estimated_usd=0, tokens=0, calls=0)


async def _resolve_costs(ctx: OperationContext, given: Data) -> Data:
    filters, words = await job_filters(ctx, given)
    period, when = period_filter(given)
    if "model" in given:
        filters["model"] = await _find_model(ctx, given["model"])
        words += f" on the model '{filters['model']}'"
    by = given.get("by")
    splits_by_label = (by or "").startswith(LABEL_PREFIX)
    if ("labels" in filters or splits_by_label) and len(filters) + bool(by) > 1:
        raise unsupported("Spend by label cannot also be split or filtered by anything else.")
    return {
        "understood": f"Show the spend{words}{when}" + (f", by {by}" if by else ""),
        "period": given.get("period"),
        "filters": filters,
        "by": by,
        **period,
    }


async def _find_model(ctx: OperationContext, name: str) -> str:
    used = (await sum_costs(ctx.services.database, None, ctx.tenant)).by["model"]
    known = list(dict.fromkeys([*used, *(m.id for m in ctx.services.config.catalog.models)]))
    exact = [model for model in known if name in (model, model.partition(":")[2])]
    matches = exact or [model for model in used if name.casefold() in model.casefold()]
    if len(matches) != 1:
        question = f"Which model is {quoted(name)}? Give its id."
        raise UnclearArgument("model", question, matches or list(used))
    return matches[0]


async def _costs(ctx: OperationContext, arguments: Data) -> Data:
    filters, by, period = dict(arguments["filters"]), arguments["by"], bounds(arguments)
    labels = filters.pop("labels", {})
    keys = [by.removeprefix(LABEL_PREFIX)] if by and by.startswith(LABEL_PREFIX) else [*labels]

    async def spent(first: date | None, last: date | None) -> tuple[Spend, dict[str, Spend]]:
        costs = await sum_costs(ctx.services.database, first, ctx.tenant, last, keys, **filters)
        for key, value in labels.items():
            return costs.by[LABEL_PREFIX + key].get(value, _NOTHING), {}
        return costs.total, costs.by[by] if by else {}

    if any(moment.time() != time() for moment in period.values()):
        database = ctx.services.database
        total, table = await sum_calls(database, ctx.tenant, by, **period, **arguments["filters"])
    else:
        total, table = await spent(
            period["since"].date() if "since" in period else None,
            (period["until"] - _DAY).date() if "until" in period else None,
        )
    if not by and arguments["period"]:
        table = {"today (UTC)" if arguments["period"] == "today" else arguments["period"]: total}
    elif not by:
        today = datetime.now(UTC).date()
        for name, days in _USUAL_DAYS.items():
            table[name] = (await spent(today - (days - 1) * _DAY, None))[0] if days else total
    rows = [
        {by or "period": name, "cost_usd": spend.cost_usd, "tokens": spend.tokens}
        for name, spend in table.items()
    ]
    return listing(rows, _ROWS) | {"total_usd": total.cost_usd}


OPERATIONS = {
    "costs": OwnOperation(_resolve_costs, _costs),
}
