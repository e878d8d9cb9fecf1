"""The commands that erase jobs or a tenant, and list past erasures."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import click

from cerebrum.cli import output
from cerebrum.cli.connection import TEXT, with_client
from cerebrum.cli.job_options import current_user
from cerebrum.errors import ErrorCode, InputError
from cerebrum.util.pairs import parse_pairs

if TYPE_CHECKING:
    from cerebrum.payloads.erasure import Erasure, ErasurePlan

_REASONS = {"sub_job": "sub-job", "turn": "later turn", "quote": "question about it"}


@click.command()
@click.argument("jobs", nargs=-1, type=TEXT, metavar="[JOB]...")
@click.option(
    "--label",
    "labels",
    multiple=True,
    type=TEXT,
    metavar="K=V",
    help="Erase the jobs with this label. Repeat it to require several.",
)
@click.option("--session", type=TEXT, metavar="KEY", help="Erase the turns of this session.")
@click.option(
    "--tenant", type=TEXT, help="Only this tenant's jobs. Alone, all that the tenant has."
)
@click.option("--dry-run", is_flag=True, help="List what would go, and change nothing.")
@click.option("--yes", is_flag=True, help="Do not ask first.")
@click.option(
    "--wait",
    "wait_s",
    type=click.IntRange(0, 86_400),
    default=600,
    show_default=True,
    metavar="SECONDS",
    help="After this long, leave the rest to the workers.",
)
@output.json_option
def erase(
    jobs: tuple[str, ...],
    labels: tuple[str, ...],
    session: str | None,
    tenant: str | None,
    dry_run: bool,
    yes: bool,
    wait_s: int,
    as_json: bool,
) -> None:
    """Remove jobs' content from every store, with their forks, retries and later turns.

    This cannot be undone. The amounts spent stay. It exits with 1 if a step is still pending.
    """
    from cerebrum.jobs.erasure.eraser import Eraser
    from cerebrum.jobs.erasure.selection import JobSelection

    selection = JobSelection(jobs, parse_pairs("--label", labels), session, tenant)
    if dry_run or not yes:
        plan = with_client(lambda client, stack: Eraser(client.database, stack.env).plan(selection))
        if dry_run:
            output.result(as_json, plan.model_dump(), _plan_text(plan))
            return
        output.note(_plan_text(plan))
        if not sys.stdin.isatty():
            raise InputError(ErrorCode.INVALID_INPUT, "Nothing was erased. Add --yes to erase it.")
        click.confirm("Erase all this? It cannot be undone.", abort=True, err=True)
    by = current_user() or "unknown"
    erasure = with_client(
        lambda client, stack: Eraser(client.database, stack.env).erase(selection, by, wait_s)
    )
    output.result(as_json, erasure.model_dump(mode="json"), _outcome_text(erasure))
    for disk in erasure.offline_disks:
        output.warn(f"checkouts stay in {disk} until a worker next runs there.")
    sys.exit(erasure.finished_at is None)


@click.command()
@click.option("--tenant", type=TEXT, help="Only this tenant's.")
@click.option(
    "--limit",
    type=click.IntRange(1, 100_000),
    default=50,
    show_default=True,
    help="The most to list.",
)
@output.json_option
def erasures(tenant: str | None, limit: int, as_json: bool) -> None:
    """List who erased what and when, newest first."""
    from cerebrum.store.erasures import ErasureRecords

    rows = with_client(
        lambda client, _: ErasureRecords(client.database).find(tenant=tenant, limit=limit)
    )
    if as_json:
        output.echo_json([row.model_dump(mode="json") for row in rows])
        return
    output.table(
        ("ID", "REQUESTED", "BY", "WHAT", "TENANT", "JOBS", "PENDING"),
        (
            (
                *(row.id, f"{row.requested_at.astimezone():%F %T}", row.erased_by),
                *(" ".join([row.kind, *row.label_keys]), row.tenant or "-", len(row.job_ids)),
                ", ".join([*row.pending, *row.offline_disks]) or "-",
            )
            for row in rows
        ),
    )


def _plan_text(plan: ErasurePlan) -> str:
    lines = [
        f"  {job.job_id}"
        + ("" if job.reason == "selected" else f" ({_REASONS.get(job.reason, job.reason)})")
        for job in plan.jobs
    ]
    lines += [f"  {name}: {count:,}" for name, count in plan.tenant_data.items() if count]
    return "\n".join(["This would erase:", *lines]) if lines else "Nothing matches."


def _outcome_text(erasure: Erasure) -> str:
    jobs = f"{len(erasure.job_ids):,} job{'' if len(erasure.job_ids) == 1 else 's'}"
    what = f"the tenant {erasure.tenant}, with {jobs}" if erasure.kind == "tenant" else jobs
    if erasure.finished_at:
        return f"Erased {what}. The record is {erasure.id}."
    return "\n".join(
        [
            f"The erasure of {what} is not finished:",
            *(f"  {step}: {reason}" for step, reason in erasure.pending.items()),
            f"The workers will finish it. `cerebrum erasures` shows it as {erasure.id}.",
        ]
    )
