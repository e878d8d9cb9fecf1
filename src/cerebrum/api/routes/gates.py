"""Routes that list and decide gates."""

from cerebrum.api.dependencies import BackendDep, Caller, OwnJob
from cerebrum.api.json_router import create_json_router
from cerebrum.api.pagination import PAGE_SIZE, After, Limit, encode_cursor, paginate
from cerebrum.api.schemas import DecisionRequest, Page
from cerebrum.errors import InputError
from cerebrum.payloads.job import GateDecision, Receipt
from cerebrum.store.jobs.queries import Approval

router = create_json_router("gates")


@router.get("/approvals")
async def list_approvals(
    backend: BackendDep,
    caller: Caller,
    after: After,
    job_id: str | None = None,
    mine: bool = False,
    limit: Limit = PAGE_SIZE,
) -> Page[Approval]:
    """The tenant's open gates, longest waiting first. `mine` keeps those this token can decide."""
    rows = await backend.queries.approvals(
        tenant=caller.tenant,
        job_id=job_id,
        roles=caller.roles if mine else None,
        after=after,
        limit=limit + 1,
    )
    page = paginate(rows, limit, lambda a: encode_cursor(a.opened_at, a.job_id, a.gate_id))
    page.items = [await backend.client.with_full_prompt(approval) for approval in page.items]
    return page


@router.post("/jobs/{job_id}/decisions")
async def decide_gate(
    backend: BackendDep, caller: Caller, job: OwnJob, body: DecisionRequest
) -> Receipt:
    """Decide a gate of the job or of its sub-jobs, in the name of the token's owner."""
    # The workflow checks the roles as it applies the decision, so no gate can open in between.
    fields = body.model_dump(exclude={"by"})
    decision = GateDecision(**fields, by=caller.owner, roles=list(caller.roles))
    receipt = await backend.client.decide(job.job_id, decision)
    if receipt.refusal:
        raise InputError(receipt.refusal.code, receipt.refusal.message)
    return receipt
