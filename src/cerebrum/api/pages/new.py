"""The form that starts a job."""

from __future__ import annotations

import asyncio
import hashlib
import secrets
from collections.abc import Mapping

from fastapi import Request, Response

from cerebrum.api import admission, catalog
from cerebrum.api.access import Back, Caller
from cerebrum.api.backend import Backend
from cerebrum.api.pages.cookies import Posted
from cerebrum.api.pages.fields import fields_of, read_inputs
from cerebrum.api.pages.rendering import page_router, redirect, refused, render
from cerebrum.api.pages.showing import job_url
from cerebrum.errors import CerebrumError, InputError
from cerebrum.planning import validated
from cerebrum.spec.brain import BRAIN
from cerebrum.store.tokens import Token
from cerebrum.submissions import Submission

router = page_router()
_PROJECT = ("name", "repo", "ref", "scaffold")


@router.get("/new")
async def new_page(request: Request, backend: Back, caller: Caller, scenario: str = "") -> Response:
    return await _form(request, backend, caller, {"scenario": scenario})


@router.post("/new")
async def start(request: Request, backend: Back, caller: Caller, form: Posted) -> Response:
    """A refused form comes back as it was typed."""
    try:
        job = await _submission(backend, caller, form)
        # So that a second click, or a resend after an error, finds the job of the first.
        sent = f"{form.get('nonce') or secrets.token_hex()}{job.model_dump_json()}"
        key = f"page:{hashlib.sha256(sent.encode()).hexdigest()}"
        started = await admission.start_job(backend, caller, job, key)
    except CerebrumError as error:
        return await _form(request, backend, caller, form, *await refused(request, error))
    return redirect(job_url(started.job_id))


async def _submission(backend: Backend, caller: Token, form: Mapping[str, str]) -> Submission:
    project: dict[str, str | bool] = {
        name: text for name in _PROJECT if (text := form.get(f"project.{name}", "").strip())
    }
    if form.get("project.deploy"):
        project["deploy"] = True
    fields = {
        "scenario": form.get("scenario") or None,
        "prompt": form.get("prompt", ""),
        "compute": form.get("compute"),
        "project": project or None,
        "budget": _budget(form.get("max_cost_usd", "").strip()),
    }
    job = validated(Submission, fields)
    if job.scenario in (None, BRAIN):
        if not job.prompt.strip():
            raise InputError("invalid_input", "Write a prompt, or choose a scenario.")
        return job
    scenario = await admission.scenario_for(backend, caller.tenant, job.scenario_id)
    inputs = await asyncio.to_thread(read_inputs, scenario.inputs, form)
    return job.model_copy(update={"inputs": inputs})


def _budget(typed: str) -> dict[str, float] | None:
    try:
        return {"max_cost_usd": float(typed)} if typed else None
    except ValueError:
        raise InputError("invalid_input", "The cost limit is a number, such as 0.50.") from None


async def _form(
    request: Request,
    backend: Backend,
    caller: Token,
    typed: Mapping[str, str],
    status: int = 200,
    problem: str | None = None,
) -> Response:
    found = await catalog.list_scenarios(backend, caller)
    return await render(
        request,
        "new",
        status,
        scenarios=[(scenario, fields_of(scenario.inputs)) for scenario in found.items],
        typed=typed,
        problem=problem,
        nonce=typed.get("nonce") or secrets.token_hex(16),
    )
