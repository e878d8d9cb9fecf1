"""A crash loses nothing, and a stored answer is never paid for again."""

import asyncio
import json
import threading

import pytest
from redis import Redis
from temporalio.exceptions import ApplicationError

from tests.support.provider import Answer
from tests.support.stack import until

GATED = """
    levels:
      - {id: a, prompt: "{{ prompt }} a"}
      - {id: gate, kind: human_approval}
      - {id: b, prompt: "{{ prompt }} b"}
"""


def levels_called(engine, marker):
    return [call.prompt.split()[1] for call in engine.calls(marker)]


async def test_a_killed_worker_repeats_no_finished_call(engine, tmp_path):
    """One kill catches three jobs: at a gate, between levels, and in the middle of a call."""
    at_gate, between, resume = engine.script(), engine.script(), tmp_path / "resume"
    mid_call = engine.script(Answer(hold=threading.Event()), "second try")
    waiting = await engine.start(GATED, at_gate)
    verifying = await engine.start(
        f"""
        levels:
          - id: a
            prompt: "{{{{ prompt }}}} a"
            verifiers: [{{name: until_file, params: {{path: "{resume}"}}}}]
          - {{id: b, prompt: "{{{{ prompt }}}} b"}}
        """,
        between,
    )
    calling = await engine.start("levels: [{id: a, max_retries: 0}]", mid_call)
    await waiting.gates()
    await until(lambda: verifying.events("verifier_started") and engine.calls(mid_call))

    await asyncio.to_thread(engine.home.kill, "worker")
    resume.touch()
    await waiting.signal("approve")

    for job, marker in ((waiting, at_gate), (verifying, between)):
        assert (await job.ended()).output == "ok"
        assert levels_called(engine, marker) == ["a", "b"]
        assert len(job.events("budget_consumed")) == 2
    assert (await calling.ended()).output == "second try"
    charged = calling.data("budget_consumed")
    assert [charge["estimated"] for charge in charged] == [True, False]
    assert calling.result["tokens"] == sum(charge["tokens"] for charge in charged)


async def test_down_drains_a_call_and_up_resumes_every_job(engine):
    at_gate, finish = engine.script(), threading.Event()
    mid_call = engine.script(Answer("drained", hold=finish))
    waiting = await engine.start(GATED, at_gate)
    calling = await engine.start("levels: [{id: a}]", mid_call)
    await waiting.gates()
    await until(lambda: engine.calls(mid_call))
    stops = engine.home.log("worker").count("Stopping")

    stopping = asyncio.create_task(asyncio.to_thread(engine.home.cli, "down"))
    await until(lambda: engine.home.log("worker").count("Stopping") > stops)
    finish.set()
    assert (await stopping).returncode == 0
    await engine.up()

    assert engine.home.cli("approve", waiting.id).returncode == 0
    assert (await waiting.ended()).output == "ok"
    assert levels_called(engine, at_gate) == ["a", "b"]
    assert ((await calling.ended()).output, len(engine.calls(mid_call))) == ("drained", 1)


async def test_a_call_that_outlasts_the_heartbeat_timeout_runs_once(engine):
    marker = engine.script(Answer("slow", delay=6.5))
    job = await engine.run("levels: [{id: a}]", marker)

    history = await job.handle.fetch_history()
    tries = {event.activity_task_started_event_attributes.attempt for event in history.events}
    assert (job.output, len(engine.calls(marker)), max(tries)) == ("slow", 1, 1)


async def test_a_call_that_temporal_has_lost_sight_of_runs_on_and_is_paid_for_once(engine):
    finish = threading.Event()
    marker = engine.script(Answer("once", hold=finish))
    job = await engine.start("levels: [{id: a}]", marker)
    await until(lambda: engine.calls(marker))

    await asyncio.to_thread(engine.home.kill, "temporal")

    async def calls():
        pending = (await job.handle.describe()).raw_description.pending_activities
        return [step for step in pending if step.activity_type.name == "call_model"]

    async def tried_again():
        return any(
            step.attempt > 1 and step.HasField("last_started_time") for step in await calls()
        )

    # Whether the outage alone times the heartbeat out is a race, so end that try outright.
    lost = engine.temporal.get_async_activity_handle(
        workflow_id=job.id, run_id=None, activity_id=(await calls())[0].activity_id
    )
    await lost.fail(ApplicationError("lost"))
    await until(tried_again)
    await asyncio.sleep(2)  # For a heartbeat to tell the first try that it has been replaced.
    finish.set()
    assert ((await job.ended()).output, len(engine.calls(marker))) == ("once", 1)
    assert len(job.events("budget_consumed")) == 1


async def test_an_answer_waits_for_postgres_and_redis_catches_up(engine):
    finish = threading.Event()
    marker = engine.script(Answer("kept", hold=finish))
    job = await engine.start("levels: [{id: a}]", marker)
    await until(lambda: engine.calls(marker))
    redis, key = Redis.from_url(engine.stack.redis_url), f"cerebrum:events:{job.id}"
    await until(lambda: redis.llen(key))
    redis.delete(key)

    kills = [asyncio.to_thread(engine.home.kill, name) for name in ("postgres", "redis")]
    await asyncio.gather(*kills, asyncio.to_thread(lambda: finish.wait(0.1) or finish.set()))

    assert ((await job.ended()).output, len(engine.calls(marker))) == ("kept", 1)
    await until(lambda: redis.llen(key) == len(job.events()))
    assert [json.loads(text)["seq"] for text in redis.lrange(key, 0, -1)] == [
        event["seq"] for event in job.events()
    ]


async def test_a_reset_reuses_stored_answers_and_keeps_numbering_events(engine):
    marker = engine.script()
    broken = engine.script(Answer(status=400), "mended")
    job = await engine.run(f"levels: [{{id: a}}, {{id: b, prompt: {broken}}}]", marker)
    assert job.code == "models_failed"

    await job.reset()

    assert ((await job.ended()).output, len(engine.calls(marker))) == ("mended", 1)
    assert [event["status"] for event in job.data("final")] == ["failed", "succeeded"]
    assert engine.home.json("show", job.id) == job.result


@pytest.mark.slow
async def test_a_plugin_that_kills_every_worker_fails_its_job(engine):
    (engine.scenarios / "plugins" / "deadly.py").write_text(
        "import os, cerebrum\ncerebrum.register_prompt_builder('deadly')(lambda _: os._exit(9))"
    )
    job = await engine.run("levels: [{id: a, prompt_ref: deadly}]")

    assert job.code == "step_lost"
