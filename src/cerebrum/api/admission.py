"""Checks on jobs started with a token, which may do less than an operator using Temporal."""

import asyncio
import secrets
from contextlib import AsyncExitStack

from cerebrum.api.backend import Backend
from cerebrum.errors import ErrorCode, InputError
from cerebrum.jobs.client import check_job_id
from cerebrum.jobs.loader import load_bundle
from cerebrum.jobs.planning import resolve_inputs
from cerebrum.jobs.repo_hosts import check_repo
from cerebrum.jobs.submit import Submission, SubmitResult, submit
from cerebrum.jobs.tenants import bundle_for_tenant
from cerebrum.payloads.asker import Asker
from cerebrum.spec.scenario import Scenario
from cerebrum.store.auth.start_limits import counted_start
from cerebrum.store.auth.tokens import Token
from cerebrum.workspace.projects import check_project


async def start_job(
    backend: Backend, caller: Token, job: Submission, key: str | None = None
) -> SubmitResult:
    check_named_tenant(caller, job.tenant if "tenant" in job.model_fields_set else None)
    job = job.model_copy(update={"tenant": caller.tenant})
    async with AsyncExitStack() as stack:

        async def check() -> None:
            await check_submission(backend, job)
            if caller.starts_per_minute:
                # Requests with one key may all arrive before any has claimed it.
                identity = secrets.token_hex() if key is None else key + job.model_dump_json()
                await stack.enter_async_context(counted_start(backend.database, caller, identity))

        asker = Asker(token_id=caller.token_id)
        return await submit(backend.client, job, key, check, caller.owner, asker=asker)


async def load_tenant_scenario(backend: Backend, tenant: str, scenario_id: str) -> Scenario:
    bundle = await asyncio.to_thread(load_bundle, scenario_id, backend.scenarios_dir)
    bundle = await bundle_for_tenant(backend.database, bundle, tenant)
    return bundle.scenarios[bundle.root].scenario


async def check_submission(
    backend: Backend, job: Submission, scenario: Scenario | None = None
) -> None:
    check_chosen_id(job.job_id)
    if job.project and job.project.repo is not None:
        check_repo(job.project.repo, backend.controls().repo_hosts)
    check_project(job.project)
    scenario = scenario or await load_tenant_scenario(backend, job.tenant, job.scenario_id)
    await asyncio.to_thread(resolve_inputs, scenario.inputs, job.inputs)


def check_named_tenant(caller: Token, tenant: str | None) -> None:
    if tenant not in (None, caller.tenant):
        message = f"This token starts jobs only for '{caller.tenant}'. Leave `tenant` out."
        raise InputError(ErrorCode.WRONG_TENANT, message)


def check_chosen_id(job_id: str | None) -> None:
    if job_id is None:
        return
    check_job_id(job_id)
    if ":" in job_id or not job_id.strip("."):
        # `JOB:LEVEL` is the form of a sub-job's id, which another tenant's job may need later.
        raise InputError(ErrorCode.INVALID_INPUT, "`job_id` cannot hold a colon, or be only dots.")
