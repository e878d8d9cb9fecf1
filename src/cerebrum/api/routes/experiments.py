"""Routes that start, list, read, resume and cancel experiments."""

import asyncio
from typing import Annotated
from urllib.parse import quote, unquote

from fastapi import Depends, Path, Query, Response

from cerebrum import settings
from cerebrum.api.admission import check_chosen_id, check_named_tenant
from cerebrum.api.backend import Backend
from cerebrum.api.dependencies import BackendDep, Caller
from cerebrum.api.experiment_schemas import ExperimentRequest, ResumeRequest
from cerebrum.api.json_router import create_json_router
from cerebrum.api.pagination import PAGE_SIZE, After, Limit, encode_cursor, paginate
from cerebrum.api.schemas import Page
from cerebrum.errors import ErrorCode, InputError
from cerebrum.experiments import reader, runs
from cerebrum.experiments.design import ExperimentDesign, VariantSource, check_design, name_variants
from cerebrum.experiments.reader import find_experiment, read_experiment
from cerebrum.experiments.report import ExperimentReport, build_report
from cerebrum.experiments.report_junit import report_junit
from cerebrum.experiments.tuning.candidates import tuning_variants
from cerebrum.experiments.tuning.reader import read_tuning
from cerebrum.jobs.client import new_job_id
from cerebrum.jobs.loader import load_bundle
from cerebrum.jobs.repo_hosts import check_repo
from cerebrum.llm.config import load_config
from cerebrum.payloads.experiments import EXPERIMENT, Experiment, ExperimentRow
from cerebrum.payloads.tuning import TuningReport
from cerebrum.spec.bundle import Bundle
from cerebrum.store.auth.start_limits import counted_start

router = create_json_router("experiments")
_CANCEL_WAIT_S = 4


async def _own_id(
    backend: BackendDep, caller: Caller, experiment_id: Annotated[str, Path()]
) -> str:
    return (await find_experiment(backend.database, unquote(experiment_id), caller.tenant)).id


_OwnId = Annotated[str, Depends(_own_id)]


@router.post("/experiments", status_code=201)
async def start_experiment(
    backend: BackendDep, caller: Caller, body: ExperimentRequest, response: Response
) -> ExperimentReport:
    """Start an experiment. With an `id`, a repeat of the request starts nothing."""
    check_chosen_id(body.id)
    check_named_tenant(caller, body.tenant)
    design = await asyncio.to_thread(_checked_design, backend, body, caller.tenant)
    name = body.id or new_job_id(EXPERIMENT)
    async with counted_start(backend.database, caller, name):
        await runs.start(backend.client, name, design, started_by=caller.owner)
    response.headers["Location"] = f"/v1/experiments/{quote(name, safe='')}"
    return await get_experiment(backend, name)


@router.get("/experiments")
async def list_experiments(
    backend: BackendDep, caller: Caller, after: After, limit: Limit = PAGE_SIZE
) -> Page[ExperimentRow]:
    """List the tenant's experiments, newest first."""
    before = (after.at, after.job_id) if after else None
    rows = await reader.list_experiments(backend.database, caller.tenant, limit + 1, before)
    return paginate(rows, limit, lambda row: encode_cursor(row.started_at, row.id))


@router.get("/experiments/{experiment_id}")
async def get_experiment(backend: BackendDep, own_id: _OwnId) -> ExperimentReport:
    """Return the experiment's report, as it stands."""
    return await asyncio.to_thread(build_report, await read_experiment(backend.database, own_id))


@router.get("/experiments/{experiment_id}/progress")
async def get_experiment_progress(backend: BackendDep, own_id: _OwnId) -> ExperimentRow:
    """Return its status, jobs and spend. This is the one to poll."""
    return ExperimentRow(**dict(await find_experiment(backend.database, own_id)))


@router.get("/experiments/{experiment_id}/trials")
async def get_experiment_trials(backend: BackendDep, own_id: _OwnId) -> Experiment:
    """Return its rows, and each job's output, scores and cost."""
    return await read_experiment(backend.database, own_id)


@router.get("/experiments/{experiment_id}/tuning")
async def get_experiment_tuning(
    backend: BackendDep, own_id: _OwnId, tolerance: Annotated[float, Query(ge=0, le=1)] = 0.01
) -> TuningReport:
    """Return the cheapest cascade within the tolerance, for an experiment started with `tune`."""
    return await read_tuning(backend.database, own_id, tolerance)


@router.get("/experiments/{experiment_id}/junit", response_class=Response)
async def get_experiment_junit(backend: BackendDep, own_id: _OwnId) -> Response:
    """Return the report as JUnit XML."""
    xml = await asyncio.to_thread(report_junit, await read_experiment(backend.database, own_id))
    return Response(xml, media_type="application/xml")


@router.post("/experiments/{experiment_id}/resume")
async def resume_experiment(
    backend: BackendDep, caller: Caller, own_id: _OwnId, body: ResumeRequest | None = None
) -> ExperimentReport:
    """Run the rows that an ended experiment lacks. No stored answer is bought again."""
    # An operator may have started it on a repository that a token could not name.
    project = (await find_experiment(backend.database, own_id)).spec.project
    if project and project.repo is not None:
        check_repo(project.repo, backend.controls().repo_hosts)
    async with counted_start(backend.database, caller, new_job_id(own_id)):
        await runs.resume(backend.client, own_id, body.max_cost_usd if body else None)
    return await get_experiment(backend, own_id)


@router.post("/experiments/{experiment_id}/cancel")
async def cancel_experiment(backend: BackendDep, own_id: _OwnId) -> ExperimentReport:
    """Stop it. It keeps the rows that are done."""
    await backend.client.cancel(own_id, _CANCEL_WAIT_S)
    return await get_experiment(backend, own_id)


def _checked_design(backend: Backend, body: ExperimentRequest, tenant: str) -> ExperimentDesign:
    if body.repo is not None:
        check_repo(body.repo, backend.controls().repo_hosts)
    names, env = (body.scenario, *body.against), backend.environment()
    main, *others = [(name, load_bundle(name, backend.scenarios_dir)) for name in names]
    design = ExperimentDesign(
        bundle=main[1],
        variants=_tuning_variants(main[1], body.tune, body)
        if body.tune
        else name_variants(main, body.models, others),
        rows=body.rows,
        tenant=tenant,
        repo=body.repo,
        ref=body.ref,
        **body.model_dump(include={"max_cost_usd", "repeat", "compute", "parallel", "labels"}),
    )
    check_design(design, load_config(settings.config_dir(env)), env)
    return design


def _tuning_variants(bundle: Bundle, level_id: str, body: ExperimentRequest) -> list[VariantSource]:
    # Only the workers know which models have keys, so the candidates must be named.
    if body.against or body.repeat > 1 or not body.models:
        message = "`tune` needs its candidates in `models`, and takes no `against` or `repeat`."
        raise InputError(ErrorCode.INVALID_INPUT, message)
    return tuning_variants(bundle, level_id, list(dict.fromkeys(body.models)))
