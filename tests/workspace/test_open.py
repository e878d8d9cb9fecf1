import functools
import http.server
import subprocess
import threading

import pytest

from cerebrum.errors import InputError
from cerebrum.payloads.job import Project
from cerebrum.workspace.projects import branch_for, check_project
from tests.support.engine import unique
from tests.support.files import write_files
from tests.support.projects import commit, git
from tests.support.workspaces import (
    checkout_contents,
    commit_files,
    contents,
    job_ref,
    open_workspace,
)


async def test_a_clone_begins_at_the_ref_and_leaves_the_checkout_alone(workspaces, tmp_path):
    repo = tmp_path / "my repo"
    first = commit(repo, {"a": "1"})
    git(repo, "tag", "-am", "One", "v1")
    git(repo, "branch", "feature/x")
    last = commit(repo, {"a": "2"})
    for setting in ("core.fsmonitor", "uploadpack.packObjectsHook"):
        git(repo, "config", setting, f"touch {tmp_path}/ran")
    write_files(repo, {"a": "uncommitted"})
    before = contents(repo)

    for ref in ("v1", "feature/x", first, first[:8]):
        assert (await open_workspace(workspaces, repo=repo, ref=ref)).base == first
    state = await open_workspace(workspaces, repo=repo.as_uri())
    await commit_files(workspaces, state, {"b": "new"})

    assert state.base == last
    assert (await checkout_contents(workspaces, state))["a"][0] == b"2"
    assert contents(repo) == before
    assert not (tmp_path / "ran").exists()


async def test_opening_is_idempotent(workspaces, elsewhere, tmp_path):
    commit(tmp_path / "repo", {"a": "1"})
    job, project = job_ref(), Project(repo=str(tmp_path / "repo"))
    first = await workspaces.open(job, project)
    commit(tmp_path / "repo", {"a": "2"})

    assert await elsewhere.open(job, project) == first
    assert first.branch == f"cerebrum/{job.job_id}"


async def test_what_cannot_be_cloned_is_explained(workspaces, tmp_path):
    commit(tmp_path / "repo", {"src/a": "1"})
    git(tmp_path, "init", "-q", "empty")
    for folder, more, words in [
        ("missing", {}, "There is no"),
        ("repo/src", {}, "top folder"),
        ("empty", {}, "has no commit"),
        ("repo", {"ref": "nope"}, "no branch, tag or commit 'nope'"),
        ("repo", {"ref": "a" * 40}, "no branch, tag or commit"),
    ]:
        with pytest.raises(InputError, match=words):
            await open_workspace(workspaces, repo=tmp_path / folder, **more)


class Refusing(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(401)
        self.send_header("WWW-Authenticate", "Basic")
        self.end_headers()


@pytest.mark.parametrize("credentials", ["", "ana:hunter2@", "hunter2@"])
async def test_a_refused_sign_in_neither_prompts_nor_shows_the_password(
    workspaces, monkeypatch, credentials
):
    monkeypatch.setenv("GIT_CONFIG_COUNT", "1")
    monkeypatch.setenv("GIT_CONFIG_KEY_0", f"url.http://{credentials}.insteadOf")
    monkeypatch.setenv("GIT_CONFIG_VALUE_0", "http://")
    with http.server.HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=functools.partial(server.serve_forever, 0.01)).start()
        try:
            with pytest.raises(InputError, match="Cannot clone") as refusal:
                await open_workspace(workspaces, repo=f"http://127.0.0.1:{server.server_port}")
        finally:
            server.shutdown()

    assert "hunter2" not in refusal.value.message


async def test_a_named_project_goes_on_from_its_tenants_last_success(workspaces, elsewhere, record):
    name = unique()

    async def run(files, status, tenant="default"):
        job = job_ref(tenant)
        start = await workspaces.open(job, Project(name=name, scaffold="python"))
        end = await commit_files(workspaces, start, files)
        await record(job, end, status, output="a NUL: \0")
        return end

    await run({"one": "1", ".venv/x": "x"}, "succeeded")
    good = await run({"two": "2"}, "succeeded")
    await run({"bad": "3"}, "failed")
    other = await run({"theirs": "4"}, "succeeded", "other")
    state = await open_workspace(elsewhere, name=name)

    assert state.base == good.commit
    assert await checkout_contents(workspaces, state) == await checkout_contents(workspaces, good)
    assert {"pyproject.toml", ".gitignore", "one", ".venv/x"} < set(
        await checkout_contents(elsewhere, state)
    )
    assert "one" not in await checkout_contents(workspaces, other)
    assert (
        await checkout_contents(workspaces, await open_workspace(workspaces, name=unique())) == {}
    )


@pytest.mark.parametrize(
    "project",
    [
        {"repo": "--upload-pack=x"},
        {"repo": "ext::true"},
        {"repo": "ssh://-oProxyCommand=x/y"},
        {"repo": "ftp://example.com/x"},
        {"repo": "relative/path"},
        {"repo": "/x", "ref": "--all"},
        {"repo": "/x", "ref": "a:b"},
        {"repo": "/x", "scaffold": "python"},
        {"ref": "main"},
        {"scaffold": "../cobol"},
        {"name": " "},
        {"name": "a\0"},
    ],
)
def test_a_project_that_makes_no_sense_is_refused(project):
    with pytest.raises(InputError, match=r"^project: "):
        check_project(Project(**project))


@pytest.mark.parametrize(
    "repo",
    [
        "https://ana:hunter2@git.example/app",
        "https://hunter2@git.example/app",
        "https://:hunter2@git.example:8443/app",
        "https://ana:a/b@hunter2@git.example/app",
        "https://ana@corp.example:hunter2@git.example/app",
        "ssh://ana:hunter2@git.example/app",
        "ftp://ana:hunter2@git.example/app",
        "ana:hunter2@git.example:app",
    ],
)
def test_an_address_with_credentials_is_refused_without_showing_them(repo):
    with pytest.raises(InputError, match="credential helper") as refusal:
        check_project(Project(repo=repo))

    assert "***@git.example" in refusal.value.message and "hunter2" not in refusal.value.message


@pytest.mark.parametrize(
    "repo",
    [
        "git@git.example:team/app@2.git",
        "ssh://git@git.example:2222/app@2",
        "https://git.example:8443/@team/app",
        "https://[2001:db8::1]/@team/app",
        "file:///home/ana@corp/app",
        "/home/a:b@corp/app",
    ],
)
def test_an_at_sign_elsewhere_is_no_credential(repo):
    check_project(Project(repo=repo))


def test_every_job_id_gives_a_legal_branch_of_its_own():
    ids = ["t1", "a b", "a-b", "a/b", "a..b", "x.lock", "x.lock.", ".x", "-x", "é", "@{", "n" * 200]
    branches = [branch_for(each) for each in ids]

    assert len(set(branches)) == len(ids)
    for branch in branches:
        subprocess.run(["git", "check-ref-format", f"refs/heads/{branch}"], check=True)
