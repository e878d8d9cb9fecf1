"""`cerebrum run`."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import click

from cerebrum import settings
from cerebrum.cli import output
from cerebrum.cli.connection import TEXT, config_is_valid
from cerebrum.cli.job_files import find_files, with_files_added
from cerebrum.cli.job_options import build_job_input, current_user
from cerebrum.cli.preflight import check_runnable, compile_for_tenant, load_scenario, past_cascades
from cerebrum.cli.start_job import (
    detach_option,
    id_option,
    max_cost_option,
    pull_request_option,
    review_comments_option,
    start_and_follow,
)

if TYPE_CHECKING:
    from cerebrum.jobs.client import JobClient
    from cerebrum.jobs.workflow_client import WorkflowClient
    from cerebrum.stack.control import Stack


@click.command()
@click.argument("scenario", metavar="SCENARIO|FILE.yaml")
@click.argument("prompt", type=TEXT, required=False)
@click.option("--prompt-file", type=click.File("rb"), help="Read the prompt from a file.")
@id_option
@click.option("--input", "inputs", type=TEXT, multiple=True, metavar="K=V", help="Set one input.")
@click.option("--inputs-file", type=click.File("rb"), help="Read inputs from a JSON object.")
@click.option(
    "--file",
    "paths",
    type=click.Path(readable=False),
    multiple=True,
    help="Give the job a file. A folder gives its files, sorted.",
)
@click.option("--session", type=TEXT, metavar="KEY", help="Make it a turn of this conversation.")
@click.option("--label", "labels", type=TEXT, multiple=True, metavar="K=V", help="Set one label.")
@click.option(
    "--compute",
    type=click.Choice(["free", "cheap", "frontier"]),
    help="How strong a model the job may use. Default: cheap.",
)
@click.option("--tenant", type=TEXT, help="Whose job it is. Default: the tenant 'default'.")
@max_cost_option
@click.option("--repo", type=TEXT, metavar="PATH|URL", help="Work on a clone of this repository.")
@click.option("--ref", type=TEXT, help="The branch, tag or commit of --repo. Default: its HEAD.")
@click.option("--project", type=TEXT, metavar="NAME", help="Build on this project's last job.")
@click.option("--scaffold", type=TEXT, metavar="python|web", help="Begin from a template.")
@click.option("--deploy", is_flag=True, help="Deploy to Vercel, once checked and confirmed.")
@pull_request_option
@review_comments_option
@detach_option
@click.option("--dry-run", is_flag=True, help="Show the models and the worst-case cost, and stop.")
@output.json_option
def run(
    scenario: str, job_id: str | None, detach: bool, dry_run: bool, as_json: bool, **options: Any
) -> None:
    """Run a scenario, by its id or its file.

    A PROMPT of - is read from standard input. With --file, --inputs-file or --review-comments
    it may be left out.
    """
    from cerebrum.jobs.workflow_client import fits_inline, input_argument
    from cerebrum.payloads.asker import OPERATOR
    from cerebrum.stack.control import effective_env

    # Reject all bad input here, before any service starts.
    config_ok = dry_run or config_is_valid()
    env = effective_env(os.environ, starts_jobs=config_ok)
    bundle, is_file = load_scenario(scenario, settings.scenarios_dir(env))
    files = find_files(options.pop("paths"))
    job = build_job_input(bundle, files=files, **options)
    if dry_run:
        from cerebrum.cli.cost_estimate import print_cost_estimate
        from cerebrum.jobs.estimate import estimate_cost

        plan = compile_for_tenant(bundle, job, env, starts_jobs=False)
        past = past_cascades(plan, job.tenant)
        print_cost_estimate(estimate_cost(plan, bundle.root, job, files, past), as_json)
        return
    if config_ok:
        check_runnable(bundle, job, env)

    async def start(client: JobClient, _: Stack, name: str) -> str:
        job_input, pinned = await with_files_added(client, job, files), bundle if is_file else None
        await client.start(
            name, bundle.root, job_input, pinned, started_by=current_user(), asker=OPERATOR
        )
        return bundle.root

    async def start_directly(client: WorkflowClient, name: str) -> str | None:
        run_id = await client.start_workflow(
            name, bundle.root, job, input_argument(job), started_by=current_user(), asker=OPERATOR
        )
        return bundle.root if run_id else None

    stores_nothing = not (files or is_file) and fits_inline(job)
    start_and_follow(
        start,
        bundle.root,
        job_id=job_id,
        detach=detach,
        as_json=as_json,
        starts_jobs=config_ok,
        start_directly=start_directly if stores_nothing else None,
    )
