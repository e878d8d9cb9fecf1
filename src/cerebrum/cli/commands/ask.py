"""The `ask` command."""

from typing import Any

import click

from cerebrum.cli.commands.run import run
from cerebrum.cli.connection import TEXT

_NOT_SHARED = ("scenario", "prompt", "inputs_file", "dry_run")
_SHARED = [param for param in run.params if param.name not in _NOT_SHARED]


@click.command(
    params=[click.Argument(["prompt"], type=TEXT, required=False, metavar="TEXT"), *_SHARED]
)
@click.pass_context
def ask(context: click.Context, /, **options: Any) -> None:
    """Have the Brain choose what to do with a request, and do it.

    A TEXT of - is read from standard input.
    """
    context.invoke(run, scenario="brain", **options)
