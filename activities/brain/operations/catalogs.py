"""The operations that list what can be used: scenarios, models and capabilities."""

import asyncio
from contextlib import suppress

from cerebrum.activities.brain.operations.base import (
    Data,
    OperationContext,
    OwnOperation,
    listing,
    no_arguments,
)
from cerebrum.errors import InputError
from cerebrum.jobs.loader import known_ids, load_bundle

_ROWS = 2_000


async def _scenarios(ctx: OperationContext, arguments: Data) -> Data:
    def read() -> list[Data]:
        rows = []
        for name in known_ids(ctx.scenarios_dir):
            with suppress(InputError):
                scenario = load_bundle(name, ctx.scenarios_dir).scenarios[name].scenario
                rows.append(scenario.model_dump(include={"id", "version", "description"}))
        return rows

    return listing(await asyncio.to_thread(read), _ROWS)


async def _models(ctx: OperationContext, arguments: Data) -> Data:
    offer = ctx.services.config.offer(ctx.services.env)
    rows = [
        {"model": model.id, "tier": model.tier, "strength": model.strength}
        | {"usd_per_m_in": model.price.input, "usd_per_m_out": model.price.output}
        for model in offer.models
        if model.id not in offer.unusable
    ]
    return listing(rows, _ROWS)


async def _capabilities(ctx: OperationContext, arguments: Data) -> Data:
    entries = ctx.capabilities.items()
    return listing([{"id": name, "description": e["description"]} for name, e in entries], _ROWS)


OPERATIONS = {
    "list_scenarios": OwnOperation(no_arguments("List the scenarios"), _scenarios),
    "list_models": OwnOperation(no_arguments("List the models that can be used"), _models),
    "list_capabilities": OwnOperation(no_arguments("List what can be asked for"), _capabilities),
}
