"""`cerebrum models`: which models can be used, and a check of them with real calls."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING, Any

import click

from cerebrum import settings
from cerebrum.cli import output
from cerebrum.cli.connection import TEXT
from cerebrum.cli.formats import dollars
from cerebrum.errors import ErrorCode, InputError

if TYPE_CHECKING:
    from cerebrum.catalog.entries import Model
    from cerebrum.llm.config import Config
    from cerebrum.llm.model_check import ModelReport
    from cerebrum.payloads.plan import AvailableModels


@click.command()
@click.argument("patterns", metavar="[ID]...", nargs=-1, type=TEXT)
@click.option("--check", is_flag=True, help="Try each usable model with a few tiny real calls.")
@click.option("--yes", is_flag=True, help="With --check, do not ask before spending.")
@output.json_option
def models(check: bool, patterns: tuple[str, ...], yes: bool, as_json: bool) -> None:
    """Show which models can be used, and what each role would get.

    With --check, tries every usable model, or those that match an ID such as 'openai:*'. It exits
    with 1 if one fails, or differs from its catalog entry.
    """
    import asyncio

    from cerebrum.llm.config import load_config
    from cerebrum.stack.control import effective_env

    env = effective_env(os.environ, starts_jobs=True)
    config = load_config(settings.config_dir(env))
    if check:
        reports = asyncio.run(_check(config, env, patterns, confirmed=yes))
        _print_reports(reports, as_json)
        sys.exit(0 if all(report.ok for report in reports) else 1)
    if patterns or yes:
        raise InputError(ErrorCode.INVALID_INPUT, "IDs and --yes go with --check.")
    _print_models(config.offer(env), as_json)


def _print_models(available: AvailableModels, as_json: bool) -> None:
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


async def _check(
    config: Config, env: settings.Environment, patterns: tuple[str, ...], *, confirmed: bool
) -> list[ModelReport]:
    import asyncio

    from cerebrum.llm.model_check import ModelCheck
    from cerebrum.llm.provider_client import ProviderClient

    client, providers = ProviderClient(), config.catalog.providers
    checks = [
        ModelCheck(client, providers[model.provider], model, env)
        for model in _models_to_check(config.offer(env), patterns)
    ]
    most = dollars(sum(check.worst_case_usd for check in checks))
    output.note(
        f"This makes up to four tiny calls to each of {len(checks)} model(s), on your keys. "
        f"At the catalog's prices, they cost at most {most} in all, and usually far less."
    )
    if not confirmed and sys.stdin.isatty():
        click.confirm("Go on?", default=True, abort=True, err=True)

    async def run_in_turn(provider: str) -> None:
        """One model at a time, so that the check does not cause a rate limit itself."""
        for check in checks:
            if check.model.provider == provider:
                output.note(f"Checking {check.model.id}")
                await check.run()

    try:
        await asyncio.gather(*map(run_in_turn, providers))
    finally:
        await client.aclose()
    return [check.report for check in checks]


def _models_to_check(available: AvailableModels, patterns: tuple[str, ...]) -> list[Model]:
    """Return the usable models that match. One that Cerebrum downloads itself needs no check."""
    from cerebrum.catalog.patterns import matches

    usable = [m for m in available.models if m.id not in available.unusable and not m.weights]
    for pattern in patterns:
        if not any(matches(pattern, model) for model in usable):
            reasons = (
                available.unusable.get(m.id) for m in available.models if matches(pattern, m)
            )
            why = next(filter(None, reasons), "`cerebrum models` lists them all")
            message = f"No usable model matches '{pattern}': {why}."
            raise InputError(ErrorCode.NO_MODEL, message)
    if not usable:
        message = "There is no model to check. Export a provider's key, such as OPENAI_API_KEY."
        raise InputError(ErrorCode.NO_MODEL, message)
    return [m for m in usable if any(matches(pattern, m) for pattern in patterns or ["*"])]


def _print_reports(reports: list[ModelReport], as_json: bool) -> None:
    spent = round(sum(report.cost_usd for report in reports), 6)
    if as_json:
        models = [report.model_dump(by_alias=True) for report in reports]
        output.echo_json({"models": models, "cost_usd": spent})
        return
    output.table(
        ("MODEL", "TEXT", "JSON", "TOOL CALL", "COST"),
        (
            (r.id, r.text.status, r.json_reply.status, r.tool_call.status, dollars(r.cost_usd))
            for r in reports
        ),
    )
    for report in reports:
        probes = {"Text": report.text, "JSON": report.json_reply, "Tool call": report.tool_call}
        notes = [f"{name}: {probe.message}" for name, probe in probes.items() if probe.message]
        if notes := notes + [f"Catalog: {advice}" for advice in report.disagreements]:
            output.echo("\n  ".join([f"\n{report.id}", *notes]))
    output.echo(f"\nSpent: {dollars(spent)}.")
