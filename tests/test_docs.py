"""The docs say what the code does."""

import re

import click
import pytest

from cerebrum.cli.main import main
from cerebrum.payloads import events
from cerebrum.spec.loader import check_file
from tests.support.docs import DOCS, PAGES, SCENARIOS


def event_rows():
    for model in vars(events).values():
        if (
            isinstance(model, type)
            and issubclass(model, events.EventData)
            and "type" in vars(model)
        ):
            fields = [info.serialization_alias or name for name, info in model.model_fields.items()]
            yield f"| `{model.type}` | {model.__doc__} | {', '.join(f'`{f}`' for f in fields)} |"


def test_the_events_page_lists_every_type_with_its_fields():
    table = (DOCS / "events.md").read_text().rpartition("|---|---|---|\n")[2]

    assert table.splitlines() == list(event_rows())


@pytest.mark.parametrize("text", SCENARIOS, ids=lambda text: text.split()[1])
def test_every_scenario_in_the_docs_is_valid(text, tmp_path):
    (tmp_path / "example.yaml").write_text(text)

    assert not check_file(tmp_path / "example.yaml", None).problems


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        text = "" if path.is_dir() else path.read_text(errors="replace")
        headings = re.findall(r"^#+ (.*)", text.lower(), re.MULTILINE)
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings
        ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_and_option_exists(page):
    context = click.Context(main)
    typed = re.findall(r"(?:^|[`(/]|\$ )cerebrum ([a-z][^`\n)]*)", page.read_text(), re.MULTILINE)
    for line in typed:
        name, *words = re.sub(r"\"[^\"]*\"| \| .*|&&.*", "", line).split()
        command = main.get_command(context, name)
        if isinstance(command, click.Group) and words:
            command = command.get_command(context, words[0])
        assert command, line
        known = {option for param in command.get_params(context) for option in param.opts}
        assert name == "temporal" or set(re.findall(r"--[a-z-]+", " ".join(words))) <= known, line
