"""`cerebrum ask`."""

from __future__ import annotations

from typing import Any

import click

from cerebrum.cli.connect import TEXT
from cerebrum.cli.run import run

_SHARED = [param for param in run.params if param.name not in ("scenario", "prompt", "dry_run")]


@click.command(
    params=[click.Argument(["prompt"], type=TEXT, required=False, metavar="TEXT"), *_SHARED]
)
@click.pass_context
def ask(context: click.Context, /, **options: Any) -> None:
    """Have the Brain decide who should act on a request, and run that. - reads standard input."""
    context.invoke(run, scenario="brain", **options)
