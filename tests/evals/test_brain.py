"""Recording and replaying a `brain` job."""

import shutil

import pytest

from tests.support.brain import Brain, Service


@pytest.fixture
def brain(engine, author):
    author.id, author.golden = "brain", engine.scenarios / "brain" / "golden" / "one.json"
    with Brain(engine) as made:
        yield made
    shutil.rmtree(engine.scenarios / "brain", ignore_errors=True)


async def test_a_plan_is_replayed_with_no_effect_and_a_changed_scenario_shows(
    author, brain, engine
):
    flow = engine.write('levels: [{id: say, prompt: "Say {{ prompt }}"}]')
    target = await engine.start("levels: [{id: ask, kind: human_approval}]")
    await target.gates()
    steps = [
        {"id": "hook", "capability": "hook"},
        {"id": "flow", "capability": "flow", "request": engine.script("said")},
        {"id": "stop", "capability": "stop", "arguments": {"job_id": target.id}},
    ]
    stop = {"target": {"kind": "cerebrum", "operation": "cancel_job"}}
    stop["arguments"] = {"type": "object", "properties": {"job_id": {"type": "string"}}}
    with Service() as service:
        service.answers["/"] = (200, "sent")
        hook = {"kind": "n8n", "url": service.url}
        brain.offer(hook=hook, flow={"kind": "scenario", "scenario": flow}, stop=stop)
        marker = engine.script({"route": "plan"}, {"steps": steps}, "Done.")
        job = await brain.start(f"{marker} {target.id}")
        for gate_id in await job.gates(2):
            await job.decide("approve", gate_id=gate_id)
        fixture = await author.record(job)
        assert [step["status"] for step in job.output["steps"]] == ["succeeded"] * 3

        assert (await author.eval())["problems"] == []

    assert (len(service.asked), fixture["cassette"]["scenarios"]) == (1, {"flow": flow})
    author.edit("Say", "Shout", engine.scenarios / f"{flow}.yaml")
    assert "+  Shout" in await author.problems()
