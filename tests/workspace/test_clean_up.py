import os

import pytest

from cerebrum.errors import CerebrumError
from cerebrum.payloads.job import Project
from tests.support.engine import unique
from tests.support.workspaces import checkout_contents, commit_files, job_ref, open_workspace


async def test_old_workspaces_expire_unless_something_needs_them(
    workspaces, elsewhere, database, record
):
    async def job(status, days_ago, name=None):
        ref = job_ref()
        state = await commit_files(
            workspaces, await workspaces.open(ref, Project(name=name)), {"a": "1"}
        )
        await record(ref, state, status, days_ago)
        return state

    name, fork = unique(), job_ref()
    gone = [await job("succeeded", 50, name), await job("failed", 35, name)]
    kept = [await job("succeeded", 40, name), await job("waiting", 0), await job("failed", 5)]
    kept.append(await workspaces.adopt(fork, await job("failed", 90)))
    await record(fork, None, "waiting")
    await database.rows(
        "UPDATE workspace_histories SET used_at = now() - interval '99 days'"
        " WHERE history = ANY(%s)",
        [[state.snapshot.partition(":")[0] for state in gone + kept]],
    )

    await workspaces.sweep()

    for state in kept:
        assert "a" in await checkout_contents(elsewhere, state)
    for state in gone:
        with pytest.raises(CerebrumError, match="no longer stored"):
            await checkout_contents(workspaces, state)


async def test_an_idle_local_copy_is_dropped_but_never_one_in_use(workspaces, tmp_path):
    state = await commit_files(workspaces, await open_workspace(workspaces), {"a": "1"})
    [lock] = (tmp_path / "disk").glob("*.lock")

    async with workspaces.checkout(state) as checkout:
        os.utime(lock, (0, 0))
        await workspaces.sweep()
        assert (checkout.path / "a").exists()
    await workspaces.sweep()

    assert not list((tmp_path / "disk").iterdir())
    assert "a" in await checkout_contents(workspaces, state)
