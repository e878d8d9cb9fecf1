"""`cerebrum tune`: the cheapest cascade for one level, found on the user's own data."""

from __future__ import annotations

import json
import os
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cerebrum import settings
from cerebrum.cli import experiment_runs, output
from cerebrum.cli.connection import TEXT, with_client
from cerebrum.cli.formats import dollars
from cerebrum.cli.preflight import is_scenario_file
from cerebrum.errors import InputError

if TYPE_CHECKING:
    from cerebrum.experiments.tuning.scenario_file import EditableScenario
    from cerebrum.payloads.tuning import TuningReport


def _check_share(ctx: click.Context, param: click.Parameter, value: float) -> float:
    if not 0 <= value <= 1:
        raise click.BadParameter("it is a share from 0 to 1, and 0.01 is one point.")
    return value


@click.command()
@click.argument("scenario", metavar="SCENARIO|FILE.yaml")
@experiment_runs.data_option
@click.option("--level", "level_id", type=TEXT, required=True, metavar="ID", help="An `llm` level.")
@experiment_runs.budget_option
@click.option(
    "--tolerance",
    default=0.01,
    callback=_check_share,
    metavar="SHARE",
    help="How far below the best single model's the score may be. Default: 0.01, one point.",
)
@click.option(
    "--model",
    "models",
    type=TEXT,
    multiple=True,
    metavar="ID",
    help="A candidate. Default: the usable models that the level allows.",
)
@click.option("--write", is_flag=True, help="Put the result in the level's model_constraint.")
@experiment_runs.id_option
@experiment_runs.run_options
@output.json_option
def tune(
    scenario: str,
    data: Path,
    level_id: str,
    max_cost: float,
    tolerance: float,
    models: tuple[str, ...],
    write: bool,
    experiment_id: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Find the cheapest cascade of models that scores about as well as the best one.

    It is an experiment in which each candidate answers each row once. With the same --id, another
    --tolerance or --write spends nothing.
    """
    from cerebrum.experiments.design import ExperimentDesign, scenario_of
    from cerebrum.experiments.tuning import candidates, report
    from cerebrum.experiments.tuning.scenario_file import EditableScenario
    from cerebrum.jobs import loader
    from cerebrum.jobs.client import new_job_id
    from cerebrum.jobs.tenants import bundle_for_tenant
    from cerebrum.llm.config import load_config
    from cerebrum.stack.control import effective_env

    env = effective_env(os.environ, starts_jobs=True)
    folder = settings.scenarios_dir(env)
    if is_scenario_file(scenario):
        loaded = loader.check_file(Path(scenario).expanduser(), folder)
    else:
        loaded = loader.check_id(scenario, folder)
    bundle = loaded.require()
    level = candidates.find_level(scenario_of(bundle), level_id)
    file = EditableScenario(loaded.file, level_id) if write else None
    rows = experiment_runs.load_rows(data, bundle, env)
    offer = load_config(settings.config_dir(env)).offer(env)

    merged = with_client(
        lambda client, _: bundle_for_tenant(client.database, bundle, options["tenant"]),
        starts_jobs=True,
    )
    as_run = candidates.find_level(scenario_of(merged), level_id)
    if as_run.model_constraint != level.model_constraint:
        output.warn("The tenant's override of this model_constraint will win over the file's.")
    names = candidates.choose_candidates(as_run, models, offer, options["compute"], output.note)
    bundle = candidates.without_constraint(bundle, level_id)
    variants = candidates.tuning_variants(bundle, level_id, names)
    design = ExperimentDesign(bundle, variants, rows, max_cost, **options)
    if experiment_id is None:
        experiment_id = new_job_id("experiment")
        output.note(f"If this command is interrupted, repeat it with: --id {experiment_id}")
    experiment = experiment_runs.run_experiment(design, env, experiment_id)

    result = report.build_tuning_report(experiment, scenario_of(bundle), tolerance)
    changes = report.constraint_changes(result, level, offer)
    refusal = _write(file, changes, result) if file else None
    written = str(file.path) if file and not refusal else None
    if as_json:
        output.echo_json(result.model_dump(mode="json") | {"written": written})
    else:
        _print_report(result, written)
    for note in result.notes:
        output.note(note, "yellow")
    if refusal:  # The answers are paid for, so the result is printed all the same.
        output.note(refusal, "red")
        sys.exit(1)


def _write(file: EditableScenario, changes: dict[str, Any], result: TuningReport) -> str | None:
    """Return why the file was not changed, if it was not."""
    if not result.baseline.score:
        return f"No model scored above 0, so {file.path} is unchanged."
    try:
        file.write(changes)
    except InputError as error:
        return error.message
    return None


def _print_report(report: TuningReport, written: str | None) -> None:
    tuned, best = report.tuned, report.baseline
    output.table(
        ("MODEL", "SCORE", "VERIFIED", "COST", "REACHED"),
        (
            (
                *(each.model, f"{each.score:.1%}", f"{each.passed:.1%}", dollars(each.cost_usd)),
                f"{tuned.reached[each.model]:.0%}" if each.model in tuned.reached else "-",
            )
            for each in report.models
        ),
    )
    share = f" ({tuned.cost_usd / best.cost_usd:.0%} of that)" if best.cost_usd else ""
    output.echo(
        f"\nBest single model: {best.model}, {best.score:.1%} for {dollars(best.cost_usd)}."
    )
    output.echo(
        f"Proposed: {', then '.join(report.cascade)}, for {dollars(tuned.cost_usd)}{share}."
    )
    output.echo(
        f"It scores {tuned.score:.1%} on rows that it was not chosen on "
        f"(95% interval {tuned.low:.1%} to {tuned.high:.1%})."
    )
    output.echo(
        f"Costs are for all {report.rows:,} rows. Tuning spent {dollars(report.spent_usd)}."
    )
    setting = f"cascade: {json.dumps(report.cascade)}"
    if written:
        output.echo(f"\nWrote {setting} to the model_constraint of '{report.level}' in {written}.")
    else:
        again = f"--id {shlex.quote(report.id)} --write"
        output.echo(
            f"\nSet {setting} in the level's model_constraint, or repeat this with: {again}"
        )
