"""`cerebrum costs`, and the cost estimate that a dry run prints."""

from __future__ import annotations

import sys
from datetime import datetime
from typing import TYPE_CHECKING

import click

from cerebrum.cli import output
from cerebrum.cli.connection import TEXT, with_client
from cerebrum.cli.formats import dollars

if TYPE_CHECKING:
    from cerebrum.jobs.estimate import CascadeEstimate, CostEstimate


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


def print_cost_estimate(estimate: CostEstimate, as_json: bool) -> None:
    if as_json:
        output.echo_json(estimate.model_dump())
        return
    output.table(
        ("LEVEL", "BAND", "ONE CALL", "COSTLIEST CALL", "MOST CALLS", "MODELS, IN ORDER"),
        (
            (
                *(level.id, level.band, dollars(level.first_call_usd)),
                dollars(level.worst_call_usd),
                "unknown" if level.most_calls is None else level.most_calls,
                ", ".join(level.candidates),
            )
            for level in estimate.levels
        ),
    )
    output.echo("")
    for level in estimate.levels:
        if level.note:
            output.echo(f"{level.id}: {level.note}")
        if level.lifts_to:
            output.echo(f"{level.id}: escalations can lift it to {', then '.join(level.lifts_to)}.")
        if level.cascade:
            _print_cascade(level.id, level.cascade)
    limit = dollars(estimate.budget.max_cost_usd)
    output.echo(f"Each level once: up to {dollars(estimate.each_level_once_usd)}.")
    output.echo(f"Worst case: {dollars(estimate.worst_case_usd)}, if no provider fails.")
    output.echo(f"The budget, which cannot be exceeded: {limit}.")
    if estimate.needs_confirmation:
        output.echo("A person must confirm that budget before the first level.")


def _print_cascade(level_id: str, cascade: CascadeEstimate) -> None:
    output.echo(
        f"{level_id}: its cascade costs up to {dollars(cascade.best_usd)} if the first answer "
        f"passes, and {dollars(cascade.worst_usd)} if every model is reached."
    )
    for number, step in enumerate(cascade.models, 1):
        guess = (
            "every run" if number == 1 else f"the runs that {number - 1} fails (not measured yet)"
        )
        share = guess if step.share is None else f"{step.share:.0%} of {cascade.runs:,} past runs"
        output.echo(f"  {number}. {step.model}: up to {dollars(step.once_usd)}, reached in {share}")
