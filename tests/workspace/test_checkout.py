import asyncio
import os
import shutil

import pytest

from cerebrum.errors import CerebrumError
from cerebrum.workspace import checkout as checkouts
from cerebrum.workspace.workspaces import Workspaces
from tests.support.files import write_files
from tests.support.projects import commit, git
from tests.support.workspaces import checkout_contents, commit_files, contents, open_workspace


async def tracked(workspaces, workspace):
    return (await workspaces.view(workspace, ["files"]))["files"]


async def test_a_worker_with_an_empty_disk_rebuilds_any_state_exactly(workspaces, elsewhere):
    start = await open_workspace(workspaces)
    first = await commit_files(workspaces, start, {"a.txt": "1", "gone": "x", "swap/inner": "x"})
    async with workspaces.checkout(first) as checkout:
        at_first, path = contents(checkout.path), checkout.path
        shutil.rmtree(path / "swap")
        odd = ["-n", ":(top)x", "new\nline", "é *", os.fsdecode(b"\xff")]
        write_files(path, {"a.txt": "2", "gone": None, "swap": "f", **dict.fromkeys(odd, "odd")})
        write_files(path, {"node_modules/p/i.js": "js", ".venv/bin/tool": "#!"})
        (path / ".venv/bin/tool").chmod(0o755)
        (path / ".venv/bin/python").symlink_to("/no/such/python")
        (path / "empty/inner").mkdir(parents=True)
        second, changes = await checkout.save("Second")
        at_second = contents(path)

    assert await checkout_contents(elsewhere, second) == at_second
    assert await checkout_contents(elsewhere, first) == at_first
    assert await checkout_contents(workspaces, start) == {}
    assert len(await tracked(elsewhere, second)) == len(odd) + 2 == len(changes) - 2
    assert {("a.txt", "modified"), ("gone", "deleted"), ("swap", "created")} < {
        (each.path, each.change) for each in changes
    }


async def test_only_a_change_to_tracked_files_makes_a_commit(workspaces, elsewhere):
    start = await commit_files(
        workspaces, await open_workspace(workspaces), {".gitignore": ".env\n"}
    )
    async with workspaces.checkout(start) as checkout:
        assert await checkout.save("Nothing") == (start, [])
        write_files(checkout.path, {".env": "A=1", "__pycache__/a.pyc": "x"})
        after, changes = await checkout.save("Ignored")

    assert after.commit == start.commit
    assert [each.path for each in changes] == [".env"]
    assert {".env", "__pycache__/a.pyc"} < (await checkout_contents(elsewhere, after)).keys()


async def test_a_python_environment_of_any_name_is_neither_committed_nor_exported(
    workspaces, tmp_path
):
    files = {"env/pyvenv.cfg": "", "env/lib/six.py": "", "app/env/settings.py": ""}

    state = await commit_files(workspaces, await open_workspace(workspaces), files)

    assert await tracked(workspaces, state) == ["app/env/settings.py"]
    await workspaces.export(state, tmp_path / "out")
    assert {path.name for path in (tmp_path / "out").iterdir()} == {".git", "app"}


async def test_a_step_stores_only_what_it_added(workspaces, database):
    noise = {"node_modules/big": os.urandom(300_000), "big": os.urandom(300_000)}
    state = await commit_files(workspaces, await open_workspace(workspaces), noise)
    for number in range(3):
        state = await commit_files(workspaces, state, {"a": str(number)})

    stored = await database.row(
        "SELECT sum(length(content)) AS size FROM workspace_packs WHERE history = %s",
        [state.snapshot.partition(":")[0]],
    )
    assert 600_000 < stored["size"] < 620_000


async def test_what_an_unsaved_step_left_is_undone(workspaces, tmp_path):
    state = await commit_files(
        workspaces, await open_workspace(workspaces), {"a": "1", "src/b": "2", "c": "3"}
    )
    write_files(tmp_path / "outside", {"b": "mine"})
    async with workspaces.checkout(state) as checkout:
        clean, path = contents(checkout.path), checkout.path
        shutil.rmtree(path / "src")
        (path / "src").symlink_to(tmp_path / "outside")
        write_files(path, {"a": "9", "junk/deep/x": "x", "../index.lock": "", "../index": "torn"})
        os.mkfifo(path / ".gitattributes")
        (path / "c").chmod(0)
        (path / "junk").chmod(0)

    async with workspaces.checkout(state) as checkout:
        assert (checkout.path, contents(checkout.path)) == (path, clean)
    assert (tmp_path / "outside/b").read_text() == "mine"


async def test_files_in_the_tree_cannot_configure_git(workspaces, elsewhere, tmp_path):
    raw = b"$Id$\r\nmixed\n"
    async with workspaces.checkout(await open_workspace(workspaces)) as checkout:
        for folder in (checkout.path, checkout.path / "nested"):
            commit(folder, {"inner": "x"})
            git(folder, "config", "core.fsmonitor", f"touch {tmp_path}/ran")
            git(folder, "config", "filter.f.clean", f"touch {tmp_path}/ran")
        attributes = "* text eol=crlf ident filter=f working-tree-encoding=UTF-16 -diff\n"
        write_files(checkout.path, {".gitattributes": attributes, "a.txt": raw})
        os.mkfifo(checkout.path / "nested/.gitignore")
        state, _ = await checkout.save("Odd")

    assert await tracked(elsewhere, state) == [".gitattributes", "a.txt", "inner", "nested/inner"]
    assert (await checkout_contents(elsewhere, state))["a.txt"][0] == raw
    assert "+mixed" in (await elsewhere.view(state, ["diff"]))["diff"]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "size"),
    [("huge.bin", checkouts.MAX_TRACKED_FILE_BYTES), (".venv", checkouts.MAX_IGNORED_BYTES)],
)
async def test_a_size_limit_error_names_the_path(workspaces, name, size):
    start = await open_workspace(workspaces)
    async with workspaces.checkout(start) as checkout:
        write_files(checkout.path, {f"{name}/x": ""})
        os.truncate(checkout.path / name / "x", size + 1)
        with pytest.raises(CerebrumError, match=name) as refusal:
            await checkout.save("Too much")

    assert refusal.value.code == "workspace_too_large"
    assert await checkout_contents(workspaces, start) == {}


async def test_steps_at_once_on_one_disk_each_have_their_own_files(
    workspaces, elsewhere, database, tmp_path
):
    start = await commit_files(elsewhere, await open_workspace(elsewhere), {"a": "0"})
    together = asyncio.Barrier(4)

    async def step(number):
        async with Workspaces(database, tmp_path / "disk").checkout(start) as checkout:
            write_files(checkout.path, {f"f{number}": "x"})
            await together.wait()
            return (await checkout.save("Step"))[0]

    states = await asyncio.gather(*map(step, range(4)))

    assert [await tracked(elsewhere, s) for s in states] == [["a", f"f{n}"] for n in range(4)]


async def test_a_submodule_stays_on_the_branch(workspaces, elsewhere, tmp_path):
    commit(tmp_path / "repo/vendor", {"v": "1"})
    commit(tmp_path / "repo", {"a": "1"})
    start = await open_workspace(workspaces, repo=tmp_path / "repo")

    assert await commit_files(workspaces, start, {}) == start
    filled = await commit_files(workspaces, start, {"vendor/v": "1"})
    assert filled.commit == start.commit
    assert "vendor/v" in await checkout_contents(elsewhere, filled)
    assert await checkout_contents(elsewhere, start) == await checkout_contents(workspaces, start)


async def test_the_diff_is_bounded_and_the_same_on_a_replay(workspaces):
    files = {"a.py": "x = 1\n", "web/package-lock.json": "{}", "logo.png": b"\0\1"}
    files |= {f"long{n}.txt": f"line {n}\n" * 5000 for n in range(4)} | {"z.py": "last\n"}
    one, two = [
        await commit_files(workspaces, await open_workspace(workspaces), files) for _ in range(2)
    ]

    diff = (await workspaces.view(one, ["diff"]))["diff"]

    assert await workspaces.view(two, ["diff"]) == {"diff": diff}
    assert len(diff) < 81_000
    assert "\nindex " not in diff
    for part in ("+x = 1", "+last", "Binary files", "Also changed: long2.txt, long3.txt"):
        assert part in diff
    assert "[Lock files changed, not shown: web/package-lock.json]" in diff


async def test_the_diff_names_every_file_past_its_cut(workspaces, monkeypatch):
    monkeypatch.setattr("cerebrum.workspace.diffs._READ_BYTES", 100_000)
    files = {f"some/long/folder/module_{n:04}.py": f"line {n}\n" * 50 for n in range(600)}
    state = await commit_files(workspaces, await open_workspace(workspaces), files)

    diff = (await workspaces.view(state, ["diff"]))["diff"]
    released = (await workspaces.view(state, ["diff"], name_all=False))["diff"]

    assert [name for name in files if name not in diff] == []
    assert released.endswith("[More files changed than can be listed.]\n")
