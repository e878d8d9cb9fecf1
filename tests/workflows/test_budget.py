"""The three limits."""

import asyncio
import threading

import pytest

from tests.support.provider import Answer
from tests.support.stack import until

FULL = Answer("done", output_tokens=1000)  # About $0.002 a call.
CALL = "{id: one, max_output_tokens: 1000}"


def billed(calls):
    return sum(call.billed[0] + 2 * call.billed[1] for call in calls if call.billed) / 1e6


@pytest.mark.parametrize("in_sub_jobs", [False, True])
async def test_many_parallel_calls_with_money_for_five(engine, in_sub_jobs):
    marker = engine.script(FULL)
    child = CALL
    if in_sub_jobs:
        child = f"{{id: sub, kind: scenario, scenario: {engine.write(f'levels: [{CALL}]')}}}"
    job = await engine.run(
        f"""
        budget: {{max_cost_usd: 0.01001}}
        levels: [{{id: all, kind: aggregator, for_each: inputs.items, fan_out: [{child}]}}]
        """,
        marker,
        inputs={"items": list(range(8 if in_sub_jobs else 20))},
    )

    calls = engine.calls(marker)
    assert job.result["status"] == "budget_exceeded"
    assert len([call for call in calls if call.max_output_tokens == 1000]) == 4
    assert billed(calls) <= job.result["cost_usd"] <= 0.01001
    assert [event["limit"] for event in job.data("budget_exceeded")] == ["max_cost_usd"]


async def test_tokens_are_a_limit_too_and_a_job_can_lower_but_not_raise_it(engine):
    body = f"""
        budget: {{max_tokens: 2300}}
        levels: [{CALL}]
        edges: [{{from: one, to: one, max_visits: 9}}]
    """
    marker = engine.script(FULL)
    first = await engine.run(body, marker, budget={"max_tokens": 10**6})
    second = await engine.run(body, marker, budget={"max_tokens": 1200})

    assert (len(first.events("level_finished")), len(second.events("level_finished"))) == (2, 1)
    assert first.result["tokens"] <= 2300 and second.result["tokens"] <= 1200
    assert first.code == second.code == "budget_exceeded"
    assert "max_tokens" in first.message


async def test_the_output_cap_is_lowered_to_fit_what_is_left(engine):
    marker = engine.script("short")
    job = await engine.run("levels: [{id: a}]", marker, budget={"max_cost_usd": 0.002})

    assert job.output == "short"
    assert 900 < engine.calls(marker)[0].max_output_tokens < 1000


async def test_with_no_money_nothing_is_sent(engine):
    marker = engine.script()
    job = await engine.run(
        "levels: [{id: a, on_fail: continue}]", marker, budget={"max_cost_usd": 0}
    )

    assert (job.result["status"], engine.calls(marker)) == ("budget_exceeded", [])


async def test_a_bill_above_the_budget_is_recorded_and_nothing_more_starts(engine):
    marker = engine.script(Answer("kept", input_tokens=50_000, output_tokens=1))
    job = await engine.run("levels: [{id: a}, {id: b}]", marker, budget={"max_cost_usd": 0.01})

    assert (job.result["status"], job.result["cost_usd"]) == ("budget_exceeded", 0.050002)
    assert job.result["outputs"] == {"a": "kept"}


async def test_the_duration_timer_stops_a_call_in_flight(engine):
    marker = engine.script(Answer(hold=threading.Event()))
    job = await engine.run("levels: [{id: a}]", marker, budget={"max_duration_s": 5})

    assert job.result["status"] == "budget_exceeded"
    assert [event["limit"] for event in job.data("budget_exceeded")] == ["max_duration_s"]
    assert job.message == "max_duration_s: the job has worked for 5 s."
    await until(lambda: engine.calls(marker)[0].aborted)


async def test_waiting_for_a_person_does_not_count_even_in_a_sub_job(engine):
    gated = "levels: [{id: g, kind: human_approval}, {id: a}]"
    outer = f"levels: [{{id: sub, kind: scenario, scenario: {engine.write(gated)}}}]"
    jobs = [await engine.start(body, budget={"max_duration_s": 8}) for body in (gated, outer)]
    for job in jobs:
        await job.gates()

    await asyncio.sleep(8.5)

    for job in jobs:
        await job.signal("approve")
        assert (await job.ended()).output == "ok"


async def test_short_replies_run_on_however_high_the_default_cap_is(engine):
    marker = engine.script(Answer("done", input_tokens=10, output_tokens=100))
    job = await engine.run(
        "levels: [{id: all, kind: aggregator, for_each: inputs.items, fan_out: [{id: one}]}]",
        marker,
        inputs={"items": list(range(20))},
        budget={"max_cost_usd": 0.00105},
    )

    assert [event["output"] for event in job.data("level_finished")] == ["done"] * 4
    assert billed(engine.calls(marker)) <= 0.00105
