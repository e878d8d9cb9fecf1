"""The authoring guide's commands, run as written."""

import shlex
import subprocess

import yaml

from tests.support.docs import blocks, page
from tests.support.projects import git

GUIDE = page("tutorial")


async def test_from_init_to_a_pull_request(author, engine, tmp_path, monkeypatch):
    async def type_in(block, status=0):
        for line in block.splitlines():
            program, *args = shlex.split(line)
            if program == "git":
                git(work, *args)
            else:
                assert program == "cerebrum"
                shown = (await author.cli(*args, status=status)).stdout
        return None if program == "git" else shown

    work, origin = tmp_path / "work", tmp_path / "origin"
    subprocess.run(["git", "init", "-q", "--bare", origin], check=True)
    subprocess.run(["git", "clone", "-q", origin, work], check=True)
    monkeypatch.chdir(work)
    engine.provider.on("formal reply", {"reply": "We are sorry."})
    init, check, run, decide, record, fail, renew, push = blocks(GUIDE, "sh")

    await type_in(init)
    scenario = work / "scenarios" / "reply.yaml"
    scenario.write_text(*blocks(GUIDE, "yaml"))
    assert "Worst case" in await type_in(check)
    assert await type_in(run) == "first\n"
    await engine.job("first").gates()
    assert (await type_in(decide)).endswith("We are sorry.\n")
    assert "1 passed" in await type_in(record)
    author.edit("a short,", "a brief,", scenario)
    assert blocks(GUIDE, "diff")[0] in (await type_in(fail, status=1)).replace("\n  ", "\n")
    assert "1 passed" in await type_in(renew)
    await type_in(push)

    assert "a brief," in git(origin, "show", "reply:scenarios/reply/golden/late_parcel.json")
    workflow = yaml.safe_load(git(origin, "show", "reply:.github/workflows/replay-gate.yml"))
    assert workflow[True]["pull_request"]["paths"][0] == "scenarios/**"  # YAML 1.1 reads `on` so.
