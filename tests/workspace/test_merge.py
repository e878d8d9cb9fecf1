import pytest

from cerebrum.errors import CerebrumError
from tests.support.workspaces import checkout_contents, commit_files, open_workspace

START = {"a": "1\n2\n3\n4\n5\n", "old": "x", "bin": b"\0"}


async def merged(workspaces, merger, **children):
    base = await commit_files(workspaces, await open_workspace(workspaces), START)
    states = [
        (label, await commit_files(workspaces, base, files)) for label, files in children.items()
    ]
    return await merger.merge(base, states)


async def test_changes_that_do_not_overlap_are_joined(workspaces, elsewhere):
    state = await merged(
        workspaces,
        elsewhere,
        top={"a": "one\n2\n3\n4\n5\n", "same": "s", ".cache/c": "first", ".venv/v": "v"},
        idle={},
        end={"a": "1\n2\n3\n4\nfive\n", "same": "s", ".cache/c": "last", "old": None},
    )

    files = {
        path: about[0]
        for path, about in (await checkout_contents(workspaces, state)).items()
        if about
    }
    assert files == {
        "a": b"one\n2\n3\n4\nfive\n",
        "bin": b"\0",
        "same": b"s",
        ".cache/c": b"last",
        ".venv/v": b"v",
    }
    assert (await workspaces.view(state, ["files"]))["files"] == ["a", "bin", "same"]
    assert await commit_files(workspaces, state, {}) == state


@pytest.mark.parametrize(
    ("left", "right", "named"),
    [
        ({"a": "L\n"}, {"a": "R\n"}, "a (left, right)"),
        ({"a": None}, {"a": "R\n"}, "a (left, right)"),
        ({"new": "L"}, {"new": "R"}, "new (left, right)"),
        ({"bin": b"\0L"}, {"bin": b"\0R"}, "bin (left, right)"),
        ({"x": "L"}, {"x/y": "R"}, "x (left); x/y (right)"),
    ],
)
async def test_a_conflict_names_its_children_and_files(workspaces, left, right, named):
    with pytest.raises(CerebrumError) as conflict:
        await merged(workspaces, workspaces, left=left, right=right)

    assert conflict.value.code == "workspace_conflict"
    assert named in conflict.value.message
