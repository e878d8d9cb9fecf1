"""The operations on a tenant's spend and caps."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

from cerebrum.activities.brain.operations.base import (
    Data,
    OperationContext,
    OwnOperation,
    UnclearArgument,
    bounds,
    cannot,
    job_filters,
    listing,
    period_filter,
)
from cerebrum.errors import ErrorCode, InputError
from cerebrum.payloads.budget import MICRO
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
        raise cannot("Spend by label cannot also be split or filtered by anything else.")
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


def _own_tenant(ctx: OperationContext, given: Data) -> str:
    if (named := given.get("tenant", ctx.tenant)) != ctx.tenant:
        message = f"This request is the tenant {quoted(ctx.tenant)}'s, and reaches no other."
        fix = f" Ask with --tenant {quoted(named)}." * ctx.asker.is_operator
        raise InputError(ErrorCode.WRONG_TENANT, message + fix)
    return ctx.tenant


async def _resolve_show(ctx: OperationContext, given: Data) -> Data:
    tenant = _own_tenant(ctx, given)
    return {"understood": f"Show the caps of the tenant '{tenant}'", "tenant": tenant}


async def _show(ctx: OperationContext, arguments: Data) -> Data:
    return (await ctx.services.caps.get(ctx.tenant)).model_dump(mode="json")


async def _resolve_set(ctx: OperationContext, given: Data) -> Data:
    tenant, per = _own_tenant(ctx, given), given["per"]
    usd = _micro_usd(given["usd"]) / MICRO
    understood = f"Cap the spend of the tenant '{tenant}' at ${usd:,.15g} a {per}"
    return {"understood": understood, "usd": usd, "per": per}


async def _set(ctx: OperationContext, arguments: Data) -> Data:
    await ctx.services.caps.change(ctx.tenant, {arguments["per"]: _micro_usd(arguments["usd"])})
    return await _show(ctx, arguments)


def _micro_usd(usd: float) -> int:
    return int(Decimal(str(usd)).scaleb(6))


async def _resolve_remove(ctx: OperationContext, given: Data) -> Data:
    tenant, per = _own_tenant(ctx, given), given.get("per")
    caps = [cap for cap in (await ctx.services.caps.get(tenant)).caps if per in (None, cap.per)]
    if not caps:
        raise InputError(ErrorCode.NOT_FOUND, f"The tenant '{tenant}' has no such cap on spend.")
    limits = " and ".join(f"${cap.limit_usd:,.15g} a {cap.per}" for cap in caps)
    understood = f"Remove the cap of {limits} from the tenant '{tenant}'"
    return {"understood": understood, "periods": [cap.per for cap in caps]}


async def _remove(ctx: OperationContext, arguments: Data) -> Data:
    await ctx.services.caps.change(ctx.tenant, dict.fromkeys(arguments["periods"]))
    return await _show(ctx, arguments)


OPERATIONS = {
    "costs": OwnOperation(_resolve_costs, _costs),
    "show_caps": OwnOperation(_resolve_show, _show),
    "set_cap": OwnOperation(_resolve_set, _set, "cap set"),
    "remove_cap": OwnOperation(_resolve_remove, _remove, "cap unset"),
}
