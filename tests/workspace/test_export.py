import json

import pytest

from cerebrum.cli.job_options import project_fields
from cerebrum.errors import InputError
from tests.support.files import write_files
from tests.support.projects import commit, git
from tests.support.workspaces import commit_files, contents, job_ref, open_workspace


async def test_the_user_can_fetch_even_a_failed_jobs_branch(
    workspaces, record, shared_engine, tmp_path
):
    commit(tmp_path / "origin", {"a": "0"})
    commit(tmp_path / "origin", {"a": "1", ".gitignore": ".env\n"})
    git(tmp_path, "clone", "-q", "--depth=1", (tmp_path / "origin").as_uri(), "shallow")
    repo, out, job = tmp_path / "shallow", tmp_path / "out", job_ref()
    files = {"a": "2", ".env": "A=1", "node_modules/x": "x"}
    state = await commit_files(workspaces, await open_workspace(workspaces, repo=repo), files)
    await record(job, state, "failed")

    done = shared_engine.home.cli("export", job.job_id, "out", "--json", cwd=tmp_path)
    git(repo, "fetch", out, state.branch)

    assert json.loads(done.stdout)["branch"] == git(out, "branch", "--show-current")
    assert git(repo, "rev-list", "HEAD..FETCH_HEAD") == state.commit
    assert git(out, "status", "--porcelain", "--ignored") == "!! .env"
    git(out, "fsck")
    with pytest.raises(InputError, match="not empty"):
        await workspaces.export(state, out)
    assert (out / "a").read_text() == "2"


def test_a_local_repo_is_made_absolute_and_its_changes_are_pointed_out(
    tmp_path, monkeypatch, capsys
):
    repo = tmp_path.resolve() / "repo"
    commit(repo, {"a": "1", ".gitattributes": "* filter=f"})
    for setting in ("filter.f.clean", "core.fsmonitor"):
        git(repo, "config", setting, f"touch {tmp_path}/ran")
    monkeypatch.chdir(repo)

    assert project_fields(repo=".") == {"repo": str(repo)}
    assert not capsys.readouterr().err
    write_files(repo, {"a": "2"})
    before = contents(tmp_path)
    project_fields(repo=".")
    assert "uncommitted changes" in capsys.readouterr().err
    assert contents(tmp_path) == before
    assert project_fields(repo="git@example.com:a/b") == {"repo": "git@example.com:a/b"}
    assert project_fields() is None
    with pytest.raises(InputError, match="There is no nope"):
        project_fields(repo="nope")
