"""The entry point. A command's module is imported only when it runs, to keep start-up short."""

from __future__ import annotations

import importlib
import sys

import click

from cerebrum.cli import output
from cerebrum.errors import CerebrumError, InputError

_MODULES = {
    "run": ("run",),
    "ask": ("ask",),
    "fork": ("fork",),
    "jobs": ("jobs", "show", "events", "cancel"),
    "gates": ("approvals", "approve", "reject", "answer"),
    "workspaces": ("export",),
    "routing": ("route", "reward", "learn", "capabilities"),
    "tenants": ("tenant",),
    "schedules": ("schedule",),
    "ui": ("ui",),
    "tokens": ("token",),
    "authoring": ("init", "validate", "graph", "scenarios", "schema"),
    "evals": ("record", "eval"),
    "knowledge": ("knowledge",),
    "spending": ("models", "costs"),
    "stack": ("up", "down", "status", "doctor", "temporal", "backup", "restore"),
}
_COMMANDS = {command: module for module, commands in _MODULES.items() for command in commands}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = importlib.import_module(f"cerebrum.cli.{_COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except CerebrumError as error:
            output.report_error(ctx, error)
            sys.exit(2 if isinstance(error, InputError) else 1)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="cerebrum-flows")
def main() -> None:
    """Run agent flows, described in YAML, as durable Temporal workflows."""
