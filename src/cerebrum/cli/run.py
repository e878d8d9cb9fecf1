"""`cerebrum run`."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cerebrum import settings
from cerebrum.cli import output
from cerebrum.cli.connect import TEXT, config_is_sound
from cerebrum.cli.job_options import job_input
from cerebrum.cli.preflight import check_runnable, tenants_plan
from cerebrum.cli.spending import show_forecast
from cerebrum.cli.starting import detach_option, id_option, max_cost_option, start_and_follow

if TYPE_CHECKING:
    from cerebrum.client import Client
    from cerebrum.spec.bundle import Bundle
    from cerebrum.stack.control import Stack


@click.command()
@click.argument("scenario", metavar="SCENARIO|FILE.yaml")
@click.argument("prompt", type=TEXT, required=False)
@click.option("--prompt-file", type=click.File("rb"), help="Read the prompt from a file.")
@id_option
@click.option("--input", "inputs", type=TEXT, multiple=True, metavar="K=V", help="Set one input.")
@click.option("--inputs-file", type=click.File("rb"), help="Read inputs from a JSON object.")
@click.option(
    "--compute",
    type=click.Choice(["free", "cheap", "frontier"]),
    help="How strong a model the job may use. Default: cheap.",
)
@click.option("--tenant", type=TEXT, help="Whose job it is. Default: the tenant 'default'.")
@max_cost_option
@click.option("--repo", type=TEXT, metavar="PATH|URL", help="Work on a clone of this repository.")
@click.option("--ref", type=TEXT, help="The branch, tag or commit of --repo. Default: its HEAD.")
@click.option("--project", type=TEXT, metavar="NAME", help="Go on from this project's last job.")
@click.option("--scaffold", type=TEXT, metavar="python|web", help="Begin from a template.")
@click.option("--deploy", is_flag=True, help="Deploy to Vercel, once checked and confirmed.")
@detach_option
@click.option("--dry-run", is_flag=True, help="Show the models and the worst-case cost, and stop.")
@output.json_option
def run(
    scenario: str,
    job_id: str | None,
    detach: bool,
    dry_run: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Run a scenario, by its id or its file.

    A PROMPT of - is read from standard input. With --inputs-file it may be left out.
    """
    from cerebrum.forecast import forecast
    from cerebrum.stack.control import effective_env

    # Everything that can be refused is refused here, before any service starts.
    sound = dry_run or config_is_sound()
    env = effective_env(os.environ, starts_jobs=sound)
    bundle, is_file = load_scenario(scenario, settings.scenarios_dir(env))
    given = job_input(bundle, **options)
    if dry_run:
        plan = tenants_plan(bundle, given, env, starts_jobs=False)
        show_forecast(forecast(plan, bundle.root, given), as_json)
        return
    if sound:
        check_runnable(bundle, given, env)

    async def start(client: Client, _: Stack, name: str) -> str:
        await client.start(name, bundle.root, given, bundle if is_file else None)
        return bundle.root

    start_and_follow(start, job_id, bundle.root, detach=detach, as_json=as_json, starts_jobs=sound)


def load_scenario(scenario: str, folder: Path | None) -> tuple[Bundle, bool]:
    from cerebrum.spec.loader import load_bundle, load_bundle_file

    if scenario.lower().endswith((".yaml", ".yml")) or os.sep in scenario:
        return load_bundle_file(Path(scenario).expanduser(), folder), True
    return load_bundle(scenario, folder), False
