"""The page of open gates, the dock alone, and deciding from either."""

from __future__ import annotations

from fastapi import Request, Response

from cerebrum.api import gates
from cerebrum.api.access import Back, Caller, OwnJob
from cerebrum.api.pages.cookies import Posted
from cerebrum.api.pages.rendering import page_router, redirect, render, wants_json
from cerebrum.api.pages.showing import job_url
from cerebrum.api.paging import After
from cerebrum.api.shapes import DecisionRequest
from cerebrum.planning import validated

router = page_router()


@router.get("/approvals")
async def approvals_page(
    request: Request, backend: Back, caller: Caller, after: After, job_id: str | None = None
) -> Response:
    found = await gates.list_approvals(backend, caller, after, job_id or None)
    return await render(request, "approvals", found=found, job_id=job_id)


@router.get("/dock")
async def dock_alone(request: Request) -> Response:
    """What a page that does not change itself asks for, to keep its dock current."""
    return await render(request, "base")


@router.post("/jobs/{job_id}/decide")
async def decide(
    request: Request, backend: Back, caller: Caller, job: OwnJob, form: Posted
) -> Response:
    said = form.get("text") if form.get("text", "").strip() else None
    fields = {"decision": form.get("decision"), "gate_id": form.get("gate_id", "")}
    if "option" in form:
        fields |= {"decision": "answer", "text": form["option"], "comment": said}
    else:
        fields["text" if fields["decision"] == "answer" else "comment"] = said
    asked = validated(DecisionRequest, fields)
    await gates.decide(backend, job, asked, by=caller.owner, roles=caller.roles)
    return Response(status_code=204) if wants_json(request) else redirect(job_url(job.job_id))
