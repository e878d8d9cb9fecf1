"""The docs say what the code does."""

import inspect
import re
from typing import get_args

import click
import pytest

from cerebrum.cli.main import main
from cerebrum.jobs.loader import check_file
from cerebrum.payloads import events
from cerebrum.tools.forges import Forge, ForgeKind
from docs import generate
from tests.releases.names import environment_variables
from tests.support.docs import DOCS, PAGES, SCENARIOS
from tests.support.tree import ROOT, source_files


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_generated_parts_are_up_to_date(page):
    assert page.read_text() == generate.render(page.read_text()), "run `make docs`"


def test_the_events_page_lists_every_type_with_its_fields():
    rows = (DOCS / "reference/events.md").read_text().splitlines()
    listed = {row.split("`")[1]: row for row in rows if row.startswith("| `")}

    for model in filter(inspect.isclass, vars(events).values()):
        if issubclass(model, events.EventData) and "type" in vars(model):
            fields = [info.serialization_alias or name for name, info in model.model_fields.items()]
            assert listed.pop(model.type).endswith(f"| {', '.join(f'`{f}`' for f in fields)} |")
    assert not listed


def test_the_manuals_index_links_to_every_page():
    index = DOCS / "README.md"
    linked = {(DOCS / path).resolve() for path in re.findall(r"\]\((.*?)\)", index.read_text())}

    assert set(DOCS.rglob("*.md")) - linked == {index}


@pytest.mark.parametrize("page", sorted(DOCS.glob("guides/*.md")), ids=lambda page: page.name)
def test_every_guide_opens_with_an_example(page):
    assert "\n```" in page.read_text().partition("\n## ")[0]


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


def test_every_listed_variable_is_read():
    files = [*source_files(), *ROOT.glob("config/*.yaml")]
    words = {word for file in files for word in re.findall(r"\w+", file.read_text())}
    words |= {Forge.model_construct(kind=kind).token_variable for kind in get_args(ForgeKind)}
    # The SDKs of Temporal and OpenTelemetry read their own.
    ours = {name for name in environment_variables() if not name.startswith(("TEMPORAL", "OTEL"))}

    assert ours - words == set()


def test_every_path_on_the_architecture_page_exists():
    text = (DOCS / "contributing/architecture.md").read_text()
    paths = re.findall(r"`([\w.]+/[\w./]*|\w+\.py)`", text)
    roots = (ROOT, ROOT / "src/cerebrum")

    assert "llm/providers/registry.py" in paths
    assert [path for path in paths if not any((root / path).exists() for root in roots)] == []
