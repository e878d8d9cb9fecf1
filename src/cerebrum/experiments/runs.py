"""Starting an experiment, waiting for it, and resuming one that stopped."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace

from cerebrum.errors import ErrorCode, InputError
from cerebrum.experiments.design import ExperimentDesign
from cerebrum.experiments.reader import find_experiment, read_experiment
from cerebrum.jobs.client import JobClient, check_job_id
from cerebrum.jobs.planning import validate_input
from cerebrum.jobs.tenants import bundle_for_tenant
from cerebrum.payloads.experiments import (
    EXPERIMENT,
    Experiment,
    ExperimentRow,
    ExperimentSpec,
    ExperimentStart,
    StoredVariant,
)
from cerebrum.payloads.job import UNFINISHED, JobInput, ScenarioStamp
from cerebrum.spec.bundle import Bundle
from cerebrum.store.blobs import BlobStore
from cerebrum.store.database import Database
from cerebrum.store.experiments import ExperimentStore
from cerebrum.store.holds import HoldStore, file_ref, held_by
from cerebrum.store.jobs.idempotency import IdempotencyKeys
from cerebrum.store.jobs.records import JobTags, id_taken

_POLL_S, _MAX_POLL_S = 0.05, 0.5
_STALLED_S = 3


async def start(
    client: JobClient,
    experiment_id: str,
    design: ExperimentDesign,
    *,
    started_by: str | None = None,
    is_confirmed: bool = False,
) -> None:
    """Start a checked design, whose rows name stored files. It is safe to repeat.

    If the id is that of the same experiment, nothing starts, unless it stopped early and the
    design has a larger budget. With `is_confirmed`, no admin is asked about a large budget.
    """
    check_job_id(experiment_id)
    database, store = client.database, ExperimentStore(client.database)
    job_input, fingerprint = design.job_input(experiment_id), design.fingerprint()
    if found := await store.find(experiment_id):
        if found.tenant != design.tenant:
            raise id_taken(experiment_id)
        if found.spec.fingerprint != fingerprint:
            message = f"The experiment '{experiment_id}' has other rows, variants or options."
            raise InputError(ErrorCode.JOB_ID_TAKEN, f"{message} Choose a new id.")
        has_stopped = found.status not in (*UNFINISHED, "succeeded")
        if has_stopped and design.max_cost_usd > found.max_cost_usd:
            await resume(client, experiment_id, design.max_cost_usd, is_confirmed=is_confirmed)
        return
    files = list(dict.fromkeys(file for row in design.rows for file in row.files))
    await client.files.get(design.tenant, files)
    design = await with_overrides(database, design)
    refs = [file_ref(design.tenant, file) for file in files]
    if not await HoldStore(database).hold_for_start(experiment_id, refs):
        # The worker may have opened it since it was looked for.
        if (found := await store.find(experiment_id)) and found.spec.fingerprint == fingerprint:
            return
        raise id_taken(experiment_id)
    with held_by(experiment_id):
        blobs = BlobStore(database)
        spec = await _store_design(blobs, design, fingerprint)
        spec_ref = await blobs.put(spec.model_dump_json().encode())
    run = await client.start(
        experiment_id,
        EXPERIMENT,
        job_input,
        ticket=fingerprint,
        started_by=started_by,
        experiment=ExperimentStart(spec_ref=spec_ref, is_confirmed=is_confirmed),
    )
    tags = JobTags(job_input.labels, None, started_by)
    await IdempotencyKeys(database).record(experiment_id, EXPERIMENT, design.tenant, run, tags=tags)
    await store.add(experiment_id, spec_ref, spec, design.max_cost_usd)


async def resume(
    client: JobClient,
    experiment_id: str,
    max_cost_usd: float | None = None,
    *,
    is_confirmed: bool = False,
) -> None:
    """Run the trials that an ended experiment lacks. `max_cost_usd` is its new total."""
    store = ExperimentStore(client.database)
    found = await find_experiment(client.database, experiment_id)
    usd = found.max_cost_usd if max_cost_usd is None else max_cost_usd
    if found.status in UNFINISHED:
        raise _refused(f"'{experiment_id}' has not ended. Wait for it, or cancel it.")
    if found.jobs == found.planned_jobs and not await store.has_unsettled(experiment_id):
        raise _refused(f"'{experiment_id}' has run and scored every row.")
    ran_out = found.error is not None and found.error.code == ErrorCode.BUDGET_EXCEEDED
    if usd < found.spent_usd or (ran_out and usd <= found.max_cost_usd):
        spent = f"'{experiment_id}' has spent ${found.spent_usd:f} of ${found.max_cost_usd:f}."
        raise _refused(f"{spent} Give it a larger budget, which includes what it has spent.")
    fields = {
        "prompt": f"Measure {found.scenario.id} on {found.spec.rows:,} rows.",
        "tenant": found.tenant,
        "compute": found.spec.compute,
        "budget": {"max_cost_usd": usd},
        "project": found.spec.project,
        "labels": found.labels,
    }
    request = ExperimentStart(spec_ref=found.spec_ref, is_confirmed=is_confirmed, resumes=True)
    job_input = validate_input(JobInput, fields)
    await client.wait_until_closed(experiment_id, found.ended_run)
    await client.start(experiment_id, EXPERIMENT, job_input, experiment=request)
    await store.reopen(experiment_id, found.ended_run, usd)


async def wait(
    client: JobClient,
    experiment_id: str,
    on_progress: Callable[[ExperimentRow, list[str]], None] = lambda *_: None,
) -> Experiment:
    """Return the experiment once it has ended. `on_progress` is also told what it waits for."""
    pause_s, jobs, checked_at = _POLL_S, 0, time.monotonic()
    waiting_for: list[str] = []
    while True:
        found = await find_experiment(client.database, experiment_id)
        if found.jobs != jobs:
            jobs, checked_at, waiting_for = found.jobs, time.monotonic(), []
        elif time.monotonic() > checked_at + _STALLED_S:
            job, checked_at = await client.queries.result(experiment_id), time.monotonic()
            waiting_for = job.waiting_for + [f"the gate {gate.gate_id}" for gate in job.gates]
        on_progress(found, waiting_for)
        if found.status not in UNFINISHED:
            return await read_experiment(client.database, experiment_id)
        await asyncio.sleep(pause_s := min(_MAX_POLL_S, pause_s * 1.2))


async def with_overrides(database: Database, design: ExperimentDesign) -> ExperimentDesign:
    """Return the design as its tenant runs it."""
    variants = [
        replace(variant, bundle=await bundle_for_tenant(database, variant.bundle, design.tenant))
        for variant in design.variants
    ]
    return replace(design, variants=variants)


async def _store_design(
    blobs: BlobStore, design: ExperimentDesign, fingerprint: str
) -> ExperimentSpec:
    variants = [
        StoredVariant(
            name=variant.name,
            scenario=_stamp(variant.bundle),
            model=variant.model,
            level=variant.level,
            bundle_ref=await blobs.put_bundle(variant.bundle),
        )
        for variant in design.variants
    ]
    return ExperimentSpec(
        fingerprint=fingerprint,
        scenario=_stamp(design.bundle),
        bundle_ref=await blobs.put_bundle(design.bundle),
        variants=variants,
        rows_ref=await blobs.put(design.rows_json),
        rows=len(design.rows),
        repeat=design.repeat,
        compute=design.compute,
        parallel=design.parallel,
        project=design.project,
        labels=design.labels,
    )


def _stamp(bundle: Bundle) -> ScenarioStamp:
    loaded = bundle.scenarios[bundle.root]
    return ScenarioStamp(
        id=loaded.scenario.id,
        version=loaded.scenario.version,
        checksum=loaded.checksum,
        effective_checksum=loaded.effective_checksum or loaded.checksum,
    )


def _refused(message: str) -> InputError:
    return InputError(ErrorCode.RETRY_REFUSED, message)
