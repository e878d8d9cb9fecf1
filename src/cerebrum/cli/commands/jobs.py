"""Commands that inspect, cancel and export jobs."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cerebrum import settings
from cerebrum.cli import formats, output
from cerebrum.cli.connection import TEXT, with_client
from cerebrum.cli.formats import dollars, gate_text, how_to_decide
from cerebrum.errors import ErrorCode, InputError
from cerebrum.util.pairs import parse_pairs
from cerebrum.util.values import pretty

if TYPE_CHECKING:
    from cerebrum.jobs.client import JobClient
    from cerebrum.payloads.files import JobFile
    from cerebrum.payloads.job import JobResult
    from cerebrum.payloads.job_row import JobRow
    from cerebrum.payloads.workspace import Workspace
    from cerebrum.stack.control import Stack
    from cerebrum.store.database import Row

_STATUSES = (
    "running",
    "waiting",
    "succeeded",
    "failed",
    "rejected",
    "budget_exceeded",
    "cancelled",
)


def _parse_labels(
    _: click.Context, __: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, str] | None:
    return parse_pairs("--label", pairs) or None


def time_option(name: str, help_text: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option(
        name,
        type=click.DateTime(["%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M"]),
        metavar="TIME",
        callback=lambda _, __, local: local and local.astimezone(),
        help=help_text,
    )


def filter_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that select jobs. Each is named as in `JobListFilters`, or is None."""
    options = (
        click.option("--status", type=click.Choice(_STATUSES), help="Only those in this state."),
        click.option("--scenario", type=TEXT, metavar="ID", help="Only this scenario's."),
        click.option("--tenant", type=TEXT, help="Only this tenant's."),
        time_option(
            "--since", "Only those started since this local time, such as '2026-03-01 18:00'."
        ),
        click.option(
            "--label",
            "labels",
            type=TEXT,
            multiple=True,
            metavar="K=V",
            callback=_parse_labels,
            help="Only those with this label. Repeat it to require several.",
        ),
        click.option("--session", type=TEXT, metavar="KEY", help="Only this conversation's."),
        click.option(
            "--search",
            type=TEXT,
            callback=lambda _, __, text: (text or "").strip() or None,
            help="Only those with this text in their id, input, labels, file names or output.",
        ),
    )
    for option in reversed(options):
        command = option(command)
    return command


@click.command()
@filter_options
@click.option(
    "--limit", type=click.IntRange(1, 10**9), default=50, metavar="N", help="Default: 50."
)
@output.json_option
def jobs(limit: int, as_json: bool, **filters: Any) -> None:
    """List jobs, newest first. With no filter, the table has an experiment and not its jobs."""
    import asyncio

    from cerebrum.stack import control
    from cerebrum.store.database import Database
    from cerebrum.store.jobs.listing import list_jobs

    async def read(stack: Stack) -> list[Row]:
        async with Database(stack.database_url, retry_forever=False) as database:
            return await list_jobs(database, **filters, limit=limit)

    filters["without_trials"] = not (as_json or any(filters.values()))
    rows = asyncio.run(read(control.ensure_up(os.environ, starts_jobs=False, say=output.note)))
    if as_json:
        from cerebrum.payloads.job_row import JobRow

        output.echo_json([JobRow(**row).model_dump(mode="json") for row in rows])
        return
    has_labels = any(row["labels"] for row in rows)
    output.table(
        ("JOB", "SCENARIO", "STATUS", "TENANT", "COST", "STARTED", "LABELS" if has_labels else ""),
        (
            (
                row["job_id"],
                row["scenario"]["id"],
                formats.status_label(row["status"], row["warnings"]),
                row["tenant"],
                dollars(float(row["cost_usd"])),
                f"{row['started_at'].astimezone():%Y-%m-%d %H:%M:%S}",
                formats.labels_text(row["labels"]),
            )
            for row in rows
        ),
    )


@click.command()
@click.argument("job", type=TEXT)
@output.json_option
def show(job: str, as_json: bool) -> None:
    """Show a job's status, files, labels, levels, open gates and output."""

    async def work(client: JobClient, stack: Stack) -> None:
        result = await client.result(job)
        (row,) = await client.queries.jobs(job_id=job)
        files = await client.files.of_job(job)
        if as_json:
            given = {"files": list(map(dict, files)), "labels": row.labels, "session": row.session}
            output.echo_json(result.model_dump() | {k: v for k, v in given.items() if v})
        else:
            _print_result(result, row, files, stack.job_url(job))

    with_client(work)


@click.command()
@click.argument("job", type=TEXT)
@click.option("--follow", "-f", is_flag=True, help="Keep printing until the job ends.")
@output.json_option
def events(job: str, follow: bool, as_json: bool) -> None:
    """Print a job's events, one to a line. --json gives each in full."""
    from cerebrum.cli.progress import job_events

    async def work(client: JobClient, _: Stack) -> None:
        await client.queries.result(job)  # Raises if there is no such job.
        async for event in job_events(client, job, follow=follow):
            if as_json:
                output.echo_json(event.model_dump(mode="json"))
            else:
                output.echo(formats.audit_line(event))

    with_client(work)


@click.command()
@click.argument("job", type=TEXT)
@output.json_option
def cancel(job: str, as_json: bool) -> None:
    """Stop a job, with its sub-jobs and its calls in flight."""
    result = with_client(lambda client, _: client.cancel(job, wait_s=60))
    if result.status == "cancelled":
        text = f"Cancelled {job}, at a cost of {dollars(result.cost_usd)}."
    else:
        text = f"{job} was not cancelled: its status is {result.status}."
    output.result(as_json, result.model_dump(), text)
    sys.exit(result.status != "cancelled")


def _print_result(result: JobResult, row: JobRow, files: list[JobFile], url: str | None) -> None:
    scenario = result.scenario
    output.echo(f"{result.job_id}: {result.status}")
    output.echo(f"Scenario: {scenario.id} {scenario.version or ''}".rstrip())
    output.echo(f"Cost: {dollars(result.cost_usd)}, {result.tokens:,} tokens")
    details = {
        "Started by": row.started_by,
        "Session": row.session,
        "Labels": formats.labels_text(row.labels),
        "History": url,
    }
    for heading, text in details.items():
        if text:
            output.echo(f"{heading}: {text}")
    if files:
        lines = (f"{file.id}  {formats.file_line(file)}" for file in files)
        output.echo("\n  ".join(["Files:", *lines]))
    if branch := formats.branch_hint(result):
        output.echo(branch)
    if result.levels:
        output.echo("")
        output.table(
            ("LEVEL", "VERDICT", "VISITS", "ATTEMPTS", "MODEL"),
            (
                (level.id, level.verdict, level.visits, level.attempts, level.model or "")
                for level in result.levels
            ),
        )
    for gate in result.gates:
        output.echo(f"\n{gate_text(gate)}\n{how_to_decide(result.job_id, gate)}")
    for line in formats.warning_lines(result):
        output.echo(f"\n{line}")
    if result.error:
        output.echo(f"\nError ({result.error.code}): {result.error.message}")
    if result.output is not None:
        output.echo(f"\n{pretty(result.output)}")


@click.command()
@click.argument("job", type=TEXT)
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@output.json_option
def export(job: str, folder: Path, as_json: bool) -> None:
    """Write a job's workspace to a new or empty folder, as a git repository."""
    from cerebrum.workspace.exporter import check_target
    from cerebrum.workspace.workspaces import Workspaces

    target = Path(os.path.realpath(folder))
    check_target(target)

    async def work(client: JobClient, stack: Stack) -> Workspace:
        if (workspace := await client.workspace(job)) is None:
            message = f"Job '{job}' has no workspace: it has not worked on any files."
            raise InputError(ErrorCode.INVALID_INPUT, message)
        disk = settings.home_dir(stack.env) / "workspaces"
        await Workspaces(client.database, disk).export(workspace, target)
        return workspace

    workspace = with_client(work)
    branch, position = workspace.branch, workspace.model_dump(include={"branch", "base", "commit"})
    text = (
        f"Wrote {branch} to {target}. To bring it into your own checkout, run there:\n"
        f"  git fetch {shlex.quote(str(target))} {branch}:{branch}"
    )
    output.result(as_json, {"job_id": job, "path": str(target), **position}, text)
