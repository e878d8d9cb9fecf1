"""Commands of the replay gate: `record` and `eval`."""

from __future__ import annotations

import os
import shlex
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cerebrum import settings
from cerebrum.cli import output
from cerebrum.cli.connection import TEXT, with_client
from cerebrum.errors import ErrorCode, InputError

if TYPE_CHECKING:
    from cerebrum.evals.cases import FoundCases
    from cerebrum.evals.comparison import EvalResult
    from cerebrum.jobs.client import JobClient
    from cerebrum.stack.control import Stack

_DEFAULT_LIVE_USD = 1.0
_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("job_id", metavar="JOB", type=TEXT)
@click.option("--name", required=True, type=TEXT, help="The fixture's name.")
@click.option("--scripted", is_flag=True, help="Mark the replies as coming from a mock provider.")
@click.option("--force", is_flag=True, help="Replace a fixture of that name.")
@click.option(
    "--skip-scan", is_flag=True, help="Do not scan the project and the job's files for secrets."
)
@output.json_option
def record(
    job_id: str, name: str, scripted: bool, force: bool, skip_scan: bool, as_json: bool
) -> None:
    """Make a golden fixture of a finished job, beside its scenario's file."""
    from cerebrum.evals import cases, fixture, job_files, masking
    from cerebrum.evals.recorder import SCRIPTED, FixtureRecorder
    from cerebrum.jobs.tenants import apply_overrides
    from cerebrum.store.overrides import OverrideStore

    file_name = cases.file_name(name)

    async def work(client: JobClient, stack: Stack) -> tuple[Path, Path]:
        masking.remember_configured(stack.env, os.environ)
        recorder = FixtureRecorder(client.database)
        job = await recorder.recordable(job_id)
        folder = settings.scenarios_dir(stack.env)
        checked = cases.scenario_of(job.scenario_id, job.plugin_folders, folder)
        base, path = checked.require(), cases.golden_dir(checked.file, job.scenario_id) / file_name
        base = cases.with_scenarios(base, (await recorder.step_scenarios(job)).values())
        if os.path.lexists(path) and not force:
            message = f"{path} exists. Choose another name, or pass --force."
            raise InputError(ErrorCode.FIXTURE_EXISTS, message)
        overrides = await OverrideStore(client.database).sources(job.tenant, base.scenarios)
        bundle = apply_overrides(base, job.tenant, overrides)
        current = bundle.scenarios[bundle.root]
        checksum = current.effective_checksum or current.checksum
        if job.result and job.result.scenario.effective_checksum != checksum:
            output.warn("the scenario has changed since this job ran.")
        recorded = await recorder.fixture(job, bundle)
        recorded.source = SCRIPTED if scripted else recorded.source
        recorded.cassette.overrides = overrides
        await recorder.add_starting_files(recorded.cassette, job, scan=not skip_scan)
        await recorder.add_job_files(recorded.cassette, job, path, scan=not skip_scan)
        replaced = job_files.hashes_in(path)
        fixture.save(recorded, path)
        job_files.remove_unused(replaced, path.parent)
        return path, checked.file if checked.file.is_file() else Path(job.scenario_id)

    path, scenario = with_client(work)
    output.result(as_json, {"job_id": job_id, "name": path.stem, "file": str(path)}, str(path))
    if not as_json:
        output.note(f"Replay it with: cerebrum eval {shlex.quote(str(scenario))}")


@click.command("eval")
@click.argument("targets", nargs=-1, metavar="[SCENARIO|FILE.yaml|FOLDER/]...", type=TEXT)
@click.option("--live", is_flag=True, help="Ask real models, and compare the scores.")
@click.option(
    "--max-cost",
    "--budget",
    type=click.FloatRange(0, 1e6),
    metavar="USD",
    help=f"The most that --live may spend in all. Default: {_DEFAULT_LIVE_USD:g}.",
)
@click.option("--update", is_flag=True, help="Accept the changes, and rewrite the fixtures.")
@click.option("--tenant", type=TEXT, help="Replay with this tenant's overrides.")
@click.option("--junit", type=_FILE, help="Also write a JUnit report.")
@click.option("--markdown", type=_FILE, help="Also write the score diff in Markdown.")
@click.option("--allow-unsandboxed", is_flag=True, help="Run projects' code even with no sandbox.")
@output.json_option
@click.pass_context
def eval(
    ctx: click.Context,
    targets: tuple[str, ...],
    live: bool,
    max_cost: float | None,
    update: bool,
    tenant: str | None,
    junit: Path | None,
    markdown: Path | None,
    allow_unsandboxed: bool,
    as_json: bool,
) -> None:
    """Replay golden fixtures, and exit with 1 if a flow got worse. It needs no key.

    With no argument, replays CEREBRUM_SCENARIOS_DIR, or else ./scenarios, or else the bundled ones.
    """
    from cerebrum.evals import cases, reports
    from cerebrum.stack.control import effective_env

    if max_cost is not None and not (live and max_cost >= 0):  # FloatRange accepts NaN.
        raise InputError(
            ErrorCode.INVALID_INPUT, "--max-cost is a sum in dollars, and goes with --live."
        )
    if update and tenant is not None:
        message = "--update would store one tenant's results for all. Leave out --tenant."
        raise InputError(ErrorCode.INVALID_INPUT, message)
    folder = settings.scenarios_dir(effective_env(os.environ, starts_jobs=live))
    suite = cases.find(targets, folder)
    budget = _DEFAULT_LIVE_USD if max_cost is None else max_cost

    async def work(client: JobClient, stack: Stack) -> list[EvalResult]:
        from cerebrum.evals import masking
        from cerebrum.llm.config import load_config
        from cerebrum.runtime.replay.evaluation import EvalOptions, LiveOptions, evaluate

        masking.remember_configured(stack.env, os.environ)
        live_models = (
            LiveOptions(load_config(settings.config_dir(stack.env)), budget) if live else None
        )
        options = EvalOptions(live_models, update, tenant, "allow" if allow_unsandboxed else "deny")
        live_note = f" against real models, for at most ${budget:g} in all (--max-cost)" * live
        count = len(suite.cases)
        output.note(f"Running {count} fixture{'s' * (count > 1)}{live_note}.")
        return await evaluate(suite.cases, client.database, {**os.environ, **stack.env}, options)

    results = with_client(work, starts_jobs=live) if suite.cases else []
    results += _missing_fixture_results(suite)
    if not as_json:
        _print_results(results)
    for path, render in ((junit, reports.junit), (markdown, reports.markdown)):
        if path:
            _write_report(path, render(results))
    if as_json:
        output.echo_json(reports.as_json(results))
    if suite.skipped:
        output.warn(f"not checked, because they have no fixtures: {', '.join(suite.skipped)}")
    ctx.exit(0 if all(result.passed for result in results) else 1)


def _missing_fixture_results(suite: FoundCases) -> list[EvalResult]:
    from cerebrum.evals.comparison import EvalResult

    advice = "Run a job, and then: cerebrum record JOB --name NAME"
    return [
        EvalResult(
            scenario=name,
            fixture="-",
            file=str(folder),
            source="-",
            problems=[f"there are no fixtures in {folder}. {advice}"],
        )
        for name, folder in suite.lacking.items()
    ]


def _print_results(results: list[EvalResult]) -> None:
    from cerebrum.evals import reports

    output.table(reports.HEADINGS, map(reports.row, results))
    for result in results:
        if lines := reports.details(result):
            output.echo(f"\n{result.file}\n" + textwrap.indent("\n".join(lines), "  "))
    output.echo(f"\n{reports.summary(results)}")
    if any("its recording" in problem for result in results for problem in result.problems):
        output.note("If intended, judge it with --live, or keep the old replies with --update.")


def _write_report(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(
            ErrorCode.CANNOT_WRITE, f"Cannot write {path}: {error.strerror}."
        ) from None
