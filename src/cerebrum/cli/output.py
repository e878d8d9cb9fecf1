"""What commands print. Results go to stdout; progress and errors go to stderr."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence

import click

from cerebrum.errors import CerebrumError
from cerebrum.text import printable

_WANTS_JSON = "cerebrum.json"


def _remember(ctx: click.Context, _: click.Parameter, value: bool) -> bool:
    ctx.meta[_WANTS_JSON] = value
    return value


json_option = click.option(
    "--json", "as_json", is_flag=True, callback=_remember, help="Print JSON alone on stdout."
)


def say(text: str) -> None:
    click.echo(printable(text))


def note(text: str, colour: str | None = None) -> None:
    click.secho(printable(text), err=True, fg=colour)


def emit(value: object) -> None:
    click.echo(json.dumps(value))


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns that never shorten a cell, so that ids can be copied."""
    lines = [[" ".join(printable(str(cell)).split()) for cell in row] for row in (headings, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("  ".join(map(str.ljust, line, widths)).rstrip())


def report_error(ctx: click.Context, error: CerebrumError) -> None:
    note(f"error ({error.code}): {error.message}", "red")
    if ctx.meta.get(_WANTS_JSON):
        emit({"error": {"code": error.code, "message": error.message}})
