"""`cerebrum experiment`, and the commands that list, show, resume and cancel experiments."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from cerebrum import settings
from cerebrum.cli import experiment_runs, output
from cerebrum.cli.connection import TEXT, with_client
from cerebrum.cli.formats import dollars
from cerebrum.cli.preflight import load_scenario
from cerebrum.errors import ErrorCode
from cerebrum.util.pairs import parse_pairs

if TYPE_CHECKING:
    from cerebrum.experiments.estimate import ExperimentEstimate
    from cerebrum.experiments.report import ExperimentReport
    from cerebrum.jobs.client import JobClient
    from cerebrum.payloads.experiments import Experiment
    from cerebrum.payloads.job import JobResult
    from cerebrum.stack.control import Stack

_id_argument = click.argument("experiment_id", type=TEXT, metavar="ID")
_detach_option = click.option("--detach", is_flag=True, help="Start it, print its id and return.")


def _report_options(command: Callable[..., None]) -> Callable[..., None]:
    options = (
        click.option(
            "--min-score",
            type=click.FloatRange(0, 1),
            metavar="SCORE",
            help="Exit with status 1 if a variant scores less, from 0 to 1.",
        ),
        click.option(
            "--junit",
            type=click.Path(dir_okay=False, path_type=Path),
            help="Also write a JUnit report.",
        ),
        output.json_option,
    )
    for option in reversed(options):
        command = option(command)
    return command


@click.command()
@click.argument("scenario", metavar="SCENARIO|FILE.yaml")
@experiment_runs.data_option
@experiment_runs.budget_option
@click.option(
    "--model",
    "models",
    type=TEXT,
    multiple=True,
    metavar="ID",
    help="A variant in which this model answers every `llm` level.",
)
@click.option(
    "--against", multiple=True, metavar="FILE.yaml", help="A variant that runs this scenario."
)
@click.option(
    "--repeat", type=click.IntRange(1), default=1, metavar="N", help="Run each row N times."
)
@experiment_runs.id_option
@experiment_runs.run_options
@click.option("--label", "labels", type=TEXT, multiple=True, metavar="K=V", help="Set one label.")
@_detach_option
@click.option("--dry-run", is_flag=True, help="Check the rows, show the worst-case cost, and stop.")
@_report_options
def experiment(
    scenario: str,
    data: Path,
    max_cost: float,
    models: tuple[str, ...],
    against: tuple[str, ...],
    experiment_id: str | None,
    labels: tuple[str, ...],
    detach: bool,
    dry_run: bool,
    min_score: float | None,
    junit: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Score a scenario on a data set, and compare models or versions of it.

    Nothing outside is changed: gates, waits and writes are simulated. The exit status is 1 if a
    row was not run or not scored.
    """
    from cerebrum.experiments.design import ExperimentDesign, name_variants
    from cerebrum.stack.control import effective_env

    env = effective_env(os.environ, starts_jobs=True)
    folder = settings.scenarios_dir(env)
    main, *others = [(name, load_scenario(name, folder)[0]) for name in (scenario, *against)]
    design = ExperimentDesign(
        bundle=main[1],
        variants=name_variants(main, models, others),
        rows=experiment_runs.load_rows(data, main[1], env),
        max_cost_usd=max_cost,
        labels=parse_pairs("--label", labels),
        **options,
    )
    if dry_run:
        from cerebrum.experiments.estimate import estimate_experiment

        compiled = experiment_runs.compile_design(design, env)
        _print_estimate(estimate_experiment(design, compiled), as_json)
        return
    ended = experiment_runs.run_experiment(design, env, experiment_id, detach=detach)
    _report(ended, min_score, junit, as_json, is_detached=detach)


@click.group(invoke_without_command=True)
@output.json_option
@click.pass_context
def experiments(ctx: click.Context, as_json: bool) -> None:
    """List experiments, or show, resume or cancel one."""
    if not ctx.invoked_subcommand:
        ctx.invoke(list_, as_json=as_json)


@experiments.command("list")
@click.option("--tenant", type=TEXT, help="Only this tenant's.")
@click.option(
    "--limit", type=click.IntRange(1, 10**9), default=50, metavar="N", help="Default: 50."
)
@output.json_option
def list_(tenant: str | None, limit: int, as_json: bool) -> None:
    """List experiments, newest first."""
    from cerebrum.experiments.reader import list_experiments

    rows = with_client(lambda client, _: list_experiments(client.database, tenant, limit))
    if as_json:
        output.echo_json([row.model_dump(mode="json") for row in rows])
        return
    output.table(
        ("EXPERIMENT", "SCENARIO", "STATUS", "TENANT", "JOBS", "SPENT", "STARTED", "VARIANTS"),
        (
            (
                *(row.id, row.scenario.id, row.status, row.tenant),
                *(f"{row.jobs:,}/{row.planned_jobs:,}", dollars(row.spent_usd)),
                *(f"{row.started_at.astimezone():%Y-%m-%d %H:%M:%S}", ", ".join(row.variants)),
            )
            for row in rows
        ),
    )


@experiments.command()
@_id_argument
@click.option("--wait", is_flag=True, help="Follow it until it ends.")
@click.option("--trials", is_flag=True, help="Print every row and job as JSON, and no report.")
@_report_options
def show(experiment_id: str, wait: bool, trials: bool, **options: Any) -> None:
    """Print an experiment's report, as it stands."""
    found = experiment_runs.start_and_follow(experiment_id, None, detach=not wait)
    if trials:
        output.echo_json(found.model_dump(mode="json"))
    else:
        _report(found, **options, must_be_whole=wait)


@experiments.command()
@_id_argument
@click.option(
    "--max-cost", type=float, metavar="USD", help="Its new budget, with what it has spent."
)
@_detach_option
@_report_options
def resume(experiment_id: str, max_cost: float | None, detach: bool, **options: Any) -> None:
    """Run the rows that an ended experiment lacks. No stored answer is paid for again."""
    from cerebrum.experiments import runs

    found = experiment_runs.start_and_follow(
        experiment_id,
        lambda client: runs.resume(client, experiment_id, max_cost, is_confirmed=True),
        detach=detach,
    )
    _report(found, **options, is_detached=detach)


@experiments.command()
@_id_argument
@output.json_option
def cancel(experiment_id: str, as_json: bool) -> None:
    """Stop an experiment. It keeps the rows that are done, and can be resumed."""
    from cerebrum.experiments.reader import find_experiment

    async def work(client: JobClient, _: Stack) -> JobResult:
        await find_experiment(client.database, experiment_id)
        return await client.cancel(experiment_id, wait_s=60)

    result = with_client(work)
    text = f"{experiment_id} was not cancelled: its status is {result.status}."
    if result.status == "cancelled":
        text = f"Cancelled {experiment_id}, at a cost of {dollars(result.cost_usd)}."
    fields = {"id": experiment_id, "status": result.status, "spent_usd": result.cost_usd}
    fields |= result.model_dump(include={"estimated_usd"})
    output.result(as_json, fields, text)
    sys.exit(result.status != "cancelled")


def _report(
    found: Experiment,
    min_score: float | None,
    junit: Path | None,
    as_json: bool,
    *,
    is_detached: bool = False,
    must_be_whole: bool = True,
) -> NoReturn:
    from cerebrum.experiments.report import build_report
    from cerebrum.experiments.report_text import report_text

    report = build_report(found)
    text = found.id if is_detached else report_text(report)
    output.result(as_json, report.model_dump(mode="json"), text)
    if is_detached:
        sys.exit(0)
    if junit:
        _write_junit(junit, found)
    if down := sum(trial.failed_in_outage for trial in found.trials):
        again = f"cerebrum experiments resume {shlex.quote(found.id)}"
        output.warn(f"{down:,} of the jobs failed in an outage. Run them again with: {again}")
    gaps, too_low = _gaps(report), _too_low(report, min_score)
    for line in (*gaps, *too_low):
        output.note(line, "red")
    sys.exit(bool(too_low or (gaps and (must_be_whole or min_score is not None))))


def _gaps(report: ExperimentReport) -> list[str]:
    again = f"cerebrum experiments resume {shlex.quote(report.id)}"
    if report.error:
        more = " --max-cost USD" * (report.error.code == ErrorCode.BUDGET_EXCEEDED)
        error = f"error ({report.error.code}): {report.error.message}"
        is_final = report.error.code == ErrorCode.INVALID_INPUT
        return [error] if is_final else [error, f"Go on with: {again}{more}"]
    if report.status != "succeeded":
        return ["It has not ended."]
    if unscored := sum(variant.unscored for variant in report.variants):
        return [f"A scorer could not run on {unscored:,} of the jobs. Score them again: {again}"]
    return []


def _too_low(report: ExperimentReport, min_score: float | None) -> list[str]:
    return [
        f"{variant.name} scores {variant.score or 0:.4g}, and --min-score is {min_score:g}."
        for variant in report.variants
        if min_score is not None and round(variant.score or 0, 9) < min_score
    ]


def _write_junit(path: Path, found: Experiment) -> None:
    from cerebrum.experiments.report_junit import report_junit

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(report_junit(found), encoding="utf-8")
    except OSError as error:
        # The report is on stdout already, so no second JSON document may follow it.
        output.note(f"error ({ErrorCode.CANNOT_WRITE}): {path}: {error.strerror}.", "red")
        sys.exit(2)


def _print_estimate(estimate: ExperimentEstimate, as_json: bool) -> None:
    if as_json:
        output.echo_json(estimate.model_dump())
        return
    output.table(
        ("VARIANT", "JOBS", "EACH LEVEL ONCE", "WORST CASE", "MODELS"),
        (
            (
                *(each.name, f"{each.jobs:,}", dollars(each.each_level_once_usd)),
                *(dollars(each.worst_case_usd), ", ".join(each.models)),
            )
            for each in (*estimate.variants, estimate.scorers)
        ),
    )
    once, worst = dollars(estimate.each_level_once_usd), dollars(estimate.worst_case_usd)
    output.echo(f"\nEach level once: up to {once}. Worst case: {worst}.")
    output.echo("Both take every row to be the largest, and every reply to reach its cap.")
    output.echo(f"The budget, which cannot be exceeded: {dollars(estimate.max_cost_usd)}.")
