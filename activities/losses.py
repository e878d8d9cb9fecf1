"""A job that a fault has left short of money says so, as in peace it might have had enough."""

from __future__ import annotations

from cerebrum.payloads.steps import EndRequest
from cerebrum.policy.ledger import NOTHING
from cerebrum.store.journal import Journal


async def name_losses(journal: Journal, request: EndRequest) -> None:
    """Add what lost calls cost to the error of a job that ran out of budget, and to its events."""
    error = request.result.error
    if error is None or request.result.status != "budget_exceeded":
        return
    lost = await journal.lost(request.job)
    if lost == NOTHING:
        return
    error.message += (
        f" Calls that gave no answer, as their provider or their worker failed, were charged "
        f"${lost.usd:f} and {lost.tokens:,} tokens."
    )
    for event in request.events.events:
        if event.type in ("scenario_failed", "final"):
            event.data["error"] = error.model_dump()
