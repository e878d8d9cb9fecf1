"""Providers that are down or throttling are waited out."""

import asyncio
import threading
import time

import pytest

from tests.support.engine import model
from tests.support.projects import calls
from tests.support.provider import Answer
from tests.support.provider_limits import REFUSAL, Limited, fixed_window, token_bucket
from tests.support.stack import until

DOWN = Answer(status=503)


def each(patience_s=900, lanes=100):
    return f"""
        levels:
          - id: all
            kind: aggregator
            for_each: inputs.items
            max_parallel: {lanes}
            fan_out: [{{id: a, patience_s: {patience_s}, max_output_tokens: 100}}]
            fan_in: {{require: all}}
    """


def items(count):
    return {"items": list(range(count))}


def waits(job):
    return [event["waiting_for"] for event in job.data("outage_wait")]


async def test_a_job_says_what_it_waits_for_pays_nothing_and_goes_on(engine):
    back = threading.Event()
    marker = engine.script(lambda _: "back" if back.is_set() else Answer(status=529))
    job = await engine.start("levels: [{id: a}]", marker)
    await until(lambda: len(engine.calls(marker)) >= 2)

    status = await job.status()
    assert (status["waiting_for"], status["cost_usd"]) == (["acme:small is unavailable"], 0)
    back.set()
    assert ((await job.ended()).output, job.level("a")["attempts"]) == ("back", 1)
    assert waits(job) == [["acme:small is unavailable"], []]


async def test_it_gives_up_when_patience_ends_and_says_how_long_it_waited(engine):
    down, limited, at_once = engine.script(DOWN), engine.script(REFUSAL), engine.script(DOWN)
    impatient = await engine.run("levels: [{id: a, patience_s: 0}]", at_once)
    jobs = [await engine.start("levels: [{id: a, patience_s: 2}]", m) for m in (down, limited)]

    assert (impatient.code, len(engine.calls(at_once)), waits(impatient)) == (
        "models_failed",
        1,
        [],
    )
    for job in jobs:
        assert ((await job.ended()).code, job.result["cost_usd"]) == ("models_failed", 0)
        assert "in 2 s of waiting (patience_s)" in job.message and "acme:small" in job.message


async def test_every_waiting_call_moves_to_the_candidate_that_is_back_first(engine):
    engine.configure([model("p:first", strength=50), model("q:second")])
    back = threading.Event()
    marker = engine.script(lambda c: c.model if back.is_set() and c.model == "second" else DOWN)
    job = await engine.start(each(), marker, inputs=items(10))
    await until(lambda: len(engine.calls(marker)) > 20)
    back.set()

    assert (await job.ended()).output == ["second"] * 10


async def test_a_judge_and_a_later_turn_wait_too(engine):
    marker = engine.script(calls("list_files"), DOWN, "the work to judge")
    engine.provider.on("the work to judge", DOWN, {"score": 1, "reasons": "Good."})
    job = await engine.run(
        """
        levels:
          - id: a
            tools: [list_files]
            verifiers: [{name: llm_judge, params: {rubric_ref: rigor}}]
        """,
        marker,
    )

    assert (job.output, job.level("a")["verdict"]) == ("the work to judge", "PASS")
    assert waits(job) == [["acme:small is unavailable"], []] * 2


@pytest.mark.parametrize(
    ("lanes", "seconds"), [(20, 3), pytest.param(200, 90, marks=pytest.mark.slow)]
)
@pytest.mark.timeout(300)
async def test_one_child_probes_while_the_others_wait(engine, lanes, seconds):
    back = threading.Event()
    marker = engine.script(lambda _: "ok" if back.is_set() else DOWN)
    job = await engine.start(each(lanes=lanes), marker, inputs=items(lanes))

    async def size():
        return (await job.handle.describe()).history_length

    await until(lambda: len(engine.calls(marker)) > lanes)
    asked, events = len(engine.calls(marker)), await size()
    await asyncio.sleep(seconds)

    # If each child polled, it would make a request and write ten events every few seconds.
    assert len(engine.calls(marker)) - asked <= 3 + seconds / 10
    assert await size() - events < 100 + 4 * (lanes + seconds)
    back.set()
    assert (await job.ended()).output == ["ok"] * lanes
    assert waits(job) == [["acme:small is unavailable"], []]


async def test_a_throttled_batch_loses_nothing_though_it_outlasts_its_patience(engine):
    limited = Limited(token_bucket(8, 1, burst=4))
    job = await engine.run(each(patience_s=4), engine.script(limited), inputs=items(60))

    assert job.output == ["ok"] * 60
    assert 0 < limited.refusals < 2 * 60  # The first wave is sent before any refusal is known.
    assert ["acme:small is limiting requests"] in waits(job)


@pytest.mark.slow
async def test_separate_jobs_behind_one_throttle_all_finish(engine):
    limited = Limited(fixed_window(4, 2))
    marker, scenario = engine.script(limited), engine.write("levels: [{id: a, patience_s: 8}]")
    jobs = [await engine.start_raw(scenario, marker) for _ in range(80)]

    assert [(await job.ended()).output for job in jobs] == ["ok"] * 80
    assert limited.refusals < 80


@pytest.mark.slow
@pytest.mark.timeout(600)
async def test_a_throttled_batch_goes_on_in_new_runs(engine):
    limited = Limited(fixed_window(100, 5))
    job = await engine.run(each(20, lanes=200), engine.script(limited), inputs=items(1500))

    assert (len(job.output), job.level("all")["children"]["failed"]) == (1500, 0)
    assert limited.refusals < 1500


@pytest.mark.slow
async def test_a_short_outage_does_not_use_up_a_models_tries(engine):
    until_s = time.monotonic() + 40
    marker = engine.script(lambda _: DOWN if time.monotonic() < until_s else "back")

    assert (await engine.run("levels: [{id: a}]", marker)).output == "back"
    assert len(engine.calls(marker)) > 5
