"""The page that charts a tenant's spend over time."""

import math
from datetime import UTC, datetime, timedelta
from typing import Annotated

from fastapi import Query, Request, Response

from cerebrum.api.dependencies import BackendDep, Caller
from cerebrum.api.pages.renderer import create_page_router, render

router = create_page_router()
_Days = Annotated[int, Query(ge=2, le=366)]


@router.get("/costs")
async def spend_page(
    request: Request, backend: BackendDep, caller: Caller, days: _Days = 30
) -> Response:
    since = datetime.now(UTC).date() - timedelta(days - 1)
    costs = await backend.client.costs(since, caller.tenant)
    dates = [since + timedelta(number) for number in range(days)]
    return await render(
        request,
        "spend",
        costs=costs,
        days=days,
        bars=[(day, costs.by["day"].get(day.isoformat())) for day in dates],
        top=_axis_maximum(max((spend.cost_usd for spend in costs.by["day"].values()), default=0)),
    )


def _axis_maximum(usd: float) -> float:
    """Round up to a top for the chart's axis whose quarters are round numbers too."""
    if usd <= 0:
        return 1
    unit: float = 10 ** math.floor(math.log10(usd))
    return min(step * unit for step in (1, 2, 4, 6, 8, 10, 20) if step * unit >= usd)
