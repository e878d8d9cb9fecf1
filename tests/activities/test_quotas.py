"""Quotas, shared through Redis."""

import os
import signal
import subprocess
import sys

import pytest

from tests.support.engine import model
from tests.support.provider import Answer
from tests.support.stack import until
from tests.support.tree import ROOT

ONE = "levels: [{id: a, max_output_tokens: 100}]"
EACH = """
    levels:
      - {id: all, kind: aggregator, for_each: inputs.items, fan_out: [{id: a}]}
"""


def free(name, strength, **quota):
    return model(f"p:{name}", "free", strength, (0, 0), **({"quota": quota} if quota else {}))


@pytest.fixture
async def second_worker(engine, tmp_path):
    ready = tmp_path / "ready"
    env = engine.home.env | engine.stack.env | {"CEREBRUM_READY_FILE": str(ready)}
    with subprocess.Popen([sys.executable, ROOT / "worker.py", "jobs"], env=env) as worker:
        try:
            await until(ready.exists)
            yield worker
        finally:
            worker.terminate()


async def test_two_workers_together_stay_inside_one_quota(engine, second_worker):
    engine.configure([free("paced", 20, requests_per_minute=7), free("other", 10)])
    marker = engine.by_model()
    inputs = {"items": list(range(10))}
    jobs = [await engine.start(EACH, marker, compute="free", inputs=inputs) for _ in range(6)]

    outputs = [name for job in jobs for name in (await job.ended()).output]

    assert sorted(outputs) == sorted(engine.models_called(marker)) == ["other"] * 53 + ["paced"] * 7
    histories = [await job.handle.fetch_history() for job in jobs]
    workers = {
        e.activity_task_started_event_attributes.identity for h in histories for e in h.events
    }
    assert len(workers - {""}) == 2


@pytest.mark.parametrize(
    ("quota", "calls", "window_s"),
    [
        ({"requests_per_minute": 2}, 2, 60),
        ({"requests_per_minute": 9, "requests_per_day": 1}, 1, 86_400),
        # Each call is admitted at about 160 tokens, and then counts as the 60 that it used.
        ({"tokens_per_minute": 300}, 3, 60),
        ({"tokens_per_day": 50}, 1, 86_400),
    ],
)
async def test_when_every_window_is_spent_the_job_waits_durably(engine, quota, calls, window_s):
    engine.configure([free("paced", 20, **quota)])
    marker = engine.script(Answer("ok", input_tokens=10, output_tokens=50))
    for _ in range(calls):
        assert (await engine.run(ONE, marker)).output == "ok"

    waiting = await engine.start(ONE, marker)

    assert window_s - 50 < await until(waiting.sleeping_s) <= window_s
    assert len(engine.calls(marker)) == calls
    await waiting.handle.cancel()


async def test_a_waiting_job_goes_on_when_the_model_is_free_again(engine):
    marker = engine.script(Answer(status=429, headers={"retry-after": "2"}), "later")
    job = await engine.run(ONE, marker)

    assert (job.output, await job.sleeping_s(), len(engine.calls(marker))) == ("later", 2, 2)


async def test_jobs_finish_with_redis_stopped(engine):
    engine.configure([free("paced", 20, requests_per_minute=1)])
    redis = engine.home.stack().processes["redis"]
    os.kill(redis, signal.SIGSTOP)
    try:
        job = await engine.run(EACH, inputs={"items": [1, 2, 3]})
    finally:
        os.kill(redis, signal.SIGCONT)

    assert job.output == ["ok"] * 3


async def test_a_small_token_quota_takes_many_small_calls_and_no_large_one(engine):
    engine.configure([free("paced", 20, tokens_per_minute=2_000), free("other", 10)])
    job = await engine.run(
        """
        levels: [{id: a}, {id: b}, {id: c, prompt: "{{ prompt }} {{ 'x' * 9000 }}"}]
        """,
        engine.by_model(),
    )

    assert [level["model"] for level in job.result["levels"]] == ["p:paced", "p:paced", "p:other"]
