"""Routes that ask the Brain to choose a capability, and that score its choice."""

from cerebrum.api.dependencies import BackendDep, Caller
from cerebrum.api.json_router import create_json_router
from cerebrum.api.schemas import RewardRequest, RouteRequest
from cerebrum.payloads.activities.routing import Decision, Reward

router = create_json_router("routing")


@router.post("/route")
async def route(backend: BackendDep, caller: Caller, body: RouteRequest) -> Decision:
    """Choose a capability by patterns and by meaning. Nothing is started."""
    return (await backend.brain.route([body.text], caller.tenant))[0]


@router.post("/route/reward")
async def reward(backend: BackendDep, caller: Caller, body: RewardRequest) -> Reward:
    """Score one of the tenant's routing decisions, or name the capability that was right."""
    return await backend.brain.reward(
        body.decision_id, tenant=caller.tenant, score=body.score, capability=body.capability
    )
