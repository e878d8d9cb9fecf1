"""The entry point. A command's module is imported only when it runs, to keep start-up short."""

from __future__ import annotations

import difflib
import importlib
import sys

import click

from cerebrum.cli import output
from cerebrum.errors import CerebrumError, InputError

# Under each heading of --help, the commands by their module.
_SECTIONS: dict[str, dict[str, tuple[str, ...]]] = {
    "Write and check scenarios": {
        "authoring": ("init", "validate", "graph", "scenarios", "schema"),
        "evals": ("record", "eval"),
    },
    "Start jobs": {
        "run": ("run",),
        "ask": ("ask",),
        "fork": ("fork",),
        "retry": ("retry",),
        "schedules": ("schedule",),
    },
    "Follow and decide jobs": {
        "jobs": ("jobs", "show", "events", "cancel"),
        "gates": ("approvals", "approve", "reject", "answer"),
        "workspaces": ("export",),
        "ui": ("ui",),
    },
    "Set up for a team": {
        "spending": ("models", "costs"),
        "knowledge": ("knowledge",),
        "tenants": ("tenant",),
        "tokens": ("token",),
    },
    "Teach the Brain": {"routing": ("route", "reward", "learn", "capabilities")},
    "Operate the stack": {
        "stack": ("up", "down", "status", "doctor", "temporal", "backup", "restore")
    },
}
_COMMANDS = {
    command: module
    for modules in _SECTIONS.values()
    for module, commands in modules.items()
    for command in commands
}
_WHOLE_SENTENCE = 200  # Click would cut a summary at the end of the line.


def _command(name: str) -> click.Command:
    module = importlib.import_module(f"cerebrum.cli.{_COMMANDS[name]}")
    command: click.Command = getattr(module, name)
    return command


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _command(cmd_name) if cmd_name in _COMMANDS else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _COMMANDS and not ctx.resilient_parsing:
            for meant in difflib.get_close_matches(args[0], _COMMANDS, n=1):
                ctx.fail(f"No such command {args[0]!r}. Did you mean '{meant}'?")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _COMMANDS))
        for heading, modules in _SECTIONS.items():
            with formatter.section(heading):
                formatter.write_dl(
                    [
                        (name.ljust(width), _command(name).get_short_help_str(_WHOLE_SENTENCE))
                        for names in modules.values()
                        for name in names
                    ]
                )

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except CerebrumError as error:
            output.report_error(ctx, error)
            sys.exit(2 if isinstance(error, InputError) else 1)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="cerebrum-flows")
def main() -> None:
    """Run agent flows, described in YAML, as durable Temporal workflows."""
