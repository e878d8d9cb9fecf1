"""Commands that inspect and cancel jobs."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from cerebrum.cli import audit_trail, describing, output
from cerebrum.cli.connect import TEXT, with_client
from cerebrum.cli.gates import how_to_decide, question

if TYPE_CHECKING:
    from cerebrum.client import Client
    from cerebrum.payloads.job import JobResult
    from cerebrum.stack.control import Stack

_Command = TypeVar("_Command", bound=Callable[..., Any])
_STATUSES = (
    "running",
    "waiting",
    "succeeded",
    "failed",
    "rejected",
    "budget_exceeded",
    "cancelled",
)


def filter_options(command: _Command) -> _Command:
    """The options that choose jobs: `status`, `scenario`, `tenant` and `since`."""
    options = (
        click.option("--status", type=click.Choice(_STATUSES), help="Only those in this state."),
        click.option("--scenario", type=TEXT, metavar="ID", help="Only this scenario's."),
        click.option("--tenant", type=TEXT, help="Only this tenant's."),
        click.option(
            "--since",
            type=click.DateTime(["%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M"]),
            metavar="TIME",
            callback=lambda _, __, local: local and local.astimezone(),
            help="Only those started since this local time, such as '2026-03-01 18:00'.",
        ),
    )
    for option in reversed(options):
        command = option(command)
    return command


limit_option = click.option(
    "--limit", type=click.IntRange(1, 10**9), default=50, metavar="N", help="Default: 50."
)


@click.command()
@filter_options
@limit_option
@output.json_option
def jobs(limit: int, as_json: bool, **filters: Any) -> None:
    """List jobs, newest first."""
    rows = with_client(lambda client, _: client.queries.jobs(**filters, limit=limit))
    if as_json:
        output.emit([row.model_dump(mode="json") for row in rows])
        return
    output.table(
        ("JOB", "SCENARIO", "STATUS", "TENANT", "COST", "STARTED"),
        (
            (
                *(row.job_id, row.scenario.id),
                *(describing.status(row.status, row.warnings), row.tenant),
                describing.dollars(row.cost_usd),
                f"{row.started_at.astimezone():%Y-%m-%d %H:%M:%S}",
            )
            for row in rows
        ),
    )


@click.command()
@click.argument("job", type=TEXT)
@output.json_option
def show(job: str, as_json: bool) -> None:
    """Show a job's status, levels, open gates and output."""

    async def work(client: Client, stack: Stack) -> None:
        result = await client.result(job)
        if as_json:
            output.emit(result.model_dump())
        else:
            _describe(result, stack.job_url(job))

    with_client(work)


@click.command()
@click.argument("job", type=TEXT)
@click.option("--follow", "-f", is_flag=True, help="Keep printing until the job ends.")
@output.json_option
def events(job: str, follow: bool, as_json: bool) -> None:
    """Print a job's events, one to a line. --json gives each in full."""
    from cerebrum.cli.following import job_events

    async def work(client: Client, _: Stack) -> None:
        await client.queries.result(job)
        async for event in job_events(client, job, follow=follow):
            if as_json:
                output.emit(event.model_dump(mode="json"))
            else:
                output.say(audit_trail.entry(event))

    with_client(work)


@click.command()
@click.argument("job", type=TEXT)
@output.json_option
def cancel(job: str, as_json: bool) -> None:
    """Stop a job, with its sub-jobs and its calls in flight."""
    result = with_client(lambda client, _: client.cancel(job, wait_s=60))
    if as_json:
        output.emit(result.model_dump())
    elif result.status == "cancelled":
        output.say(f"Cancelled {job}, at a cost of {describing.dollars(result.cost_usd)}.")
    else:
        output.say(f"{job} was not cancelled: its status is {result.status}.")
    sys.exit(result.status != "cancelled")


def _describe(result: JobResult, url: str | None) -> None:
    scenario = result.scenario
    output.say(f"{result.job_id}: {result.status}")
    output.say(f"Scenario: {scenario.id} {scenario.version or ''}".rstrip())
    output.say(f"Cost: {describing.dollars(result.cost_usd)}, {result.tokens:,} tokens")
    if url:
        output.say(f"History: {url}")
    if branch := describing.branch(result):
        output.say(branch)
    if result.levels:
        output.say("")
        output.table(
            ("LEVEL", "VERDICT", "VISITS", "ATTEMPTS", "MODEL"),
            ((at.id, at.verdict, at.visits, at.attempts, at.model or "") for at in result.levels),
        )
    for gate in result.gates:
        output.say(f"\n{question(gate)}\n{how_to_decide(result.job_id, gate)}")
    for caution in describing.cautions(result):
        output.say(f"\n{caution}")
    if result.error:
        output.say(f"\nError ({result.error.code}): {result.error.message}")
    if result.output is not None:
        output.say(f"\n{describing.as_shown(result.output)}")
