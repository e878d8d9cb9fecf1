"""Commands about models and money."""

from __future__ import annotations

import os
from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

from cerebrum import settings
from cerebrum.cli import output
from cerebrum.cli.connect import TEXT, with_client
from cerebrum.cli.describing import dollars

if TYPE_CHECKING:
    from cerebrum.forecast import Forecast
    from cerebrum.policy.selection import Offer


@click.command()
@output.json_option
def models(as_json: bool) -> None:
    """Show which models can be used, and what each role would get."""
    from cerebrum.models.config import load_config
    from cerebrum.stack.control import effective_env

    env = effective_env(os.environ, starts_jobs=True)
    offer = load_config(settings.config_dir(env)).offer(env)
    listed = [
        model.model_dump(include={"id", "tier", "strength", "context_tokens", "price", "features"})
        | {"usable": model.id not in offer.unusable, "reason": offer.unusable.get(model.id)}
        for model in offer.models
    ]
    bands = _bands(offer)
    if as_json:
        output.emit({"models": listed, "bands": bands})
        return
    output.table(
        ("MODEL", "TIER", "STRENGTH", "$/M IN", "$/M OUT", "USABLE"),
        (
            (
                *(model.id, model.tier, model.strength),
                *(f"{model.price.input:g}", f"{model.price.output:g}"),
                f"no: {offer.unusable[model.id]}" if model.id in offer.unusable else "yes",
            )
            for model in offer.models
        ),
    )
    output.say("")
    rows: dict[tuple[str, str, str], list[str]] = {}
    for compute, roles in bands.items():
        for role, got in roles.items():
            first = got["candidates"][0] if got["candidates"] else "none: see the reasons above"
            rows.setdefault((compute, got["band"], first), []).append(role)
    output.table(
        ("COMPUTE", "BAND", "FIRST CHOICE", "ROLES"),
        ((*row, ", ".join(roles)) for row, roles in rows.items()),
    )


def _bands(offer: Offer) -> dict[str, dict[str, dict[str, Any]]]:
    from cerebrum.policy.selection import COMPUTES, ROLES, Casting, select
    from cerebrum.spec.scenario import LlmLevel

    def described(casting: Casting) -> dict[str, Any]:
        chosen = select(LlmLevel(id="any"), casting, offer)
        ids = [model.id for model in chosen.candidates]
        return {"band": chosen.band, "candidates": ids, "note": chosen.note}

    return {c: {role: described(Casting(c, role)) for role in ROLES} for c in COMPUTES}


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
    found = with_client(lambda client, _: client.costs(since.date() if since else None, tenant))
    groups = {heading: rows for heading, rows in found.by.items() if not by or heading in by}
    if as_json:
        listed = {
            f"by_{heading}": [{heading: key} | spend.model_dump() for key, spend in rows.items()]
            for heading, rows in groups.items()
        }
        output.emit(found.total.model_dump() | listed)
        return
    for heading, rows in groups.items():
        output.table(
            (heading.upper(), "COST", "TOKENS", "CALLS"),
            (
                (key, dollars(s.cost_usd), f"{s.tokens:,}", f"{s.calls:,}")
                for key, s in rows.items()
            ),
        )
        output.say("")
    total = found.total
    estimated = f", of which {dollars(total.estimated_usd)} is estimated" * bool(
        total.estimated_usd
    )
    output.say(f"Total: {dollars(total.cost_usd)}{estimated}")


def show_forecast(forecast: Forecast, as_json: bool) -> None:
    if as_json:
        output.emit(forecast.model_dump())
        return
    output.table(
        ("LEVEL", "BAND", "ONE CALL", "DEAREST CALL", "MOST CALLS", "MODELS, IN ORDER"),
        (
            (
                *(level.id, level.band, dollars(level.first_call_usd)),
                dollars(level.worst_call_usd),
                "unknown" if level.most_calls is None else level.most_calls,
                ", ".join(level.candidates),
            )
            for level in forecast.levels
        ),
    )
    output.say("")
    for level in forecast.levels:
        if level.note:
            output.say(f"{level.id}: {level.note}")
    limit = dollars(forecast.budget.max_cost_usd)
    output.say(f"Each level once: up to {dollars(forecast.each_level_once_usd)}.")
    output.say(f"Worst case: {dollars(forecast.worst_case_usd)}, if no provider fails.")
    output.say(f"The budget, which nothing can pass: {limit}.")
    if forecast.needs_confirmation:
        output.say("A person must confirm that budget before the first level.")
