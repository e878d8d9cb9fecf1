"""Retrying a `brain` job."""

import asyncio

import pytest

from tests.support.brain import Brain, Service

PLAN = {"route": "plan"}


@pytest.fixture
def brain(engine):
    with Brain(engine) as made:
        yield made


async def retry(engine, job):
    started = await asyncio.to_thread(engine.home.json, "retry", job.id, "--detach")
    return engine.job(started["job_id"])


async def test_a_change_that_was_made_is_reused_and_one_that_failed_is_confirmed_again(
    brain, engine
):
    steps = [{"id": name, "capability": name} for name in "ab"]
    marker = engine.script(PLAN, {"steps": steps}, "Done.")
    with Service() as service:
        brain.offer(**{name: {"kind": "n8n", "url": f"{service.url}/{name}"} for name in "ab"})
        service.answers["/a"] = (200, "first")
        job = await brain.start(marker)
        for gate_id in await job.gates(2):
            await job.decide("approve", gate_id=gate_id)
        assert "Step 'b' failed" in (await job.ended()).result["warnings"][0]["message"]
        service.answers["/b"] = (200, "second")

        again = await retry(engine, job)

        assert await again.gates() == ["b"]
        await again.decide("approve")
        assert [s["output"] for s in (await again.ended()).output["steps"]] == ["first", "second"]
    assert sorted(path for _, path, _ in service.asked) == ["/a", "/b", "/b"]
    assert (len(engine.calls(marker)), again.result["warnings"]) == (4, [])


@pytest.mark.slow
async def test_a_bad_plan_and_a_bad_answer_get_new_attempts(brain, engine):
    check = {"name": "assert", "params": {"that": "output == 'right'"}}
    brain.offer(say={"target": {"kind": "llm"}, "validator": check})
    bad, good = ({"steps": [{"id": "a", "capability": name}]} for name in ("nothing", "say"))
    job = await brain.ask(engine.script(PLAN, bad, bad, bad, good, "wrong", "right"))
    assert job.code == "invalid_plan"

    second = await (await retry(engine, job)).ended()
    third = await (await retry(engine, job)).ended()

    assert (second.code, third.output["reply"]) == ("verifier_failed", "right")
