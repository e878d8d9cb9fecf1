"""`cerebrum retry` and `cerebrum fork`."""

from __future__ import annotations

import sys
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cerebrum import settings
from cerebrum.cli import output
from cerebrum.cli.commands.jobs import filter_options
from cerebrum.cli.connection import TEXT, with_client
from cerebrum.cli.formats import dollars, status_label
from cerebrum.cli.job_options import current_user
from cerebrum.cli.start_job import detach_option, id_option, max_cost_option, start_and_follow
from cerebrum.errors import InputError

if TYPE_CHECKING:
    from cerebrum.jobs.client import JobClient
    from cerebrum.payloads.job import BudgetLimits, JobResult
    from cerebrum.stack.control import Stack

    StartRetry = Callable[[JobClient, Stack, str, str], Awaitable[str]]


@click.command()
@click.argument("job", type=TEXT, required=False)
@filter_options
@click.option(
    "--limit", type=click.IntRange(1, 10**9), metavar="N", help="Only the newest N. Default: all."
)
@click.option("--scenario-file", "file", type=Path, help="The scenario's file, if it has moved.")
@id_option
@click.option(
    "--max-cost",
    type=float,
    metavar="USD",
    help="The most that each retry may spend, up to the scenario's limit. Default: as before.",
)
@detach_option
@output.json_option
def retry(
    job: str | None,
    file: Path | None,
    job_id: str | None,
    max_cost: float | None,
    detach: bool,
    as_json: bool,
    **filters: Any,
) -> None:
    """Resume a job from where it stopped, or redo its failed items.

    The new job runs the current scenario and plugins, and pays only for what is missing. With
    filters in place of JOB, it retries each matching job that has work left and no retry yet.
    """
    from cerebrum.jobs.retry import RetryOptions, start_retry
    from cerebrum.payloads.asker import OPERATOR

    budget = _parse_budget(max_cost)

    async def start(client: JobClient, stack: Stack, name: str, retried: str) -> str:
        options = RetryOptions(
            settings.scenarios_dir(stack.env),
            file,
            budget,
            started_by=current_user(),
            asker=OPERATOR,
        )
        return await start_retry(client, name, retried, options)

    filters = {name: value for name, value in filters.items() if value is not None}
    if (job is None) == (not filters):
        raise click.UsageError("Name one JOB, or else give filters such as --status failed.")
    if job is not None:
        start_one = partial(start, retried=job)
        start_and_follow(start_one, "retry", job_id=job_id, detach=detach, as_json=as_json)
    if job_id is not None:
        raise click.UsageError("--id names one job, so it cannot go with filters.")
    results, refused = with_client(
        lambda client, stack: _retry_all(client, stack, start, filters, detach), starts_jobs=True
    )
    _print_results(results, as_json)
    sys.exit(refused > 0 or any(result.error for result in results.values()))


async def _retry_all(
    client: JobClient, stack: Stack, start: StartRetry, filters: dict[str, Any], detach: bool
) -> tuple[dict[str, JobResult], int]:
    """Retry the matching jobs. Return the results by old job id, and how many were refused."""
    from cerebrum.jobs.client import new_job_id

    filters.setdefault("limit", 10**9)
    rows = await client.queries.jobs(**filters, retriable=True)
    if "status" not in filters:  # A person stopped these on purpose.
        rows = [row for row in rows if row.status not in ("rejected", "cancelled")]
    started, refused = {}, 0
    for row in reversed(rows):
        name = new_job_id("retry")
        try:
            await start(client, stack, name, row.job_id)
        except InputError as error:
            output.note(f"{row.job_id} was not retried: {error.message}", "red")
            refused += 1
            continue
        started[row.job_id] = await client.wait_until_recorded(name, row.scenario.id)
        output.note(f"{row.job_id} is retried as {name}")
    if not detach:
        for retried, result in started.items():
            started[retried] = await client.wait_until_settled(result.job_id)
    return started, refused


def _print_results(results: dict[str, JobResult], as_json: bool) -> None:
    if as_json:
        output.echo_json([new.model_dump() | {"retry_of": old} for old, new in results.items()])
    elif not results:
        output.note("No job was retried.")
    else:
        rows = (
            (old, new.job_id, status_label(new.status, new.warnings), dollars(new.cost_usd))
            for old, new in results.items()
        )
        output.table(("JOB", "RETRY", "STATUS", "COST"), rows)


@click.command()
@click.argument("job", type=TEXT)
@click.option(
    "--from", "level", type=TEXT, metavar="LEVEL", required=True, help="The first level to rerun."
)
@click.option("--scenario", "file", type=Path, help="The scenario's file, if it has moved.")
@id_option
@max_cost_option
@detach_option
@output.json_option
def fork(job: str, level: str, file: Path | None, max_cost: float | None, **options: Any) -> None:
    """Run a job again from one of its levels.

    The new job reuses JOB's work before that level, and runs the current scenario from there.
    It has the scenario's whole budget, even if JOB was started with a lower one.
    """
    from cerebrum.jobs.fork import ForkOptions, start_fork
    from cerebrum.payloads.job import Fork

    budget = _parse_budget(max_cost)

    async def start(client: JobClient, stack: Stack, name: str) -> str:
        folder = settings.scenarios_dir(stack.env)
        request = ForkOptions(Fork(job_id=job, level=level), folder, file, budget, current_user())
        scenario_id = await start_fork(client, name, request)
        if max_cost is None:
            await _warn_of_dropped_limit(client, job)
        return scenario_id

    start_and_follow(start, "fork", **options)


async def _warn_of_dropped_limit(client: JobClient, job_id: str) -> None:
    stored = await client.queries.input(job_id) or {}
    usd = (stored.get("limits") or {}).get("max_cost_usd")
    if usd is not None and usd <= stored["budget"]["max_cost_usd"]:
        output.warn(
            f"{job_id} was limited to {dollars(usd)}, and the fork has the scenario's whole "
            "budget. --max-cost limits a fork."
        )


def _parse_budget(max_cost: float | None) -> BudgetLimits | None:
    from cerebrum.jobs.planning import validate_input
    from cerebrum.payloads.job import JobInput

    return validate_input(JobInput, {"prompt": "", "budget": {"max_cost_usd": max_cost}}).budget
