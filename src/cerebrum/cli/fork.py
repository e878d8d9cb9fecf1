"""`cerebrum fork`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from cerebrum import settings
from cerebrum.cli import output
from cerebrum.cli.connect import TEXT
from cerebrum.cli.starting import detach_option, id_option, max_cost_option, start_and_follow

if TYPE_CHECKING:
    from cerebrum.client import Client
    from cerebrum.stack.control import Stack


@click.command()
@click.argument("job", type=TEXT)
@click.option(
    "--from", "level", type=TEXT, metavar="LEVEL", required=True, help="The first to run again."
)
@click.option("--scenario", "file", type=Path, help="Today's scenario file, if it has moved.")
@id_option
@max_cost_option
@detach_option
@output.json_option
def fork(
    job: str,
    level: str,
    file: Path | None,
    job_id: str | None,
    max_cost: float | None,
    detach: bool,
    as_json: bool,
) -> None:
    """Run a job again from one of its levels.

    The new job reuses all that JOB did before that level, and runs today's scenario from there.
    """
    from cerebrum.forks import Forking, start_fork
    from cerebrum.payloads.job import Fork, JobInput
    from cerebrum.planning import validated

    budget = validated(JobInput, {"prompt": "", "budget": {"max_cost_usd": max_cost}}).budget

    async def start(client: Client, stack: Stack, name: str) -> str:
        folder = settings.scenarios_dir(stack.env)
        return await start_fork(
            client, name, Forking(Fork(job_id=job, level=level), folder, file, budget)
        )

    start_and_follow(start, job_id, "fork", detach=detach, as_json=as_json)
