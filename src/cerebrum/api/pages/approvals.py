"""The page of open gates, the dock on its own, and the form handler that decides a gate."""

from fastapi import Request, Response

from cerebrum.api.dependencies import BackendDep, Caller, OwnJob
from cerebrum.api.pages.cookies import PostedForm
from cerebrum.api.pages.filters import job_url
from cerebrum.api.pages.renderer import create_page_router, redirect, render, wants_json
from cerebrum.api.pagination import After
from cerebrum.api.routes import gates
from cerebrum.api.schemas import DecisionRequest
from cerebrum.jobs.planning import validate_input

router = create_page_router()


@router.get("/approvals")
async def approvals_page(
    request: Request, backend: BackendDep, caller: Caller, after: After, job_id: str | None = None
) -> Response:
    page = await gates.list_approvals(backend, caller, after, job_id or None)
    return await render(request, "approvals", page=page, job_id=job_id)


@router.get("/dock")
async def dock_page(request: Request) -> Response:
    """Render only the dock. A page that does not refresh itself polls this to update its dock."""
    return await render(request, "base")


@router.post("/jobs/{job_id}/decide")
async def decide(
    request: Request, backend: BackendDep, caller: Caller, job: OwnJob, form: PostedForm
) -> Response:
    text = form.get("text") if form.get("text", "").strip() else None
    fields = {"decision": form.get("decision"), "gate_id": form.get("gate_id", "")}
    if "option" in form:
        fields |= {"decision": "answer", "text": form["option"], "comment": text}
    else:
        fields["text" if fields["decision"] == "answer" else "comment"] = text
    body = validate_input(DecisionRequest, fields)
    await gates.decide_gate(backend, caller, job, body)
    return Response(status_code=204) if wants_json(request) else redirect(job_url(job.job_id))
