"""The operations on a tenant's caps."""

from decimal import Decimal

from cerebrum.activities.brain.operations.base import (
    Data,
    OperationContext,
    OwnOperation,
)
from cerebrum.errors import ErrorCode, InputError
from cerebrum.payloads.budget import MICRO
from cerebrum.spec.problems import quoted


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
    "show_caps": OwnOperation(_resolve_show, _show),
    "set_cap": OwnOperation(_resolve_set, _set, "cap set"),
    "remove_cap": OwnOperation(_resolve_remove, _remove, "cap unset"),
}
