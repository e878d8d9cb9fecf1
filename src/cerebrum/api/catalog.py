"""What a caller has: its token, its scenarios and its spend."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from datetime import date

from cerebrum.api.access import Back, Caller
from cerebrum.api.admission import scenario_for
from cerebrum.api.bodies import json_router
from cerebrum.api.shapes import Page, ScenarioSummary
from cerebrum.errors import InputError
from cerebrum.spec.loader import known_ids
from cerebrum.store.costs import Costs
from cerebrum.store.tokens import Token

router = json_router("tenant")


@router.get("/me")
async def get_token(caller: Caller) -> Token:
    """The token's tenant, roles and owner."""
    return caller


@router.get("/scenarios")
async def list_scenarios(backend: Back, caller: Caller) -> Page[ScenarioSummary]:
    """The scenarios that can be started, in one page. One whose file has errors is left out."""
    found = []
    for scenario_id in await asyncio.to_thread(known_ids, backend.scenarios_dir):
        with suppress(InputError):
            scenario = await scenario_for(backend, caller.tenant, scenario_id)
            found.append(ScenarioSummary.model_validate(scenario, from_attributes=True))
    return Page(items=found, next_cursor=None)


@router.get("/costs")
async def get_costs(backend: Back, caller: Caller, since: date | None = None) -> Costs:
    """The tenant's spend: in all, and by UTC day, scenario and model."""
    return await backend.client.costs(since, caller.tenant)
