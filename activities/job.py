"""The activities that open a job, record its events and spend, and end it."""

import asyncio

from temporalio import activity
from temporalio.client import Client

from cerebrum import limits, settings
from cerebrum.activities import experiments
from cerebrum.activities.brain.decision import pin_registry
from cerebrum.activities.job_input import load_input
from cerebrum.activities.reuse import prepare_fork, prepare_retry
from cerebrum.activities.services import Services
from cerebrum.activities.sessions.history import pack_history
from cerebrum.activities.sessions.turns import signal_next_turns
from cerebrum.errors import CerebrumError, ErrorCode, InputError
from cerebrum.jobs.loader import load_bundle
from cerebrum.jobs.planning import compile_plan, job_budget, resolve_inputs
from cerebrum.jobs.tenants import bundle_for_tenant
from cerebrum.payloads.activities import core
from cerebrum.payloads.activities.stop import StopRequest, StopResult
from cerebrum.payloads.budget import ZERO, Amount, Ledger
from cerebrum.payloads.experiments import EXPERIMENT, ExperimentEnvelope, ExperimentStart
from cerebrum.payloads.job import Fault, JobInput, JobResult, ScenarioStamp
from cerebrum.payloads.knowledge import KnowledgeInventory
from cerebrum.payloads.state.job import JobProgress, JobRef, JobState, SessionTurn
from cerebrum.spec.brain import BRAIN
from cerebrum.spec.bundle import Bundle
from cerebrum.spec.outline import outlines_json
from cerebrum.store.jobs.records import JobTags, id_taken
from cerebrum.store.jobs.turns import TurnResult
from cerebrum.util.text import clip, storable


async def open_job(services: Services, request: core.OpenRequest) -> core.OpenResult:
    """Read the job's input, compile its plan, and claim its id."""
    if storable(request.job_id) != request.job_id:
        raise InputError(
            ErrorCode.INVALID_INPUT, "The job's id holds a character that cannot be stored."
        )
    job = JobRef(
        job_id=request.job_id,
        scenario_id=storable(request.scenario_id),
        tenant="default",
        root_id=request.job_id,
        root_run=request.root_run,
    )
    tags = JobTags(started_by=request.started_by and storable(request.started_by))
    notify = experiment = None
    holds: list[str] = []
    files: list[str] = []
    try:
        if request.cron:
            # Every run of a cron workflow has the same id, and a job's id is its own.
            raise InputError(
                ErrorCode.INVALID_INPUT, "Use a Temporal Schedule instead of `--cron`."
            )
        job_input, envelope = await load_input(services.blobs, request.arguments)
        holds = [ref for ref in (envelope.input_ref, envelope.bundle_ref) if ref]
        tags = tags._replace(labels=job_input.labels, session=job_input.session)
        job.tenant, files = job_input.tenant, job_input.files
        services.reread_config()
        if isinstance(envelope, ExperimentEnvelope):
            experiment = envelope.experiment
            bundle, opened = await _open_experiment(services, job, job_input, experiment)
        else:
            bundle = await _load_bundle(services, job.scenario_id, envelope.bundle_ref)
            notify = bundle.scenarios[bundle.root].scenario.notify
            bundle = await bundle_for_tenant(services.database, bundle, job.tenant)
            opened = await _compile(services, job, job_input, bundle)
        if envelope.fork and opened.state:
            if opened.state.brain:
                raise InputError(
                    ErrorCode.FORK_REFUSED, "A `brain` job cannot be forked. Ask again."
                )
            await prepare_fork(services, opened.state, envelope.fork, bundle)
        elif envelope.retry and opened.state:
            await prepare_retry(services, opened.state, envelope.retry, bundle)
    except CerebrumError as error:
        await services.records.open(
            job, ScenarioStamp(id=job.scenario_id), None, tags=tags, holds=holds
        )
        if error.code == ErrorCode.VALUE_MISSING:
            experiment = None  # Its data is gone.
        refusal = Fault(code=error.code, message=clip(error.message, 16 * limits.KIB))
        opened = core.OpenResult(job=job, refusal=refusal)
    else:
        assert opened.plan is not None and opened.state is not None
        stamp = opened.plan.scenarios[bundle.root].stamp
        folder = services.followed.folder()
        stored = await services.records.open(
            job, stamp, opened.state, bundle.folders, folder, outlines_json(bundle), tags, holds
        )
        opened.state.stock = services.followed.stock(stored)
    # Also for a refused job, which is notified, listed and erased like any other.
    if notify:
        await services.notifications.subscribe(job.job_id, notify)
    if experiment:
        await experiments.record_experiment(services, job, job_input, experiment)
    await services.files.give_to_job(job.job_id, job.tenant, files)
    return opened


async def open_sub_job(services: Services, request: core.OpenSubJobRequest) -> KnowledgeInventory:
    state, folder = request.state, services.followed.folder()
    if state.job.is_trial:
        return services.followed.stock(await experiments.open_trial(services, request))
    stored = await services.records.open(state.job, request.scenario, state, followed=folder)
    return services.followed.stock(stored)


async def check_id(services: Services, request: core.ActivityRequest) -> core.Empty:
    """Fail unless the job that has this id belongs to the same root."""
    if not await services.records.owns_id(request.job):
        raise id_taken(request.job.job_id)
    return core.Empty()


async def record_events(services: Services, batch: core.EventBatch) -> core.Empty:
    await services.records.add_events(_run_id(), batch)
    services.relay.wake()
    return core.Empty()


async def end_job(services: Services, request: core.EndRequest) -> core.EndResult:
    result = await close_record(services, activity.client(), _run_id(), request)
    return core.EndResult(result=result)


async def close_record(
    services: Services, client: Client, run_id: str, request: core.EndRequest
) -> JobResult:
    if request.result.status == "cancelled":  # So that a client's cancel applies to this run only.
        await services.journal.stop(request.job.job_id, run_id)
    await _add_failed_call_costs(services, request)
    # The totals come from the journal, which unlike the ledger includes late replies and resets.
    total = await services.journal.spent(request.job, request.job.path)
    spent = request.events.spent = total.amount
    totals = {"cost_usd": spent.usd, "estimated_usd": total.estimated_usd, "tokens": spent.tokens}
    for event in request.events.events:
        if event.type == "final":
            event.data |= totals
    result = request.result.model_copy(update=totals)
    if request.reply:
        result = TurnResult(**dict(result), reply=request.reply)
    result, has_session = await services.records.end(run_id, request.events, result)
    services.relay.wake_now()
    if has_session:
        await signal_next_turns(services, client, request.job.job_id)
    return result


async def read_charges(services: Services, request: core.JournalRequest) -> core.Charges:
    charges = await services.journal.charges(request.job, [request.path])
    return core.Charges(charges=charges[request.path])


async def stop_calls(services: Services, request: StopRequest) -> StopResult:
    await services.journal.stop(request.job.job_id, _run_id())
    return StopResult(charges=await services.journal.charges(request.job, request.paths))


async def read_spent(services: Services, request: core.JournalRequest) -> core.Spent:
    return await services.journal.spent(request.job, request.path)


def _run_id() -> str:
    return activity.info().workflow_run_id or ""


async def _add_failed_call_costs(services: Services, request: core.EndRequest) -> None:
    """When a job exceeds its budget, add the cost of failed calls to its error and its events."""
    error = request.result.error
    if error is None or request.result.status != "budget_exceeded":
        return
    exceeded = (e.data["limit"] for e in request.events.events if e.type == "budget_exceeded")
    if "max_duration_s" in exceeded:
        return  # It ran out of time, and broke off its own calls.
    lost = await services.journal.lost(request.job)
    if lost == ZERO:
        return
    error.message += (
        f" Calls that gave no answer, as their provider or their worker failed, were charged "
        f"${lost.usd:f} and {lost.tokens:,} tokens."
    )
    for event in request.events.events:
        if event.type in ("scenario_failed", "final"):
            event.data["error"] = error.model_dump()


async def _load_bundle(services: Services, scenario_id: str, ref: str | None) -> Bundle:
    if ref is None:
        folder = settings.scenarios_dir(services.env)
        return await asyncio.to_thread(load_bundle, scenario_id, folder)
    bundle = await services.blobs.get_bundle(ref)
    if bundle.root != scenario_id:
        raise InputError(
            ErrorCode.INVALID_INPUT, f"`bundle_ref` holds the scenario '{bundle.root}'."
        )
    return bundle


async def _open_experiment(
    services: Services, job: JobRef, job_input: JobInput, start: ExperimentStart
) -> tuple[Bundle, core.OpenResult]:
    if job.scenario_id != EXPERIMENT or job_input.budget.max_cost_usd is None:
        raise InputError(ErrorCode.INVALID_INPUT, "Start one with `cerebrum experiment`.")
    bundle, experiment = await experiments.compile_experiment(services, job, job_input, start)
    opened = await _compile(services, job, job_input, bundle)
    assert opened.plan is not None and opened.state is not None
    opened.state.experiment = experiment
    opened.state.ledger.spent = (await services.journal.spent(job, "")).amount
    if opened.plan.without_sandbox == "ask":  # Nobody is asked on a scorer's behalf.
        opened.plan.without_sandbox = "deny"
    return bundle, opened


async def _compile(
    services: Services, job: JobRef, job_input: JobInput, bundle: Bundle
) -> core.OpenResult:
    config, env = services.config, services.env
    scenario = bundle.scenarios[bundle.root].scenario
    plan, inputs = await asyncio.to_thread(
        lambda: (
            compile_plan(bundle, job_input, config, env, searchable=services.searchable),
            resolve_inputs(scenario.inputs, job_input.inputs),
        )
    )
    budget = job_budget(scenario.budget, job_input.budget)
    files = await services.files.get(job.tenant, job_input.files) if job_input.files else []
    state = JobState(
        job=job,
        prompt=await services.blobs.pack(job_input.prompt),
        project=job_input.project,
        inputs=await services.blobs.pack(inputs),
        input_files=await services.blobs.pack([dict(f) for f in files]) if files else None,
        session=job_input.session,
        turn=SessionTurn() if job_input.session else None,
        history=await pack_history(services, [dict(turn) for turn in job_input.history]),
        compute=job_input.compute,
        budget=budget,
        limits=job_input.budget,
        ledger=Ledger(limit=Amount.of(budget)),
        progress=JobProgress(),
        plan_format=plan.format,
        brain=await pin_registry(services) if bundle.root == BRAIN else None,
    )
    return core.OpenResult(job=job, plan=plan, state=state)
