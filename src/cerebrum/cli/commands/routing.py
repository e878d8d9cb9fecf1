"""The `route`, `reward` and `capabilities` commands."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, BinaryIO

import click

from cerebrum.cli import output
from cerebrum.cli.brain_connection import effective_settings, with_brain
from cerebrum.cli.connection import TEXT
from cerebrum.cli.input_files import read_texts
from cerebrum.errors import ErrorCode, InputError
from cerebrum.settings import Environment
from cerebrum.util.text import clip

if TYPE_CHECKING:
    from cerebrum.brain.client import BrainClient
    from cerebrum.payloads.activities.routing import Decision


@click.command()
@click.argument("text", type=TEXT, required=False)
@click.option("--file", type=click.File("rb"), help="JSON Lines, each with a `text` to route.")
@click.option("--tenant", type=TEXT, default="default", help="Whose decisions these are.")
@click.option("--similar", is_flag=True, help="Decide nothing: list past decisions like TEXT.")
@output.json_option
def route(
    text: str | None, file: BinaryIO | None, tenant: str, similar: bool, as_json: bool
) -> None:
    """Say which capability a request is for, and run nothing. Exits 1 if the embedder failed."""
    if (text is None) == (file is None) or (similar and file):
        raise InputError(ErrorCode.INVALID_INPUT, "Give the request once: as TEXT or with --file.")
    if similar:
        return _show_similar(text or "", tenant, as_json)
    texts = read_texts(file) if file else [text or ""]

    async def work(client: BrainClient, _: Environment) -> bool:
        notes: dict[str, str] = {}
        async for decision in client.stream(texts, tenant):
            output.echo_json(decision.model_dump()) if as_json else output.echo(_describe(decision))
            notes |= {f"warning: {warning}": "yellow" for warning in decision.warnings}
            if error := decision.error:
                notes[f"error ({error.code}): {error.message}"] = "red"
        for note, colour in notes.items():
            output.note(note, colour)
        return "red" in notes.values()

    sys.exit(with_brain(work))


@click.command()
@click.argument("decision", type=TEXT)
@click.option("--score", type=float, help="From 0, for wrong, to 1, for right.")
@click.option("--capability", type=TEXT, help="The capability that was right.")
@click.option("--tenant", type=TEXT, help="Refuse a decision that is not this tenant's.")
@output.json_option
def reward(
    decision: str, score: float | None, capability: str | None, tenant: str | None, as_json: bool
) -> None:
    """Judge a past decision. It counts from the next training.

    It teaches only the decision's tenant, unless that is the default and --tenant is not given.
    """
    if score is None and capability is None:
        raise InputError(
            ErrorCode.INVALID_INPUT, "Give --score, or --capability to name the right one."
        )
    saved = with_brain(
        lambda client, _: client.reward(decision, tenant=tenant, score=score, capability=capability)
    )
    if as_json:
        output.echo_json(saved.model_dump(mode="json"))
    else:
        output.echo(f"Scored {saved.capability or 'declining'} {saved.score:g} for {decision}.")


@click.command()
@output.json_option
def capabilities(as_json: bool) -> None:
    """Check the registry, and list it with its flows and packs. Needs no services."""
    from cerebrum.brain.registry.loader import load_merged
    from cerebrum.cli.registry_report import registry_warnings

    env = effective_settings()
    merged = load_merged(env, refresh=True)
    file, sources = merged.file, merged.sources
    entries, enabled = merged.registry.capabilities, len(merged.registry.enabled)
    warnings = registry_warnings(merged, env)
    for warning in warnings:
        output.note(warning, "yellow")
    if as_json:
        # Not a target's own fields, which may hold a header with a secret.
        shown = {"id", "description", "enabled", "patterns", "anchors", "arguments"}
        rows = [
            c.model_dump(include=shown) | {"kind": c.target.kind, "source": sources[c.id]}
            for c in entries
        ]
        counts = {"count": len(entries), "enabled": enabled}
        output.echo_json(
            {"file": file.document.file, **counts, "capabilities": rows, "warnings": warnings}
        )
        return
    output.table(
        ("ID", "KIND", "ENABLED", "DESCRIPTION"),
        (
            (c.id, c.target.kind, "yes" if c.enabled else "no", clip(c.description, 100))
            for c in entries
        ),
    )
    output.echo(f"{enabled:,} enabled of {len(entries):,}, in {file.document.file}")


def _describe(decision: Decision) -> str:
    how = "by pattern" if decision.step == 1 else f"score {decision.score:.2f}"
    if decision.capability is None and decision.candidates:
        how += f", needs {decision.threshold:.2f}" * (decision.score < (decision.threshold or 0))
        how += f"; nearest: {decision.candidates[0]}"
    said = decision.understood or decision.reason or ""
    return f"{decision.decision_id}  {decision.capability or '(declined)'}  {how}  {said}"


def _show_similar(text: str, tenant: str, as_json: bool) -> None:
    decisions = with_brain(lambda client, _: client.similar(text, tenant))
    if as_json:
        return output.echo_json([past.model_dump() for past in decisions])
    rows = (
        (p.decision_id, f"{p.similarity:.2f}", p.capability or "(declined)", clip(p.text, 100))
        for p in decisions
    )
    return output.table(("DECISION", "SIMILARITY", "CAPABILITY", "REQUEST"), rows)
