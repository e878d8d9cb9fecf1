"""The page with the form that starts a job."""

import asyncio
import hashlib
import secrets
from collections.abc import Mapping

from fastapi import Request, Response

from cerebrum.api import admission
from cerebrum.api.backend import Backend
from cerebrum.api.dependencies import BackendDep, Caller
from cerebrum.api.errors import response_for
from cerebrum.api.pages.cookies import PostedForm
from cerebrum.api.pages.filters import job_url
from cerebrum.api.pages.input_fields import form_fields, read_inputs
from cerebrum.api.pages.renderer import create_page_router, error_message, redirect, render
from cerebrum.api.routes.tenant import list_scenarios
from cerebrum.errors import CerebrumError, ErrorCode, InputError
from cerebrum.jobs.planning import validate_input
from cerebrum.jobs.submit import Submission
from cerebrum.spec.brain import BRAIN
from cerebrum.store.auth.tokens import Token

router = create_page_router()
_PROJECT_FIELDS = ("name", "repo", "ref", "scaffold")


@router.get("/new")
async def new_page(
    request: Request, backend: BackendDep, caller: Caller, scenario: str = ""
) -> Response:
    return await _render_form(request, backend, caller, {"scenario": scenario})


@router.post("/new")
async def start(
    request: Request, backend: BackendDep, caller: Caller, form: PostedForm
) -> Response:
    """Start the job. On an error, show the form again with what was typed."""
    try:
        job = await _read_submission(backend, caller, form)
        # An idempotency key, so that a second click or a resend finds the same job.
        identity = f"{form.get('nonce') or secrets.token_hex()}{job.model_dump_json()}"
        key = f"page:{hashlib.sha256(identity.encode()).hexdigest()}"
        started = await admission.start_job(backend, caller, job, key)
    except CerebrumError as error:
        return await _render_form(request, backend, caller, form, response_for(request, error))
    return redirect(job_url(started.job_id))


async def _read_submission(backend: Backend, caller: Token, form: Mapping[str, str]) -> Submission:
    project: dict[str, str | bool] = {
        name: text for name in _PROJECT_FIELDS if (text := form.get(f"project.{name}", "").strip())
    }
    if form.get("project.deploy"):
        project["deploy"] = True
    fields = {
        "scenario": form.get("scenario") or None,
        "prompt": form.get("prompt", ""),
        "compute": form.get("compute"),
        "project": project or None,
        "budget": _parse_budget(form.get("max_cost_usd", "").strip()),
    }
    job = validate_input(Submission, fields)
    if job.scenario in (None, BRAIN):
        if not job.prompt.strip():
            raise InputError(ErrorCode.INVALID_INPUT, "Write a prompt, or choose a scenario.")
        return job
    scenario = await admission.load_tenant_scenario(backend, caller.tenant, job.scenario_id)
    inputs = await asyncio.to_thread(read_inputs, scenario.inputs, form)
    return job.model_copy(update={"inputs": inputs})


def _parse_budget(text: str) -> dict[str, float] | None:
    try:
        return {"max_cost_usd": float(text)} if text else None
    except ValueError:
        raise InputError(
            ErrorCode.INVALID_INPUT, "The cost limit is a number, such as 0.50."
        ) from None


async def _render_form(
    request: Request,
    backend: Backend,
    caller: Token,
    form: Mapping[str, str],
    error: Response | None = None,
) -> Response:
    scenarios = await list_scenarios(backend, caller)
    return await render(
        request,
        "new",
        error.status_code if error else 200,
        scenarios=[(scenario, form_fields(scenario.inputs)) for scenario in scenarios.items],
        form=form,
        problem=error and error_message(error),
        nonce=form.get("nonce") or secrets.token_hex(16),
    )
