"""`cerebrum models`, `cerebrum costs`, and the cost estimate that a dry run prints."""

from __future__ import annotations

import os
from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

from cerebrum import settings
from cerebrum.cli import output
from cerebrum.cli.connection import TEXT, with_client
from cerebrum.cli.formats import dollars

if TYPE_CHECKING:
    from cerebrum.jobs.estimate import CostEstimate
    from cerebrum.payloads.plan import AvailableModels


@click.command()
@output.json_option
def models(as_json: bool) -> None:
    """Show which models can be used, and what each role would get."""
    from cerebrum.llm.config import load_config
    from cerebrum.stack.control import effective_env

    env = effective_env(os.environ, starts_jobs=True)
    available = load_config(settings.config_dir(env)).offer(env)
    entries = [
        model.model_dump(include={"id", "tier", "strength", "context_tokens", "price", "features"})
        | {"usable": model.id not in available.unusable, "reason": available.unusable.get(model.id)}
        for model in available.models
    ]
    bands = _choices_by_role(available)
    if as_json:
        output.echo_json({"models": entries, "bands": bands})
        return
    output.table(
        ("MODEL", "TIER", "STRENGTH", "$/M IN", "$/M OUT", "USABLE"),
        (
            (
                *(model.id, model.tier, model.strength),
                *(f"{model.price.input:g}", f"{model.price.output:g}"),
                f"no: {available.unusable[model.id]}" if model.id in available.unusable else "yes",
            )
            for model in available.models
        ),
    )
    output.echo("")
    rows: dict[tuple[str, str, str], list[str]] = {}
    for compute, roles in bands.items():
        for role, choice in roles.items():
            first = next(iter(choice["candidates"]), "none: see the reasons above")
            rows.setdefault((compute, choice["band"], first), []).append(role)
    output.table(
        ("COMPUTE", "BAND", "FIRST CHOICE", "ROLES"),
        ((*row, ", ".join(roles)) for row, roles in rows.items()),
    )


def _choices_by_role(available: AvailableModels) -> dict[str, dict[str, dict[str, Any]]]:
    from cerebrum.policy.selection import COMPUTES, ROLES, ModelRequirements, select
    from cerebrum.spec.scenario import LlmLevel

    def describe(requirements: ModelRequirements) -> dict[str, Any]:
        selection = select(LlmLevel(id="any"), requirements, available)
        ids = [model.id for model in selection.candidates]
        return {"band": selection.band, "candidates": ids, "note": selection.note}

    return {c: {role: describe(ModelRequirements(c, role)) for role in ROLES} for c in COMPUTES}


@click.command()
@click.option(
    "--by",
    type=click.Choice(["day", "scenario", "tenant", "model"]),
    multiple=True,
    help="Only this table. Default: all four.",
)
@click.option(
    "--since", type=click.DateTime(["%Y-%m-%d"]), metavar="YYYY-MM-DD", help="The first day (UTC)."
)
@click.option("--tenant", type=TEXT, help="Only this tenant's.")
@output.json_option
def costs(by: tuple[str, ...], since: datetime | None, tenant: str | None, as_json: bool) -> None:
    """Sum spend by day, scenario, tenant and model."""
    report = with_client(lambda client, _: client.costs(since.date() if since else None, tenant))
    groups = {heading: rows for heading, rows in report.by.items() if not by or heading in by}
    if as_json:
        tables = {
            f"by_{heading}": [{heading: key} | spend.model_dump() for key, spend in rows.items()]
            for heading, rows in groups.items()
        }
        output.echo_json(report.total.model_dump() | tables)
        return
    for heading, rows in groups.items():
        cells = ((k, dollars(s.cost_usd), f"{s.tokens:,}", f"{s.calls:,}") for k, s in rows.items())
        output.table((heading.upper(), "COST", "TOKENS", "CALLS"), cells)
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
    limit = dollars(estimate.budget.max_cost_usd)
    output.echo(f"Each level once: up to {dollars(estimate.each_level_once_usd)}.")
    output.echo(f"Worst case: {dollars(estimate.worst_case_usd)}, if no provider fails.")
    output.echo(f"The budget, which cannot be exceeded: {limit}.")
    if estimate.needs_confirmation:
        output.echo("A person must confirm that budget before the first level.")
