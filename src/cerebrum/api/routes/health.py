"""Health checks for load balancers and supervisors. They need no token, so they give no detail."""

import asyncio
from collections.abc import Awaitable

from fastapi import APIRouter, Response
from redis import RedisError

from cerebrum.api.backend import Backend
from cerebrum.api.dependencies import BackendDep
from cerebrum.api.schemas import Health
from cerebrum.errors import CerebrumError
from cerebrum.store.redis.connection import connect_redis
from cerebrum.util.on_demand import supervised_role_states

PATHS = ("/health", "/healthz", "/ready", "/readyz")
router = APIRouter(tags=["health"])
_TIMEOUT_S = 3


@router.get("/health", openapi_extra={"security": [{}]})
@router.get("/healthz", include_in_schema=False)
async def health(backend: BackendDep) -> Health:
    """The process is serving."""
    roles = supervised_role_states(backend.environment())
    # The request that started this role may come before the supervisor has seen that it is ready.
    return Health(status="ok", roles=roles and roles | {"api": "running"})


@router.get("/ready", openapi_extra={"security": [{}]}, responses={503: {"model": Health}})
@router.get("/readyz", include_in_schema=False)
async def ready(backend: BackendDep, response: Response) -> Health:
    """Postgres and Temporal answer. Redis is reported too, but jobs run without it."""
    probes = (backend.database.rows("SELECT 1"), backend.client.check_temporal(), _ping(backend))
    postgres, temporal, redis = await asyncio.gather(*map(_is_reachable, probes))
    response.status_code = 200 if postgres and temporal else 503
    return Health(
        status="ok" if postgres and temporal else "unavailable",
        services={"postgres": postgres, "temporal": temporal, "redis": redis},
    )


async def _ping(backend: Backend) -> None:
    async with connect_redis(backend.environment()["REDIS_URL"]) as redis:
        await redis.ping()


async def _is_reachable(probe: Awaitable[object]) -> bool:
    try:
        await asyncio.wait_for(probe, _TIMEOUT_S)
    except (CerebrumError, RedisError, TimeoutError):
        return False
    return True
