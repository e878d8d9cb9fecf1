"""Listing and deciding gates."""

from __future__ import annotations

from collections.abc import Sequence

from cerebrum.api.access import Back, Caller, OwnJob
from cerebrum.api.backend import Backend
from cerebrum.api.bodies import json_router
from cerebrum.api.paging import PAGE, After, Limit, cursor_at, page
from cerebrum.api.shapes import DecisionRequest, Page
from cerebrum.errors import InputError
from cerebrum.payloads.job import Decision, Receipt
from cerebrum.store.queries import Approval, JobRow, Position

router = json_router("gates")


@router.get("/approvals")
async def list_approvals(
    backend: Back,
    caller: Caller,
    after: After,
    job_id: str | None = None,
    mine: bool = False,
    limit: Limit = PAGE,
) -> Page[Approval]:
    """The tenant's open gates, longest waiting first. `mine` keeps those this token can decide."""
    rows = await backend.queries.approvals(
        tenant=caller.tenant,
        job_id=job_id,
        roles=caller.roles if mine else None,
        after=after,
        limit=limit + 1,
    )
    found = page(rows, limit, lambda a: cursor_at(Position(a.opened_at, a.job_id, a.gate_id)))
    found.items = [await backend.client.in_full(approval) for approval in found.items]
    return found


@router.post("/jobs/{job_id}/decisions")
async def decide_gate(backend: Back, caller: Caller, job: OwnJob, body: DecisionRequest) -> Receipt:
    """Decide a gate of the job or of its sub-jobs, in the name of the token's owner."""
    return await decide(backend, job, body, by=caller.owner, roles=caller.roles)


async def decide(
    backend: Backend, job: JobRow, asked: DecisionRequest, *, by: str, roles: Sequence[str]
) -> Receipt:
    """The workflow checks the roles as it takes the decision, so no gate can open in between."""
    decision = Decision(**asked.model_dump(exclude={"by"}), by=by, roles=list(roles))
    receipt = await backend.client.decide(job.job_id, decision)
    if receipt.refusal:
        raise InputError(receipt.refusal.code, receipt.refusal.message)
    return receipt
