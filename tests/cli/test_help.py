import click
from click.testing import CliRunner

from cerebrum.cli.main import main


def commands(group):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        yield command
        if isinstance(command, click.Group):
            yield from commands(command)


def test_help_lists_every_command_with_its_whole_summary():
    shown = CliRunner().invoke(main, ["--help"]).stdout.partition("Options:")[2]

    assert "..." not in shown
    assert all(f"\n  {name} " in shown for name in main.list_commands(click.Context(main)))


def test_every_option_is_explained():
    bare = [
        (command.name, param.name)
        for command in commands(main)
        for param in command.params
        if isinstance(param, click.Option) and not param.help
    ]

    assert bare == []


def test_a_mistyped_command_gets_a_suggestion():
    done = CliRunner().invoke(main, ["aprove", "j1"])

    assert done.exit_code == 2 and "Did you mean 'approve'?" in done.stderr
