"""`cerebrum retry`."""

from __future__ import annotations

import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cerebrum import settings
from cerebrum.cli import describing, output
from cerebrum.cli.connect import TEXT, with_client
from cerebrum.cli.jobs import filter_options
from cerebrum.cli.starting import detach_option, id_option, start_and_follow
from cerebrum.errors import InputError

if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable

    from cerebrum.client import Client
    from cerebrum.payloads.job import JobResult
    from cerebrum.stack.control import Stack

    Start = Callable[[Client, Stack, str, str], Awaitable[str]]


@click.command()
@click.argument("job", type=TEXT, required=False)
@filter_options
@click.option(
    "--limit", type=click.IntRange(1, 10**9), metavar="N", help="Only the newest N. Default: all."
)
@click.option("--file", type=Path, help="Today's scenario file, if it has moved.")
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
    """Go on from where a job stopped, or redo its failed items.

    The new job runs today's scenario and plugins, and buys only what is missing. With filters in
    place of JOB, it retries each matching job that has work left and no retry yet.
    """
    from cerebrum.payloads.job import JobInput
    from cerebrum.planning import validated
    from cerebrum.retries import RetryOptions, start_retry

    budget = validated(JobInput, {"prompt": "", "budget": {"max_cost_usd": max_cost}}).budget

    async def start(client: Client, stack: Stack, name: str, retried: str) -> str:
        options = RetryOptions(settings.scenarios_dir(stack.env), file, budget)
        return await start_retry(client, name, retried, options)

    filters = {name: value for name, value in filters.items() if value is not None}
    if (job is None) == (not filters):
        raise click.UsageError("Name one JOB, or else give filters such as --status failed.")
    if job is not None:
        start_and_follow(
            partial(start, retried=job), job_id, "retry", detach=detach, as_json=as_json
        )
    if job_id is not None:
        raise click.UsageError("--id names one job, so it cannot go with filters.")
    results, refusals = with_client(
        lambda client, stack: _retry_all(client, stack, start, filters, detach), starts_jobs=True
    )
    _report(results, as_json)
    sys.exit(refusals > 0 or any(result.error for result in results.values()))


async def _retry_all(
    client: Client, stack: Stack, start: Start, filters: dict[str, Any], detach: bool
) -> tuple[dict[str, JobResult], int]:
    """Each retry's result by the retried job's id, and how many were refused."""
    from cerebrum.client import new_job_id

    filters.setdefault("limit", 10**9)
    rows = await client.queries.jobs(**filters, retriable=True)
    if "status" not in filters:  # A person stopped these on purpose.
        rows = [row for row in rows if row.status not in ("rejected", "cancelled")]
    started, refusals = {}, 0
    for row in reversed(rows):
        name = new_job_id("retry")
        try:
            await start(client, stack, name, row.job_id)
        except InputError as error:
            output.note(f"{row.job_id} was not retried: {error.message}", "red")
            refusals += 1
            continue
        started[row.job_id] = await client.accepted(name, row.scenario.id)
        output.note(f"{row.job_id} goes on as {name}")
    if not detach:
        for retried, result in started.items():
            started[retried] = await client.settled(result.job_id)
    return started, refusals


def _report(results: dict[str, JobResult], as_json: bool) -> None:
    if as_json:
        output.emit([new.model_dump() | {"retry_of": old} for old, new in results.items()])
    elif not results:
        output.note("No job was retried.")
    else:
        rows = (
            (
                *(old, new.job_id, describing.status(new.status, new.warnings)),
                describing.dollars(new.cost_usd),
            )
            for old, new in results.items()
        )
        output.table(("JOB", "RETRY", "STATUS", "COST"), rows)
