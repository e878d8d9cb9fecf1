"""The entry point and the list of commands. A command's module is imported only when it runs."""

import atexit
import difflib
import gc
import importlib
import sys
from typing import Any

import click

from cerebrum.cli import output
from cerebrum.errors import CerebrumError, InputError

# To add a command, list it here: under its heading in --help, by the module that defines it.
_SECTIONS: dict[str, dict[str, str]] = {
    "Write and check scenarios": {
        "cerebrum.cli.commands.scenarios": "init validate graph scenarios schema",
        "cerebrum.cli.commands.evals": "record eval",
        "cerebrum.cli.commands.experiments": "experiment experiments",
        "cerebrum.cli.commands.datasets": "dataset",
        "cerebrum.cli.commands.tune": "tune",
    },
    "Start jobs": {
        "cerebrum.cli.commands.run": "run",
        "cerebrum.cli.commands.ask": "ask",
        "cerebrum.cli.commands.forks": "fork retry",
        "cerebrum.cli.commands.schedules": "schedule",
        "cerebrum.cli.commands.hooks": "hook",
        "cerebrum.cli.commands.files": "files",
    },
    "Follow and decide jobs": {
        "cerebrum.cli.commands.jobs": "jobs show events cancel export",
        "cerebrum.cli.commands.calls": "calls",
        "cerebrum.cli.commands.gates": "approvals approve reject answer",
        "cerebrum.cli.commands.send": "send",
        "cerebrum.cli.commands.notifications": "notify",
        "cerebrum.cli.commands.tokens": "ui",
    },
    "Set up for a team": {
        "cerebrum.cli.commands.models": "models",
        "cerebrum.cli.commands.costs": "costs",
        "cerebrum.cli.commands.caps": "cap",
        "cerebrum.cli.commands.knowledge": "knowledge",
        "cerebrum.cli.commands.tenants": "tenant",
        "cerebrum.cli.commands.tokens": "token",
        "cerebrum.cli.commands.erase": "erase erasures",
        "cerebrum.cli.commands.mcp": "mcp",
    },
    "Teach the Brain": {
        "cerebrum.cli.commands.routing": "route reward capabilities",
        "cerebrum.cli.commands.packs": "packs",
        "cerebrum.cli.commands.learn": "learn",
    },
    "Operate the stack": {
        "cerebrum.cli.commands.stack": "up down status doctor temporal backup restore"
    },
}
_COMMANDS = {
    command: module
    for modules in _SECTIONS.values()
    for module, commands in modules.items()
    for command in commands.split()
}
_MAX_SUMMARY_CHARS = 200  # By default, Click cuts a summary at the end of the line.
_OBJECTS_BETWEEN_COLLECTIONS = 500_000  # More than a command's imports create.


def _load_command(name: str) -> click.Command:
    command: click.Command = getattr(importlib.import_module(_COMMANDS[name]), name)
    return command


def _summary(name: str) -> str:
    return _load_command(name).get_short_help_str(_MAX_SUMMARY_CHARS)


class _LazyGroup(click.Group):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run as the process's entry point, without searching its imports for garbage."""
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)  # Python collects several times as it exits.
        return super().__call__(*args, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _load_command(cmd_name) if cmd_name in _COMMANDS else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _COMMANDS and not ctx.resilient_parsing:
            for suggestion in difflib.get_close_matches(args[0], _COMMANDS, n=1):
                ctx.fail(f"No such command {args[0]!r}. Did you mean '{suggestion}'?")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _COMMANDS))
        for heading, modules in _SECTIONS.items():
            names = " ".join(modules.values()).split()
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), _summary(name)) for name in names])

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except CerebrumError as error:
            output.report_error(ctx, error)
            sys.exit(2 if isinstance(error, InputError) else 1)


@click.group(
    cls=_LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="cerebrum-flows")
def main() -> None:
    """Run agent flows, described in YAML, as durable Temporal workflows."""
