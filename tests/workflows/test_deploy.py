"""Deploying a project job."""

import threading

import pytest

from tests.support.engine import unique
from tests.support.stack import until
from tests.support.vercel import HOOK_ID, Vercel

SITE = """
    levels:
      - {id: put, kind: tool, tool: write_file, args: {path: index.html, content: hi}}
      - id: check
        kind: verify
        on_fail: continue
        verifiers: [{name: command, params: {command: "grep %s index.html"}}]
"""


@pytest.fixture
def vercel():
    with Vercel() as server:
        server.states = ["READY"]
        yield server


async def start(engine, word="hi"):
    return await engine.start(SITE % word, project={"name": unique(), "deploy": True})


async def test_it_deploys_once_after_a_yes(engine, vercel):
    with engine.exporting(**vercel.api_env):
        job = await start(engine)
        assert await job.gates() == ["confirm_deploy"]
        assert (job.approvals()[0]["approver_role"], vercel.posts) == ("admin", [])
        await job.signal("approve")
        assert (await job.ended()).result["status"] == "succeeded"

        await job.reset()
        await job.gates()
        await job.signal("approve")
        await job.ended()

    assert len(vercel.posts) == 1 and vercel.files == {"index.html": b"hi"}
    assert "site-1.vercel.app" in job.data("vercel_deployed")[0]["url"]


async def test_nothing_is_deployed_after_a_failed_check_or_a_no(engine, vercel):
    with engine.exporting(**vercel.api_env):
        failed, refused = await start(engine, "bye"), await start(engine)
        outer = f"levels: [{{id: sub, kind: scenario, scenario: {engine.write(SITE % 'bye')}}}]"
        nested = await engine.start(outer, project={"name": unique(), "deploy": True})
        await refused.gates()
        await refused.signal("reject")

        assert (await failed.ended()).code == "deploy_refused"
        assert "sub/check" in (await nested.ended()).message
        assert (await refused.ended()).code == "rejected"
    assert vercel.posts == []


async def test_a_check_that_failed_for_one_item_stops_it_and_a_soft_one_is_shown(engine, vercel):
    each = """
        levels:
          - id: all
            kind: aggregator
            for_each: inputs.words
            fan_out:
              - {id: a, prompt: "{{ item }}", max_retries: 0, verifiers: [%s]}
    """
    check = "{name: contains, params: {word: good}%s}"
    fields = {"inputs": {"words": [engine.script("good"), engine.script("bad")]}}
    with engine.exporting(**vercel.api_env):
        project = {"name": unique(), "deploy": True}
        failed = await engine.run(each % (check % ""), project=project, **fields)
        soft = f"levels: [{{id: a, verifiers: [{check % ', on_fail: continue'}]}}]"
        shown = await engine.start(soft, engine.script("bad"), project=project)
        await shown.gates()
        await shown.signal("reject")
        await shown.ended()

    assert (failed.code, "a[1]" in failed.message) == ("deploy_refused", True)
    assert "contains (scored 0 of 1)" in shown.approvals()[0]["prompt"]


async def test_a_deployment_whose_answer_was_lost_is_followed(engine, vercel):
    vercel.refusal = "drop"
    with engine.exporting(**vercel.api_env):
        job = await start(engine)
        await job.gates()
        await job.signal("approve")
        await job.ended()

    assert (len(vercel.posts), job.data("vercel_deployed")[0]["state"]) == (1, "ready")


async def test_a_hooks_address_stays_secret(engine, vercel):
    vercel.refusal = 500
    with engine.exporting(**vercel.hook_env):
        job = await start(engine)
        await job.gates()
        await job.signal("approve")
        assert (await job.ended()).code == "deploy_failed"

    history = (await job.handle.fetch_history()).to_json()
    assert len(vercel.posts) == 1
    assert HOOK_ID not in f"{job.events()}{history}{engine.home.log('worker')}"


@pytest.mark.slow
async def test_a_crash_while_sending_finds_the_deployment(engine, vercel, tmp_path):
    vercel.hold = threading.Event()
    with engine.exporting(**vercel.api_env):
        job = await start(engine)
        await job.gates()
        await job.signal("approve")
        await until(lambda: vercel.posts)
        async with engine.another_worker(tmp_path, **vercel.api_env):
            await job.ended()
    vercel.hold.set()

    assert (len(vercel.posts), job.data("vercel_deployed")[0]["state"]) == (1, "ready")


async def question(job):
    await job.gates()
    return job.approvals()[0]["prompt"]


async def test_unnamed_jobs_share_a_project_and_the_gate_names_it_and_the_target(engine, vercel):
    scenario, asked = engine.write(SITE % "hi"), []
    with engine.exporting(**vercel.api_env):
        for _ in range(2):
            job = await engine.start_raw(scenario, {"prompt": "hi", "project": {"deploy": True}})
            asked.append(await question(job))
            await job.signal("approve")
            await job.ended()

    name = f"cerebrum-default-{scenario}"
    assert list(vercel.projects) == [name]
    assert [made["target"] for made in vercel.projects[name]] == ["production", None]
    first = f"'{name}', a new project. This is its first deployment, so the target is production."
    assert asked[0].endswith(first)
    assert asked[1].endswith(f"'{name}', with the target preview.")


async def test_a_yes_holds_only_for_the_destination_that_was_shown(engine, vercel):
    with engine.exporting(**vercel.api_env):
        await (job := await start(engine)).gates()
    with engine.exporting(**vercel.api_env, VERCEL_TARGET="production"):
        await (other := await start(engine)).gates()  # A job's start has the worker read them.
        await other.signal("reject")
        await job.signal("approve")
        await job.ended()

    assert (job.code, vercel.posts) == ("deploy_refused", [])


async def test_a_fixture_of_a_deployment_replays_without_vercel(engine, vercel, tmp_path):
    scenario = engine.write(SITE % "hi")
    with engine.exporting(**vercel.api_env):
        job = await engine.start_raw(scenario, {"prompt": "hi", "project": {"deploy": True}})
        await job.gates()
        await job.signal("approve")
        await job.ended()

    recorded = engine.home.cli("record", job.id, "--name", "one", "--skip-scan")
    replayed = engine.home.cli("eval", engine.scenarios / f"{scenario}.yaml")

    assert recorded.returncode == 0, recorded.stderr
    assert replayed.returncode == 0, replayed.stdout + replayed.stderr
    assert len(vercel.posts) == 1
