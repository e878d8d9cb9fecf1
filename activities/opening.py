"""A job's first step: read its input, compile its plan, and claim its id."""

from __future__ import annotations

import asyncio

from cerebrum import limits, settings
from cerebrum.activities.brain_deciding import pin_registry
from cerebrum.activities.forking import go_on_from, take_over
from cerebrum.activities.services import Services
from cerebrum.errors import CerebrumError, InputError
from cerebrum.payloads import steps
from cerebrum.payloads.job import Fault, Handover, JobInput, ScenarioStamp
from cerebrum.payloads.knowledge import Stock
from cerebrum.payloads.state import JobRef, JobState
from cerebrum.payloads.value import INLINE_BYTES
from cerebrum.planning import compile_plan, job_budget, job_inputs, read_input
from cerebrum.policy.ledger import Amount, Ledger
from cerebrum.policy.progress import Progress
from cerebrum.spec.brain import BRAIN
from cerebrum.spec.bundle import Bundle
from cerebrum.spec.loader import load_bundle
from cerebrum.spec.outline import outlines_json
from cerebrum.store.records import id_taken
from cerebrum.tenants import for_tenant
from cerebrum.text import clip, storable


async def open_job(services: Services, request: steps.OpenRequest) -> steps.Opened:
    if storable(request.job_id) != request.job_id:
        raise InputError("invalid_input", "The job's id holds a character that cannot be stored.")
    job = JobRef(
        job_id=request.job_id,
        scenario_id=storable(request.scenario_id),
        tenant="default",
        root_id=request.job_id,
        root_run=request.root_run,
    )
    try:
        if request.cron:
            # Every run of a cron workflow has the same id, and a job's id is its own.
            raise InputError("invalid_input", "Use a Temporal Schedule instead of `--cron`.")
        given, handover = await _input(services, request)
        services.reread_config()
        job.tenant = given.tenant
        bundle = await _bundle(services, job.scenario_id, handover.bundle_ref)
        bundle = await for_tenant(services.database, bundle, job.tenant)
        opened = await _compile(services, job, given, bundle)
        if handover.fork and opened.state:
            if opened.state.brain:
                raise InputError("fork_refused", "A `brain` job cannot be forked. Ask again.")
            await take_over(services, opened.state, handover.fork, bundle)
        elif handover.retry and opened.state:
            await go_on_from(services, opened.state, handover.retry, bundle)
    except CerebrumError as error:
        await services.records.open(job, ScenarioStamp(id=job.scenario_id), None)
        refusal = Fault(code=error.code, message=clip(error.message, 16 * limits.KIB))
        return steps.Opened(job=job, refusal=refusal)
    assert opened.plan is not None and opened.state is not None
    stamp = opened.plan.scenarios[bundle.root].stamp
    folder = services.followed.folder()
    stored = await services.records.open(
        job, stamp, opened.state, bundle.folders, folder, outlines_json(bundle)
    )
    opened.state.stock = services.followed.stock(stored)
    return opened


async def open_sub_job(services: Services, request: steps.OpenSubJobRequest) -> Stock:
    state, folder = request.state, services.followed.folder()
    stored = await services.records.open(state.job, request.scenario, state, followed=folder)
    return services.followed.stock(stored)


async def check_id(services: Services, request: steps.StepRequest) -> steps.Nothing:
    """Fail unless the job that has this id belongs to the same root."""
    if not await services.records.owns_id(request.job):
        raise id_taken(request.job.job_id)
    return steps.Nothing()


async def _input(services: Services, request: steps.OpenRequest) -> tuple[JobInput, Handover]:
    given = await _read(request.arguments)
    if not isinstance(given, Handover):
        return given, Handover()
    whole = given.input or await _read([(await services.blobs.get(given.input_ref or "")).decode()])
    if isinstance(whole, Handover):
        raise InputError("invalid_input", "`input_ref` must refer to a job's input.")
    return whole, given


async def _read(arguments: list[str | None]) -> JobInput | Handover:
    if sum(len(text or "") for text in arguments) <= INLINE_BYTES:
        return read_input(arguments)
    return await asyncio.to_thread(read_input, arguments)


async def _bundle(services: Services, scenario_id: str, ref: str | None) -> Bundle:
    if ref is None:
        folder = settings.scenarios_dir(services.env)
        return await asyncio.to_thread(load_bundle, scenario_id, folder)
    bundle = await services.blobs.get_bundle(ref)
    if bundle.root != scenario_id:
        raise InputError("invalid_input", f"`bundle_ref` holds the scenario '{bundle.root}'.")
    return bundle


async def _compile(
    services: Services, job: JobRef, given: JobInput, bundle: Bundle
) -> steps.Opened:
    config, env = services.config, services.env
    scenario = bundle.scenarios[bundle.root].scenario
    plan, inputs = await asyncio.to_thread(
        lambda: (
            compile_plan(bundle, given, config, env, searchable=services.searchable),
            job_inputs(scenario.inputs, given.inputs),
        )
    )
    budget = job_budget(scenario.budget, given.budget)
    state = JobState(
        job=job,
        prompt=await services.blobs.pack(given.prompt),
        project=given.project,
        inputs=await services.blobs.pack(inputs),
        compute=given.compute,
        budget=budget,
        limits=given.budget,
        ledger=Ledger(limit=Amount.of(budget)),
        progress=Progress(),
        plan_format=plan.format,
        brain=await pin_registry(services) if bundle.root == BRAIN else None,
    )
    return steps.Opened(job=job, plan=plan, state=state)
