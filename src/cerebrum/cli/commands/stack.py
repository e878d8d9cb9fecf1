"""Commands for the embedded stack."""

from __future__ import annotations

import os
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cerebrum.cli import output
from cerebrum.cli.connection import config_is_valid
from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.util.urls import mask

if TYPE_CHECKING:
    from cerebrum.stack.control import Stack

_ROLE_ADVICE = {"resting": "started when needed", "failed": "see `cerebrum doctor`"}

_wait_option = click.option(
    "--wait",
    "wait_s",
    type=click.FloatRange(min=0),
    default=60,
    show_default=True,
    metavar="SECONDS",
    help="How long the worker may take to finish calls in flight before it is killed.",
)


@click.command()
@output.json_option
def up(as_json: bool) -> None:
    """Start the stack, and return once it is ready."""
    from cerebrum.stack import control

    control.ensure_up(os.environ, starts_jobs=True, say=output.note)
    # Only the API can check its own settings.
    has_api_settings = any(name.startswith("CEREBRUM_API_") for name in os.environ)
    _print_stack(control.await_api(os.environ, wake=has_api_settings), as_json)


@click.command()
@_wait_option
@output.json_option
def down(wait_s: float, as_json: bool) -> None:
    """Stop the stack. Its data stays, and unfinished jobs resume at the next start."""
    from cerebrum.stack import control

    was_running = control.down(os.environ, wait_s, output.note)
    text = "The stack is stopped." if was_running else "The stack was not running."
    output.result(as_json, {"was_running": was_running}, text)


@click.command()
@output.json_option
def status(as_json: bool) -> None:
    """Show the stack's addresses and processes. Exits 1 if it is down."""
    from cerebrum.stack import control

    stack = control.running(os.environ)
    if stack is None:
        raise CerebrumError(
            ErrorCode.STACK_DOWN, "The stack is not running. Start it with `cerebrum up`."
        )
    try:
        stack = control.await_api(os.environ, wake=False)
    except CerebrumError as error:
        if error.code == ErrorCode.STACK_DOWN:
            raise
        output.warn(str(error))
    _print_stack(stack, as_json)


@click.command()
@output.json_option
def doctor(as_json: bool) -> None:
    """Check the programs, configuration, keys, services, worker and disk."""
    from cerebrum.stack.doctor import run_checks

    findings = run_checks(os.environ)
    healthy = all(finding.status != "fail" for finding in findings)
    if as_json:
        output.echo_json({"ok": healthy, "checks": [asdict(finding) for finding in findings]})
    else:
        rows = ((finding.name, finding.status, finding.detail) for finding in findings)
        output.table(("CHECK", "STATUS", "DETAIL"), rows)
    sys.exit(0 if healthy else 1)


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@_wait_option
@output.json_option
def backup(file: Path, wait_s: float, as_json: bool) -> None:
    """Write the stack's data to FILE. A running stack is stopped for it, and started again."""
    from cerebrum.stack.backup import back_up

    back_up(os.environ, file, wait_s, output.note)
    text = f"{file} holds every job and the stack's passwords. Keep it private."
    output.result(as_json, {"file": str(file.absolute()), "bytes": file.stat().st_size}, text)


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@output.json_option
def restore(file: Path, as_json: bool) -> None:
    """Fill a new CEREBRUM_HOME from a backup. Unfinished jobs resume when its stack starts."""
    from cerebrum.stack import backup

    home = backup.restore(os.environ, file, output.note)
    if as_json:
        output.echo_json({"home": str(home.path)})
    else:
        output.echo(f"Restored into {home.path}. Export your keys, then run `cerebrum up`.")
        output.echo("Keep the original stack stopped, or each unfinished job will run in both.")


@click.command(
    add_help_option=False,
    context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False},
)
@click.argument("args", nargs=-1, type=click.UNPROCESSED)
def temporal(args: tuple[str, ...]) -> None:
    """Run the Temporal CLI against this stack."""
    from cerebrum.programs import conda
    from cerebrum.stack import control

    env = {name: value for name, value in os.environ.items() if not name.startswith("TEMPORAL_")}
    if args and args[-1] not in ("-h", "--help", "--version"):
        stack = control.ensure_up(os.environ, starts_jobs=config_is_valid(), say=output.note)
        env |= {name: value for name, value in stack.env.items() if name.startswith("TEMPORAL_")}
    # A profile in the user's temporal.toml would add its own TLS settings and API key.
    env["TEMPORAL_CONFIG_FILE"] = os.devnull
    conda.install(["temporal"], output.note)
    os.execve(conda.PROGRAMS["temporal"].binary, ["temporal", *args], env)


def _print_stack(stack: Stack, as_json: bool) -> None:
    if as_json:
        output.echo_json(
            {
                "temporal_address": stack.temporal_address,
                "temporal_namespace": stack.temporal_namespace,
                "temporal_ui": stack.temporal_ui,
                "redis_url": stack.redis_url,
                "database_url": stack.database_url,
                "api_url": stack.api_url,
                "processes": stack.processes,
                "roles": stack.roles,
            }
        )
        return
    output.echo(f"Temporal   {stack.temporal_address} (namespace {stack.temporal_namespace})")
    if stack.temporal_ui:
        output.echo(f"Web UI     {stack.temporal_ui}")
    if stack.api_url:
        output.echo(f"API        {stack.api_url}")
    output.echo(f"Postgres   {mask(stack.database_url)}")
    output.echo(f"Redis      {mask(stack.redis_url)}")
    pids = ", ".join(f"{name} {pid}" for name, pid in sorted(stack.processes.items()))
    output.echo(f"Processes  {pids}")
    for state, advice in _ROLE_ADVICE.items():
        if roles := [role for role in sorted(stack.roles) if stack.roles[role] == state]:
            output.echo(f"{state.capitalize():<10} {', '.join(roles)} ({advice})")
