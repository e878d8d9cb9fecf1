"""The activities that open an experiment, prepare its trials and store their results."""

import asyncio

from cerebrum import limits
from cerebrum.activities.services import Services
from cerebrum.jobs.planning import resolve_inputs
from cerebrum.payloads.activities import core, experiments
from cerebrum.payloads.budget import ZERO, Ledger
from cerebrum.payloads.experiments import (
    EXPERIMENT,
    ExperimentSpec,
    ExperimentStart,
    StoredVariant,
    Trial,
)
from cerebrum.payloads.job import JobInput
from cerebrum.payloads.plan import PLAN_FORMAT
from cerebrum.payloads.search_attributes import sub_job_id
from cerebrum.payloads.state.experiment import ExperimentState, TrialRef
from cerebrum.payloads.state.job import JobProgress, JobRef, JobState
from cerebrum.spec.bundle import Bundle
from cerebrum.spec.outline import outlines_json
from cerebrum.spec.scenario import Scenario, walk
from cerebrum.store.experiments import ExperimentStore, StoredTrial
from cerebrum.store.jobs.records import JobTags
from cerebrum.store.journal.trials import measure_trial
from cerebrum.store.knowledge import KnowledgeStatus


async def compile_experiment(
    services: Services, job: JobRef, job_input: JobInput, start: ExperimentStart
) -> tuple[Bundle, ExperimentState]:
    """Return the scenario of the experiment's own job. One that is resumed keeps its journal."""
    from cerebrum.experiments.design import VariantSource
    from cerebrum.experiments.variants import compile_variants

    store, blobs = ExperimentStore(services.database), services.blobs
    found = await store.find(job.job_id)
    if start.resumes and found and (found.spec_ref, found.tenant) == (start.spec_ref, job.tenant):
        job.root_run = found.root_run
        await store.reopen(job.job_id, found.ended_run, job_input.budget.max_cost_usd or 0.0)
    spec = ExperimentSpec.model_validate_json(await blobs.get(start.spec_ref))
    variants = [
        VariantSource(each.name, await blobs.get_bundle(each.bundle_ref), each.model, each.level)
        for each in spec.variants
    ]
    compiled = await asyncio.to_thread(
        compile_variants,
        await blobs.get_bundle(spec.bundle_ref),
        variants,
        job_input,
        services.config,
        services.env,
        searchable=services.searchable,
    )
    return compiled.scoring, ExperimentState(
        plans=compiled.plans,
        parallel=spec.parallel,
        is_confirmed=start.is_confirmed,
        is_resumed=start.resumes,
    )


async def record_experiment(
    services: Services, job: JobRef, job_input: JobInput, start: ExperimentStart
) -> None:
    """Store the experiment, in case its client was stopped before it could."""
    spec = ExperimentSpec.model_validate_json(await services.blobs.get(start.spec_ref))
    usd = job_input.budget.max_cost_usd or 0.0
    await ExperimentStore(services.database).add(job.job_id, start.spec_ref, spec, usd)


async def open_trial(services: Services, request: core.OpenSubJobRequest) -> KnowledgeStatus:
    """Record a trial's job with its own plugins, labels and files, as a top-level job has them."""
    state, job = request.state, request.state.job
    assert job.trial is not None
    spec = await ExperimentStore(services.database).spec(job.root_id)
    variant = spec.variants[job.trial.variant]
    bundle = await services.blobs.get_bundle(variant.bundle_ref)
    labels = {EXPERIMENT: job.root_id, "variant": variant.name[: limits.MAX_NAME_CHARS]}
    stored = await services.records.open(
        job,
        request.scenario,
        state,
        bundle.folders,
        services.followed.folder(),
        outlines_json(bundle),
        JobTags(spec.labels | labels),
    )
    files = await services.blobs.load(state.input_files) if state.input_files else []
    await services.files.give_to_job(job.job_id, job.tenant, [file["id"] for file in files])
    return stored


async def prepare_round(
    services: Services, request: experiments.RoundRequest
) -> experiments.PreparedRound:
    store, blobs, parent = ExperimentStore(services.database), services.blobs, request.job
    spec = await store.spec(parent.job_id)
    if (found := await store.next_round(parent.job_id, spec, request.first)) is None:
        return experiments.PreparedRound()
    number, row, done = found
    prompt = await blobs.pack(row.prompt)
    files = [dict(file) for file in await services.files.get(parent.tenant, row.files)]
    trials = []
    for index, variant in enumerate(spec.variants):
        if index in done:
            continue
        bundle = await blobs.get_bundle(variant.bundle_ref)
        scenario = bundle.scenarios[bundle.root].scenario
        inputs = await asyncio.to_thread(resolve_inputs, scenario.inputs, row.inputs)
        state = JobState(
            job=_trial_job(parent, spec, number, index, scenario),
            prompt=prompt,
            inputs=await blobs.pack(inputs),
            input_files=await blobs.pack(files) if files else None,
            compute=spec.compute,
            budget=scenario.budget,
            ledger=Ledger(limit=ZERO),
            progress=JobProgress(),
            plan_format=PLAN_FORMAT,
        )
        trials.append(trial := experiments.PreparedTrial(state=state))
        if request.is_resumed:
            trial.spent_before = (await services.journal.spent(parent, state.job.path)).amount
    expected = None if row.expected is None else await blobs.pack(row.expected, parsed=True)
    return experiments.PreparedRound(
        number=number, row=number % spec.rows, trials=trials, expected=expected
    )


async def record_trial(services: Services, end: experiments.TrialEnd) -> core.Empty:
    store = ExperimentStore(services.database)
    assert end.trial.trial is not None
    spec, index = await store.spec(end.job.job_id), end.trial.trial.variant
    measures = await measure_trial(services.database, end.trial, end.started_at)
    repeat, row = divmod(end.round, spec.rows)
    trial = Trial(
        **end.model_dump(include={"status", "error", "failed_in_outage", "score", "scorers"}),
        **dict(measures),
        variant=spec.variants[index].name,
        row=row,
        repeat=repeat,
        job_id=end.trial.job_id,
        latency_s=round(max(0.0, end.duration_s) + measures.skipped_s, 3),
    )
    await store.add_trial(
        end.job.job_id, end.round, index, StoredTrial(data=trial, output=end.output)
    )
    return core.Empty()


def _trial_job(
    parent: JobRef, spec: ExperimentSpec, round_: int, index: int, scenario: Scenario
) -> JobRef:
    repeat, row = divmod(round_, spec.rows)
    name = f"row{row + 1}.v{index + 1}" + (f".r{repeat + 1}" if spec.repeat > 1 else "")
    job_id, path = sub_job_id(parent.job_id, name), f"{round_}.{index}/"
    source = _source_of_answers(spec.variants, index)
    shares = None if source is None else (path, f"{round_}.{source}/")
    level = spec.variants[index].level
    pinned = (top.id for top in scenario.levels if any(each.id == level for each in walk([top])))
    fields = {
        "job_id": job_id,
        "scenario_id": scenario.id,
        "path": path,
        "parent_id": parent.job_id,
        "trial": TrialRef(
            job_id=job_id, variant=index, shares=shares, pinned_level=next(pinned, None)
        ),
    }
    return parent.model_copy(update=fields)


def _source_of_answers(variants: list[StoredVariant], index: int) -> int | None:
    """Variants that differ in one level's model take the others' answers from the first of them."""
    variant = variants[index]
    alike = ((other.bundle_ref, other.level) for other in variants)
    first = list(alike).index((variant.bundle_ref, variant.level))
    return first if variant.level and first != index else None
