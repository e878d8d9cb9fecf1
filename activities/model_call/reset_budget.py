"""Enforces the budget after a Temporal reset, which removes spend from the workflow's ledger.

The journal still has every call, so each new one is checked against that.
"""

import asyncio
import random

from cerebrum.activities.leases import POLL_S
from cerebrum.activities.services import Services
from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.payloads.activities import core
from cerebrum.payloads.budget import ZERO
from cerebrum.payloads.messages import ModelRequest
from cerebrum.policy.call_budget import affordable_cap, binding_limit, reservation
from cerebrum.store.journal.calls import SendSlot


async def fit_to_budget(
    services: Services, call: core.CallRequest, request: ModelRequest, bound: int
) -> ModelRequest:
    """Return the request, with its output cap lowered to what the remaining budget covers."""
    while True:
        left, in_flight = await services.journal.remaining_budget(call.job)
        cap = affordable_cap(call.model, bound, request.max_output_tokens, left)
        if cap == request.max_output_tokens or in_flight == ZERO:
            break
        await asyncio.sleep(POLL_S * random.uniform(1, 2))
    if cap is None:
        limit = binding_limit(reservation(call.model, bound, request.max_output_tokens), left)
        message = (
            f"{limit}: the job has ${max(0, left.usd):f} and {max(0, left.tokens):,} tokens left, "
            f"counting what it spent before it was reset, and level '{call.level_id}' needs more."
        )
        raise CerebrumError(ErrorCode.BUDGET_EXCEEDED, message)
    return request.model_copy(update={"max_output_tokens": cap})


async def still_fits(services: Services, slot: SendSlot) -> bool:
    """Check the budget after committing the row, so that one of two racing calls sees the other."""
    left, _ = await services.journal.remaining_budget(slot.job)
    if ZERO.within(left):
        return True
    await services.journal.withdraw(slot)
    await asyncio.sleep(POLL_S * random.random())
    return False
