"""Shared by the commands that start a job: follow it, print its result and exit."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, NoReturn

import click

from cerebrum.cli import formats, output
from cerebrum.cli.brain_reply import print_brain_reply
from cerebrum.cli.connection import TEXT, run_on_stack
from cerebrum.util.optional_imports import without_unused_extras
from cerebrum.util.values import pretty

if TYPE_CHECKING:
    from cerebrum.jobs.client import JobClient
    from cerebrum.jobs.workflow_client import WorkflowClient
    from cerebrum.payloads.job import JobResult
    from cerebrum.stack.control import Stack


id_option = click.option("--id", "job_id", type=TEXT, help="The job's id. Default: a new one.")
max_cost_option = click.option(
    "--max-cost", type=float, metavar="USD", help="Lower the scenario's cost limit."
)
pull_request_option = click.option(
    "--pull-request",
    is_flag=True,
    help="Once the checks pass, push the branch and open a pull request. The host of --repo must "
    "be under `forges` in tools.yaml, and its token exported.",
)
review_comments_option = click.option(
    "--review-comments",
    is_flag=True,
    help="With --pull-request: add the review comments on the branch --ref to the request.",
)
detach_option = click.option(
    "--detach", is_flag=True, help="Start the job, print its id and return."
)


def start_and_follow(
    start: Callable[[JobClient, Stack, str], Awaitable[str]],
    prefix: str,
    *,
    job_id: str | None,
    detach: bool,
    as_json: bool,
    starts_jobs: bool = True,
    start_directly: Callable[[WorkflowClient, str], Awaitable[str | None]] | None = None,
) -> NoReturn:
    """Start a job and exit when it ends. `start` takes the job's id and returns the scenario's.

    `start_directly` does the same for a job that stores nothing beforehand, or returns None. The
    job then runs while the command imports Postgres's driver and connects.
    """
    import asyncio

    from cerebrum.jobs.client import check_job_id, new_job_id
    from cerebrum.jobs.workflow_client import WorkflowClient
    from cerebrum.stack import control

    name = new_job_id(prefix) if job_id is None else job_id
    check_job_id(name)
    scenario_id: str | None = None

    async def announce(stack: Stack, starting: Awaitable[str | None]) -> None:
        nonlocal scenario_id
        if scenario_id := await starting:
            url = stack.job_url(name)
            output.note(f"Job {name}" + (f": {url}" if url else ""))

    async def work(client: JobClient, stack: Stack) -> JobResult:
        from cerebrum.cli.progress import watch

        if scenario_id is None:
            await announce(stack, start(client, stack, name))
        assert scenario_id is not None
        if detach:
            return await client.wait_until_recorded(name, scenario_id)
        await watch(client, name)
        return await client.result(name)

    try:
        stack = control.ensure_up(os.environ, starts_jobs=starts_jobs, say=output.note)
        with without_unused_extras():
            import temporalio  # noqa: F401
        # Only Postgres knows whether a chosen id is free, and an outside one may be unreachable.
        if start_directly and job_id is None and "postgres" in stack.processes:
            asyncio.run(announce(stack, start_directly(WorkflowClient(stack.env), name)))
        result = run_on_stack(stack, work)
    except BaseException as error:
        if scenario_id is not None:
            output.note(f"\nThe job goes on. See it with: cerebrum show {shlex.quote(name)}")
        if isinstance(error, KeyboardInterrupt):
            sys.exit(output.EXIT_INTERRUPTED)
        raise
    report_result(result, detach, as_json)
    sys.exit(result.error is not None)


def report_result(result: JobResult, detach: bool, as_json: bool) -> None:
    if as_json:
        output.echo_json(result.model_dump())
    elif detach:
        output.echo(result.job_id)
    elif result.output is not None and result.scenario.id == "brain":
        print_brain_reply(result.output)
    elif result.output is not None:
        output.echo(pretty(result.output))
    for line in formats.warning_lines(result):
        output.note(line, "yellow")
    if result.error:
        output.note(f"error ({result.error.code}): {result.error.message}", "red")
    if not detach:
        if branch := formats.branch_hint(result):
            output.note(branch)
        cost = f"{formats.dollars(result.cost_usd)}, {result.tokens:,} tokens"
        colour = "red" if result.error else "yellow" if result.warnings else "green"
        output.note(f"{formats.status_label(result.status, result.warnings)}: {cost}", colour)
