"""The pages that list a tenant's experiments, report one, and show one of its rows."""

import asyncio
import math
from typing import Annotated, Any, Literal, NamedTuple
from urllib.parse import unquote

from fastapi import Query, Request, Response

from cerebrum.api.dependencies import BackendDep, Caller
from cerebrum.api.pages.renderer import create_page_router, render
from cerebrum.api.pages.score_plot import score_plot
from cerebrum.api.pagination import PAGE_SIZE, After, encode_cursor, paginate
from cerebrum.errors import ErrorCode, InputError
from cerebrum.experiments.reader import list_experiments, read_experiment
from cerebrum.experiments.report import build_report, row_scores, trials_by_variant
from cerebrum.experiments.report_text import failed_jobs, simulated_lines
from cerebrum.experiments.statistics import is_tie
from cerebrum.payloads.experiments import Experiment
from cerebrum.payloads.job import UNFINISHED
from cerebrum.util.values import as_text

router = create_page_router()
_RowFilter = Literal["differ", "wrong", "all"]
_START_CHARS = 200
_OPEN_COMPARISONS = 6


class _ScoredRow(NamedTuple):
    at: int
    scores: list[float | None]
    """Each variant's, or None if it has not run the row."""


@router.get("/experiments")
async def experiments_page(
    request: Request, backend: BackendDep, caller: Caller, after: After
) -> Response:
    before = (after.at, after.job_id) if after else None
    found = await list_experiments(backend.database, caller.tenant, PAGE_SIZE + 1, before)
    page = paginate(found, PAGE_SIZE, lambda each: encode_cursor(each.started_at, each.id))
    return await render(request, "experiments", page=page)


@router.get("/experiments/{experiment_id}")
async def experiment_page(
    request: Request,
    backend: BackendDep,
    caller: Caller,
    experiment_id: str,
    rows: _RowFilter | None = None,
    page: Annotated[int, Query(ge=1)] = 1,
) -> Response:
    experiment = await read_experiment(
        backend.database, unquote(experiment_id), caller.tenant, with_outputs=False
    )
    context = await asyncio.to_thread(_report_context, experiment)
    context |= await asyncio.to_thread(_rows_context, experiment, rows, page)
    return await render(request, "experiment", dock_job=experiment.id, **context)


@router.get("/experiments/{experiment_id}/rows/{number}")
async def experiment_row_page(
    request: Request, backend: BackendDep, caller: Caller, experiment_id: str, number: int
) -> Response:
    experiment = await read_experiment(
        backend.database, unquote(experiment_id), caller.tenant, only_row=number - 1
    )
    if not experiment.rows:
        raise InputError(ErrorCode.NOT_FOUND, "The experiment has no such row.")
    (row,) = experiment.rows
    return await render(
        request,
        "experiment_row",
        experiment=experiment,
        number=number,
        row=row,
        files=[file.name for file in await backend.files.get(caller.tenant, row.files)],
        trials=trials_by_variant(experiment),
    )


def _report_context(experiment: Experiment) -> dict[str, Any]:
    report = build_report(experiment)
    shown = report.comparisons
    if len(shown) > _OPEN_COMPARISONS:
        best = max(report.variants, key=lambda variant: variant.score or 0).name
        shown = [each for each in shown if best in (each.a, each.b)]
    return {
        "report": report,
        "started_at": experiment.started_at,
        "is_running": experiment.status in UNFINISHED,
        "plot": score_plot(report.variants),
        "comparisons": shown,
        "other_comparisons": [each for each in report.comparisons if each not in shown],
        "simulated": simulated_lines(report),
        "failed_jobs": failed_jobs,
    }


def _rows_context(experiment: Experiment, shown: _RowFilter | None, page: int) -> dict[str, Any]:
    by_variant = [row_scores(trials) for trials in trials_by_variant(experiment).values()]
    lists: dict[_RowFilter, list[_ScoredRow]] = {"differ": [], "wrong": [], "all": []}
    for at in range(len(experiment.rows)):
        row = _ScoredRow(at, [scores.get(at) for scores in by_variant])
        known = [score for score in row.scores if score is not None]
        lists["all"].append(row)
        if known and not is_tie(1 - min(known)):
            lists["wrong"].append(row)
        if known and not is_tie(max(known) - min(known)):
            lists["differ"].append(row)
    shown = shown or ("differ" if len(by_variant) > 1 else "wrong")
    pages = max(1, math.ceil(len(lists[shown]) / PAGE_SIZE))
    page = min(page, pages)
    rows = []
    for at, scores in lists[shown][(page - 1) * PAGE_SIZE : page * PAGE_SIZE]:
        given = experiment.rows[at]
        rows.append((at, as_text(given.prompt or given.inputs or "")[:_START_CHARS], scores))
    counts = {name: len(each) for name, each in lists.items()}
    return {"rows": rows, "shown": shown, "counts": counts, "page": page, "pages": pages}
