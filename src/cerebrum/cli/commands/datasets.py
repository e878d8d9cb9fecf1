"""The command that makes a data set from past jobs."""

from __future__ import annotations

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cerebrum.cli import output
from cerebrum.cli.commands.jobs import time_option
from cerebrum.cli.connection import TEXT, with_client
from cerebrum.errors import CerebrumError, ErrorCode, InputError
from cerebrum.util.pairs import parse_pairs

if TYPE_CHECKING:
    from cerebrum.jobs.client import JobClient
    from cerebrum.payloads.datasets import ApprovedJobs
    from cerebrum.payloads.experiments import DataRow
    from cerebrum.stack.control import Stack

_PAGE_SIZE = 200


@click.command()
@click.argument("scenario", type=TEXT)
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    required=True,
    metavar="FILE",
    help="A .jsonl, .csv or .xlsx file. The jobs' files go in a folder beside it.",
)
@click.option("--tenant", type=TEXT, default="default", help="Whose jobs. Default: default.")
@click.option(
    "--label", "labels", type=TEXT, multiple=True, metavar="K=V", help="Only jobs with this label."
)
@time_option("--since", "Only jobs started since this local time, such as '2026-03-01 18:00'.")
@time_option("--until", "Only jobs started before this local time.")
@click.option("--force", is_flag=True, help="Replace the file if it exists.")
@output.json_option
def dataset(
    scenario: str,
    out: Path,
    tenant: str,
    labels: tuple[str, ...],
    since: datetime | None,
    until: datetime | None,
    force: bool,
    as_json: bool,
) -> None:
    """Make a data set from past jobs, with what people approved at gates as `expected`."""
    from cerebrum.experiments.dataset_writer import check_dataset_name, dataset_bytes

    check_dataset_name(out.name)
    if out.exists() and not force:
        raise InputError(ErrorCode.CANNOT_WRITE, f"{out} exists. Add --force to replace it.")
    scenario_id = _scenario_id(scenario)
    filters = {
        "scenario": scenario_id,
        "tenant": tenant,
        "since": since,
        "until": until,
        "labels": parse_pairs("--label", labels),
    }

    async def work(client: JobClient, _: Stack) -> ApprovedJobs:
        found = await _collect(client, filters)
        if not found.rows:
            why = (
                " ".join(_left_out_lines(found)) or "None matches. Check --tenant and the filters."
            )
            message = f"No job of '{scenario_id}' for the tenant '{tenant}' gives a row. {why}"
            raise CerebrumError(ErrorCode.NOT_FOUND, message)
        rows = [await _with_saved_files(client, tenant, row, out) for row in reversed(found.rows)]
        _write(out, dataset_bytes(out.name, rows))
        return found

    found = with_client(work)
    for note in found.notes:
        output.warn(note)
    summary = {"out": str(out), "rows": len(found.rows), "job_ids": found.job_ids[::-1]}
    lines = [f"Wrote {len(found.rows):,} row{'s' * (len(found.rows) > 1)} to {out}."]
    summary |= found.model_dump(include={"left_out", "notes"})
    output.result(as_json, summary, "\n".join([*lines, *_left_out_lines(found)]))


def _scenario_id(scenario: str) -> str:
    from cerebrum.spec.library import SUFFIXES, read_file

    is_file = scenario.lower().endswith(SUFFIXES)
    return (read_file(Path(scenario)).id if is_file else None) or scenario


async def _collect(client: JobClient, filters: dict[str, Any]) -> ApprovedJobs:
    from cerebrum.experiments.past_jobs import approved_jobs
    from cerebrum.payloads.datasets import ApprovedJobs
    from cerebrum.store.jobs.listing import PagePosition

    found, after = ApprovedJobs(), None
    while jobs := await client.queries.jobs(**filters, after=after, limit=_PAGE_SIZE):
        found.add(await approved_jobs(client.database, jobs))
        after = PagePosition(jobs[-1].started_at, jobs[-1].job_id, "")
    return found


def _left_out_lines(found: ApprovedJobs) -> list[str]:
    return [
        f"Left out {count:,} job{'s' * (count > 1)}: {reason}."
        for reason, count in found.left_out.items()
    ]


async def _with_saved_files(client: JobClient, tenant: str, row: DataRow, out: Path) -> DataRow:
    """Save the row's files beside `out`. Each has its own folder, as a flow may read its name."""
    paths = []
    for file in await client.files.get(tenant, row.files):
        paths.append(f"{out.stem}_files/{file.id.removeprefix('file_')[:12]}/{file.name}")
        _write(out.parent / paths[-1], await client.files.read(tenant, file.id))
    return row.model_copy(update={"files": paths})


def _write(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise InputError(
            ErrorCode.CANNOT_WRITE, f"Cannot write {path}: {error.strerror}."
        ) from None
