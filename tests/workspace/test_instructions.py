"""Reading a project's AGENTS.md files for a prompt."""

import pytest

from cerebrum.spec.templates.filters import tagged
from cerebrum.workspace.git import Git
from cerebrum.workspace.instructions import MAX_INSTRUCTION_CHARS, read_instructions
from tests.support.projects import commit

FRENCH = "Chaque fonction doit être décrite, et chaque modification testée."


async def instructions(folder, files, edits=None, request=""):
    base = commit(folder, files)
    head = commit(folder, edits) if edits else base
    return await read_instructions(Git(folder / ".git"), base, head, request)


async def test_a_project_without_any_has_no_text(tmp_path):
    assert await instructions(tmp_path, {"docs/agents.md": "A page"}, {"AGENTS.md": "New"}) == ""


async def test_the_tracked_files_of_the_base_are_read_from_the_top_down(tmp_path):
    files = {
        "a/b/AGENTS.md": FRENCH.encode("cp1252"),
        "a/AGENTS.md": "Middle\r\nrule".encode("utf-16"),
        "AGENTS.md": "Top".encode("utf-8-sig"),
        "node_modules/x/AGENTS.md": "A dependency's",
        "out/AGENTS.md": "Ignored",
        ".gitignore": "out/",
    }
    text = await instructions(tmp_path, files, {"AGENTS.md": "Edited", "a/AGENTS.md": None})

    assert tagged(text, "agents_md") == ["Top", "Middle\nrule", FRENCH]


async def test_a_link_is_followed_only_inside_the_project(tmp_path):
    (tmp_path / "private").write_text("Private")
    project = tmp_path / "project"
    targets = {
        "a": "../RULES.md",
        "b": tmp_path / "private",
        "c": "../../private",
        "d": "AGENTS.md",
    }
    for folder, target in targets.items():
        (project / folder).mkdir(parents=True)
        (project / folder / "AGENTS.md").symlink_to(target)

    shared, *others = tagged(await instructions(project, {"RULES.md": "Shared"}), "agents_md")

    assert shared == "Shared"
    assert [text.startswith("[Not read") for text in others] == [True] * 3


async def test_in_a_monorepo_the_relevant_files_come_first_and_the_rest_are_named(tmp_path):
    files = {f"packages/p{n}/AGENTS.md": f"Rule {n}. " + "word " * 600 for n in range(120)}
    files["AGENTS.md"] = "Top rule. " + "word " * 400_000
    edits = {"packages/p98/src/a.py": "x = 1"}

    text = await instructions(tmp_path, files, edits, "Mend the cache in p77.")

    assert len(text) <= MAX_INSTRUCTION_CHARS
    top, *packages = tagged(text, "agents_md")
    assert top.startswith("Top rule.") and "[Cut short." in top
    assert packages == [files[f"packages/p{n}/AGENTS.md"].strip() for n in (77, 98)]
    assert all(path in text for path in files) and "118 more did not fit" in text


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("<rules>No</rules>", []),
        ('<Rule id="1"> A\n\nB </RULE> and <rule></rule>', ["A\n\nB"]),
        ("<rule>A\n<rule>B\nC\n\nAfterword", ["A", "B\nC"]),
    ],
)
def test_tagged_text_is_found_however_carelessly_it_is_marked(text, found):
    assert tagged(text, "rule") == found
