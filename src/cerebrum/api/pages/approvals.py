"""The page of open gates, their side panel on its own, and the handler that decides a gate."""

import asyncio
from collections.abc import Mapping
from typing import Annotated, Any

from fastapi import Query, Request, Response
from fastapi.responses import JSONResponse

from cerebrum import limits
from cerebrum.api.backend import Backend
from cerebrum.api.dependencies import BackendDep, Caller, OwnJob
from cerebrum.api.errors import status_for
from cerebrum.api.pages.cookies import PostedForm
from cerebrum.api.pages.filters import job_url
from cerebrum.api.pages.gate_cards import Dock, form_of, load_cards, opening_of
from cerebrum.api.pages.gate_fields import PostedValues
from cerebrum.api.pages.renderer import create_page_router, redirect, render, wants_json
from cerebrum.api.pagination import PAGE_SIZE
from cerebrum.api.routes.gates import decision_by
from cerebrum.api.schemas import DecisionRequest
from cerebrum.errors import ErrorCode, InputError
from cerebrum.jobs.decisions import send_decision
from cerebrum.jobs.planning import validate_input
from cerebrum.policy.decisions import DECIDED, describe_closed
from cerebrum.spec.json_schema.forms import FormEdit
from cerebrum.store.jobs.gates import GateFilter, GateQueries
from cerebrum.store.jobs.queries import Approval

router = create_page_router()


@router.get("/approvals")
async def approvals_page(
    request: Request,
    backend: BackendDep,
    caller: Caller,
    job_id: str = "",
    gate_id: str = "",
    mine: bool = False,
    page: Annotated[int, Query(ge=1)] = 1,
) -> Response:
    queries = GateQueries(backend.database)
    where = GateFilter(caller.tenant, caller.roles, job_id or None, gate_id or None)
    counts = await queries.count(where)
    total = counts.mine if mine else counts.total
    # Deciding empties the last page, and then the one before is shown.
    offset = min(page - 1, max(0, total - 1) // PAGE_SIZE) * PAGE_SIZE
    gates = await queries.open_gates(where, limit=min(PAGE_SIZE, total - offset), offset=offset)
    closed = None
    if gate_id and not gates and await queries.owned(caller.tenant, [job_id]):
        closed = await _describe_if_closed(backend, job_id, gate_id, None)
    overall = await queries.count(GateFilter(caller.tenant, caller.roles)) if job_id else counts
    return await render(
        request,
        "approvals",
        dock=Dock([], overall.mine, has_more=False),
        cards=await load_cards(backend, gates, whole=bool(job_id)),
        where=where,
        mine=mine,
        counts=counts,
        total=total,
        offset=offset,
        page=offset // PAGE_SIZE + 1,
        closed=closed,
    )


@router.get("/dock")
async def dock_page(request: Request) -> Response:
    """Render only the dock. A page that does not refresh itself polls this to update its dock."""
    return await render(request, "base")


@router.get("/jobs/{job_id}/gate")
async def gate_state(
    backend: BackendDep, job: OwnJob, gate_id: str = "", opening: str | None = None
) -> Response:
    """Tell a page what became of a gate that has left its list."""
    return JSONResponse(
        {"closed": await _describe_if_closed(backend, job.job_id, gate_id, opening)}
    )


@router.post("/jobs/{job_id}/decide")
async def decide(
    request: Request, form: PostedForm, backend: BackendDep, caller: Caller, job: OwnJob
) -> Response:
    body = _read_decision(form)
    gate = await _find_gate(backend, job.job_id, body.gate_id or "", form.get("opening"))
    posted = None
    if gate and body.decision != "reject" and (fields := form_of(gate)):
        posted = await asyncio.to_thread(PostedValues, fields, form)
        body = body.model_copy(update=vars(FormEdit.between(fields.value, posted.values)))
    receipt = await send_decision(backend.client, job.job_id, decision_by(caller, body))
    if receipt.refusal is None:
        message = f"You {DECIDED[body.decision]} gate '{body.gate_id}' of {job.job_id}."
        is_script = wants_json(request)
        return JSONResponse({"message": message}) if is_script else redirect(job_url(job.job_id))
    code = receipt.refusal.code
    if not (gate and posted and receipt.fields):
        raise InputError(code, receipt.refusal.message)

    problems = {posted.input_for(path): why for path, why in receipt.fields.items()}
    if wants_json(request):
        message = f"Gate '{gate.gate_id}' stays open. Correct what is marked, and try again."
        refusal = {"error": {"code": code, "message": message}, "fields": problems}
        return JSONResponse(refusal, status_for(code))
    edited = gate.model_copy(update={"values": posted.values})
    (card,) = await load_cards(backend, [edited], whole=True)
    card.problems, card.text = problems, form.get("text", "")
    return await render(request, "gate_refused", status_for(code), card=card)


def _read_decision(form: Mapping[str, str]) -> DecisionRequest:
    text = form.get("text") if form.get("text", "").strip() else None
    fields: dict[str, Any] = {"decision": form.get("decision"), "gate_id": form.get("gate_id", "")}
    if len(text or "") > limits.MAX_DECISION_CHARS:
        message = f"The box takes up to {limits.MAX_DECISION_CHARS:,} characters. Shorten the text."
        raise InputError(ErrorCode.MALFORMED_DECISION, message)
    if "option" in form:
        fields |= {"decision": "answer", "text": form["option"], "comment": text}
    elif fields["decision"] == "answer" and not text:
        raise InputError(ErrorCode.MALFORMED_DECISION, "Type your answer in the box first.")
    else:
        fields["text" if fields["decision"] == "answer" else "comment"] = text
    return validate_input(DecisionRequest, fields)


async def _find_gate(
    backend: Backend, job_id: str, gate_id: str, opening: str | None
) -> Approval | None:
    """Return the open gate. Raise if the one that the page showed has closed."""
    where = GateFilter(job_id=job_id, gate_id=gate_id)
    for gate in await GateQueries(backend.database).open_gates(where):
        if opening in (None, opening_of(gate)):
            return await backend.client.with_full_prompt(gate) if gate.values_ref else gate
    if opening is None:
        return None
    message = await _describe_if_closed(backend, job_id, gate_id, opening)
    raise InputError(ErrorCode.GATE_NOT_OPEN, message or f"Gate '{gate_id}' is not open.")


async def _describe_if_closed(
    backend: Backend, job_id: str, gate_id: str, opening: str | None
) -> str | None:
    outcome = await GateQueries(backend.database).outcome(job_id, gate_id)
    if outcome is None:
        return None
    if opening not in (None, opening_of(outcome)):  # A reset has opened it again since.
        return describe_closed(gate_id, "withdrawn", None)
    is_open = outcome.status == "open"
    return None if is_open else describe_closed(gate_id, outcome.status, outcome.decided_by)
