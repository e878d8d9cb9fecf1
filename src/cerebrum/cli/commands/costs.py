"""`cerebrum costs`."""

from __future__ import annotations

import sys
from datetime import datetime

import click

from cerebrum.cli import output
from cerebrum.cli.connection import TEXT, with_client
from cerebrum.cli.formats import dollars

_DAY = click.DateTime(["%Y-%m-%d"])


class _GroupingChoice(click.Choice[str]):
    """A choice in which `label:KEY` stands for any label."""

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return value if value.startswith("label:") else super().convert(value, param, ctx)


@click.command()
@click.option(
    "--by",
    type=_GroupingChoice(["day", "scenario", "tenant", "model", "label:KEY"]),
    multiple=True,
    help="Only this table. Default: the first four.",
)
@click.option("--since", type=_DAY, metavar="YYYY-MM-DD", help="The first day (UTC).")
@click.option("--until", type=_DAY, metavar="YYYY-MM-DD", help="The last day (UTC).")
@click.option("--tenant", type=TEXT, help="Only this tenant's.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV alone on stdout.")
@output.json_option
def costs(
    by: tuple[str, ...],
    since: datetime | None,
    until: datetime | None,
    tenant: str | None,
    as_csv: bool,
    as_json: bool,
) -> None:
    """Sum spend by day, scenario, tenant, model or label."""
    from cerebrum.jobs.cost_reports import cost_report, costs_csv

    if as_csv and as_json:
        raise click.UsageError("Give --csv or --json, not both.")
    first, last = (day.date() if day else None for day in (since, until))
    report = with_client(lambda client, _: cost_report(client.database, by, first, last, tenant))
    if as_csv:
        data = costs_csv(report)
        if sys.stdout.isatty():
            output.echo(data.decode("utf-8-sig").rstrip("\n"))
        else:
            click.echo(data, nl=False)
        return
    if as_json:
        tables = {
            f"by_{heading}": [{heading: key} | spend.model_dump() for key, spend in rows.items()]
            for heading, rows in report.by.items()
        }
        output.echo_json(
            report.total.model_dump() | tables | report.model_dump(include={"cascades"})
        )
        return
    for heading, rows in report.by.items():
        cells = (
            (key or "(none)", dollars(s.cost_usd), f"{s.tokens:,}", f"{s.calls:,}")
            for key, s in rows.items()
        )
        output.table((heading.upper(), "COST", "TOKENS", "CALLS"), cells)
        output.echo("")
    for cascade in [] if by else report.cascades:
        heading = f"CASCADE OF {cascade.scenario}, {cascade.level}"
        steps = (
            (m.model, f"{m.reached:,} ({m.share:.0%})", f"{m.passed:,}", f"{m.no_answer:,}")
            for m in cascade.models
        )
        output.table((heading, "REACHED", "PASSED", "NO ANSWER"), steps)
        output.echo("")
    total = report.total
    estimated = f", of which {dollars(total.estimated_usd)} is estimated"
    output.echo(f"Total: {dollars(total.cost_usd)}{estimated if total.estimated_usd else ''}")
