"""The `packs` command."""

from __future__ import annotations

import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from cerebrum.cli import output
from cerebrum.cli.brain_connection import effective_settings
from cerebrum.errors import ErrorCode, InputError
from cerebrum.settings import Environment
from cerebrum.util.text import clip

if TYPE_CHECKING:
    from cerebrum.brain.packs.listings import PackState
    from cerebrum.brain.registry.merging import MergedRegistry

_EXAMPLE = "packs: [{mcp: SERVER}, {openapi: FILE_OR_URL, connection: NAME}]"


@click.command()
@click.argument("name", required=False)
@output.json_option
def packs(name: str | None, as_json: bool) -> None:
    """Read each pack's MCP server or OpenAPI document again, and say what it brings in.

    With NAME, lists that pack's capabilities. Exits 1 if a source cannot be read.
    Add packs to capabilities.yaml, for servers and connections that tools.yaml names:

    \b
      packs:
        - mcp: tickets
        - {openapi: crm.yaml, connection: crm, exclude: ["tag:admin"]}
    """
    from cerebrum.brain.registry.loader import load_merged
    from cerebrum.spec.problems import quoted, suggest

    env = effective_settings()
    merged = load_merged(env, refresh=True)
    states = [state for state in merged.packs if name in (None, state.pack.name)]
    if name and not states:
        fix = suggest(name, [state.pack.name for state in merged.packs])
        raise InputError(ErrorCode.INVALID_INPUT, f"There is no pack {quoted(name)}. {fix}")
    reports = [_report(state, merged) for state in states]
    hints = [hint for state in states if (hint := _base_path_hint(state, env))]
    warnings = [*(state.warning for state in states if state.warning), *merged.remarks, *hints]
    for warning in warnings:
        output.warn(warning)
    if as_json:
        output.echo_json({"packs": reports, "warnings": warnings})
    elif not reports:
        output.echo(f"There are no packs. Add some to capabilities.yaml, as in {_EXAMPLE}")
    else:
        for report in reports:
            _show(report, in_full=bool(name))
    sys.exit(any(state.error for state in states))


def _report(state: PackState, merged: MergedRegistry) -> dict[str, Any]:
    from cerebrum.brain.packs.selection import select_operations

    pack, selection, rows = state.pack, select_operations(state), []
    for name, entry in merged.registry.enabled.items():
        if name in selection.operations and merged.sources[name] == f"pack:{pack.name}":
            operation = selection.operations[name]
            writes = not entry.target.fields.get("read_only", not operation.writes)
            rows.append(
                entry.model_dump(include={"id", "description", "arguments"})
                | {"operation": operation.route or operation.target["tool"], "writes": writes}
                | {"confirm": writes if entry.confirm is None else entry.confirm}
            )
    return {
        "name": pack.name,
        "kind": "mcp" if pack.mcp else "openapi",
        "error": state.error,
        "capabilities": rows,
        "skipped": [{"id": name, "reason": why} for name, why in selection.skipped.items()],
    }


def _show(report: dict[str, Any], in_full: bool) -> None:
    rows, skipped = report["capabilities"], report["skipped"]
    if in_full:
        output.table(
            ("ID", "OPERATION", "CONFIRMED", "DESCRIPTION"),
            (
                (
                    r["id"],
                    r["operation"],
                    "yes" if r["confirm"] else "no",
                    clip(r["description"], 80),
                )
                for r in rows
            ),
        )
    writes = sum(row["writes"] for row in rows)
    counts = f"reads {len(rows) - writes:,}, writes {writes:,}, skipped {len(skipped):,}"
    output.echo(f"{report['name']} ({report['kind']}): {counts}")
    for row in skipped:
        output.echo(f"  skipped {row['id']}: {row['reason']}")


def _base_path_hint(state: PackState, env: Environment) -> str | None:
    """Spot the commonest mistake: a connection that lacks the API's own prefix, such as /v1."""
    from cerebrum.tools.config import find_connection

    base = state.listing.base_path if state.listing else ""
    with suppress(InputError):
        if base.startswith("/") and "{" not in base:
            url = find_connection(state.pack.name, env).url
            if not url.partition("?")[0].rstrip("/").endswith(base):
                return (
                    f"The document of '{state.pack.name}' puts its paths under {base}, and the "
                    "connection's url does not end in that. Add it there if calls get a 404."
                )
    return None
