"""Printing for commands. Results go to stdout; progress and errors go to stderr."""

import json
from collections.abc import Iterable, Sequence

import click

from cerebrum.errors import CerebrumError
from cerebrum.util.text import printable

EXIT_INTERRUPTED = 130
"""The exit status that shells give a command stopped by Ctrl-C."""
_WANTS_JSON = "cerebrum.json"


def _record_json_flag(ctx: click.Context, _: click.Parameter, value: bool) -> bool:
    ctx.meta[_WANTS_JSON] = value
    return value


json_option = click.option(
    "--json",
    "as_json",
    is_flag=True,
    callback=_record_json_flag,
    help="Print JSON alone on stdout.",
)


def echo(text: str) -> None:
    click.echo(printable(text))


def note(text: str, colour: str | None = None) -> None:
    click.secho(printable(text), err=True, fg=colour)


def warn(text: str) -> None:
    note(f"warning: {text}", "yellow")


def echo_json(value: object) -> None:
    click.echo(json.dumps(value))


def result(as_json: bool, value: object, text: str) -> None:
    """Print a command's result: `value` with --json, and `text` without."""
    click.echo(json.dumps(value) if as_json else printable(text))


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns. No cell is shortened, so that ids can be copied."""
    lines = [[" ".join(printable(str(cell)).split()) for cell in row] for row in (headings, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("  ".join(map(str.ljust, line, widths)).rstrip())


def report_error(ctx: click.Context, error: CerebrumError) -> None:
    note(f"error ({error.code}): {error.message}", "red")
    if ctx.meta.get(_WANTS_JSON):
        echo_json({"error": {"code": error.code, "message": error.message}})
