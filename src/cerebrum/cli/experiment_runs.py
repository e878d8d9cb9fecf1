"""Shared by the commands that run an experiment: its options, its rows, and following it."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cerebrum import limits, settings
from cerebrum.cli import output
from cerebrum.cli.connection import TEXT, with_client
from cerebrum.cli.formats import dollars
from cerebrum.cli.job_files import add_files, find_files
from cerebrum.cli.job_options import current_user, project_fields

if TYPE_CHECKING:
    from cerebrum.experiments.design import ExperimentDesign
    from cerebrum.experiments.variants import CompiledVariants
    from cerebrum.jobs.client import JobClient
    from cerebrum.payloads.experiments import DataRow, Experiment, ExperimentRow
    from cerebrum.spec.bundle import Bundle
    from cerebrum.stack.control import Stack

_BAR_WIDTH = 30
_LOGGED_STEPS = 10

data_option = click.option(
    "--data",
    type=click.Path(path_type=Path, readable=False),
    required=True,
    metavar="FILE",
    help="The data set: JSON Lines, CSV or XLSX.",
)
budget_option = click.option(
    "--max-cost",
    type=float,
    required=True,
    metavar="USD",
    help="The most that all its jobs and scorers may spend together.",
)
id_option = click.option(
    "--id",
    "experiment_id",
    type=TEXT,
    help="Its id. Given again, it follows or shows that one, or goes on with a larger --max-cost.",
)


def run_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that are named as the fields of `ExperimentDesign`."""
    options = (
        click.option("--tenant", type=TEXT, default="default", help="Whose jobs they are."),
        click.option(
            "--compute",
            type=click.Choice(["free", "cheap", "frontier"]),
            default="cheap",
            help="How strong a model a level chooses for itself. Default: cheap.",
        ),
        click.option(
            "--parallel",
            type=click.IntRange(1, limits.MAX_PARALLEL),
            default=8,
            metavar="N",
            help="The most jobs at once. Default: 8.",
        ),
        click.option(
            "--repo",
            type=TEXT,
            metavar="PATH|URL",
            help="Start each job from a clone of this repository.",
        ),
        click.option(
            "--ref",
            type=TEXT,
            help="The branch, tag or commit of --repo. Default: its HEAD.",
        ),
    )

    @wraps(command)
    def with_repo(*, repo: str | None, **others: Any) -> None:
        project = project_fields(repo, others["ref"]) or {}
        command(repo=project.get("repo"), **others)

    decorated: Callable[..., None] = with_repo
    for option in reversed(options):
        decorated = option(decorated)
    return decorated


def load_rows(data: Path, bundle: Bundle, env: settings.Environment) -> list[DataRow]:
    """Read the data set for this scenario. Each of a row's `files` is the path of one file."""
    from cerebrum.experiments.datasets import read_dataset
    from cerebrum.experiments.design import scenario_of
    from cerebrum.experiments.scorers import needs_expected
    from cerebrum.jobs.planning import plugins_for

    scenario = scenario_of(bundle)
    must_expect = needs_expected(scenario, plugins_for(bundle.folders, env))
    path = Path(os.path.expanduser(data))  # noqa: PTH111 (Path raises for an unknown user)
    rows = read_dataset(path, scenario.inputs, needs_expected=must_expect, warn=output.warn)
    return [row.model_copy(update={"files": list(map(str, find_files(row.files)))}) for row in rows]


def compile_design(design: ExperimentDesign, env: settings.Environment) -> CompiledVariants:
    """Raise if the design cannot run. It reads the tenant's overrides only if the stack is up."""
    from cerebrum.cli.connection import run_on_stack
    from cerebrum.experiments.caveats import caveats
    from cerebrum.experiments.design import check_design
    from cerebrum.experiments.runs import with_overrides
    from cerebrum.experiments.variants import compile_variants
    from cerebrum.llm.config import load_config
    from cerebrum.stack import control

    config = load_config(settings.config_dir(env))
    check_design(design, config, env)
    if stack := control.running(os.environ):
        design = run_on_stack(stack, lambda client, _: with_overrides(client.database, design))
    job_input = design.job_input("experiment")
    compiled = compile_variants(design.bundle, design.variants, job_input, config, env)
    for line in caveats(design, env):
        output.warn(line)
    return compiled


def run_experiment(
    design: ExperimentDesign,
    env: settings.Environment,
    experiment_id: str | None = None,
    *,
    detach: bool = False,
) -> Experiment:
    """Check the design, store its rows' files, start it, and follow it to its end."""
    from cerebrum.experiments import runs
    from cerebrum.jobs.client import check_job_id, new_job_id

    name = new_job_id("experiment") if experiment_id is None else experiment_id
    check_job_id(name)
    compile_design(design, env)

    async def start(client: JobClient) -> None:
        paths = list(dict.fromkeys(path for row in design.rows for path in row.files))
        added = await add_files(client, design.tenant, list(map(Path, paths)))
        ids = {path: file.id for path, file in zip(paths, added, strict=True)}
        rows = [
            row.model_copy(update={"files": [ids[f] for f in row.files]}) for row in design.rows
        ]
        # Whoever has the command could approve the budget's gate, and has just named the amount.
        await runs.start(
            client, name, replace(design, rows=rows), started_by=current_user(), is_confirmed=True
        )

    return start_and_follow(name, start, detach=detach)


def start_and_follow(
    experiment_id: str, start: Callable[[JobClient], Awaitable[None]] | None, *, detach: bool
) -> Experiment:
    """Return the experiment when it has ended or, with `detach`, as it stands."""
    from cerebrum.experiments import runs
    from cerebrum.experiments.reader import find_experiment, read_experiment

    async def work(client: JobClient, stack: Stack) -> Experiment:
        if start:
            await start(client)
            url = stack.job_url(experiment_id)
            output.note(f"Experiment {experiment_id}" + (f": {url}" if url else ""))
        if detach:
            return await read_experiment(client.database, experiment_id)
        await find_experiment(client.database, experiment_id)
        bar = _ProgressBar()
        try:
            return await runs.wait(client, experiment_id, bar.show)
        except BaseException:
            again = f"cerebrum experiments show --wait {shlex.quote(experiment_id)}"
            output.note(f"\nThe experiment goes on. Follow it with: {again}")
            raise
        finally:
            bar.end_line()

    try:
        return with_client(work, starts_jobs=start is not None)
    except KeyboardInterrupt:
        sys.exit(output.EXIT_INTERRUPTED)


class _ProgressBar:
    """One line that a terminal redraws. A log gets a line for each tenth."""

    def __init__(self) -> None:
        self._is_terminal = sys.stderr.isatty()
        self._step: int | None = None
        self._is_drawn = False
        self._waiting_for: list[str] = []

    def show(self, progress: ExperimentRow, waiting_for: list[str]) -> None:
        for reason in waiting_for:
            if reason not in self._waiting_for:
                self.end_line()
                output.note(f"Waiting for {reason}", "yellow")
        self._waiting_for = waiting_for
        done, total = progress.jobs, progress.planned_jobs
        bar = ("#" * (_BAR_WIDTH * done // total)).ljust(_BAR_WIDTH, "-")
        spent = f"{dollars(progress.spent_usd)} of {dollars(progress.max_cost_usd)}"
        line = f"[{bar}] {done:,}/{total:,} jobs, {spent}"
        step = _LOGGED_STEPS * done // total
        if self._is_terminal:
            click.echo(f"\r{line}\x1b[K", err=True, nl=False)
            self._is_drawn = True
        elif step != self._step:
            output.note(line)
        self._step = step

    def end_line(self) -> None:
        if self._is_drawn:
            click.echo(err=True)
        self._is_drawn = False
