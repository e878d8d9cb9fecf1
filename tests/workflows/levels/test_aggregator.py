"""Aggregators."""

import threading

import pytest

from cerebrum import limits
from tests.support.engine import model
from tests.support.provider import Answer
from tests.support.stack import until

EACH = """
    levels:
      - id: all
        kind: aggregator
        for_each: inputs.items
        max_parallel: %d
        fan_out: [{id: one, prompt: "{{ prompt }} {{ item }}"}]
"""


def echo(call):
    return call.prompt.split()[1]


async def test_results_keep_their_order_with_an_error_in_its_place(engine):
    last = threading.Event()
    slow, fast = engine.script(Answer("slow", hold=last)), engine.script("fast")
    broken = engine.script(Answer(status=400))
    job = await engine.start(f"""
        levels:
          - id: all
            kind: aggregator
            fan_out:
              - {{id: a, prompt: {slow}}}
              - {{id: b, prompt: {broken}}}
              - {{id: c, prompt: {fast}}}
        output: {{all: levels.all.output, c: levels.c.output}}
    """)
    await until(lambda: len(job.events("level_finished")) == 2)
    last.set()

    first, failed, third = (await job.ended()).output["all"]
    assert (first, third, job.output["c"]) == ("slow", "fast", "fast")
    assert failed["error"]["code"] == "models_failed"


async def test_for_each_runs_no_more_than_max_parallel_at_once(engine):
    go = threading.Event()
    marker = engine.script(lambda call: Answer(echo(call), hold=go))
    job = await engine.start(EACH % 3, marker, inputs={"items": list(range(8))})
    await until(lambda: len(engine.calls(marker)) >= 3 and len(job.path) >= 4)

    assert len(engine.calls(marker)) == 3
    go.set()
    assert (await job.ended()).output == [str(n) for n in range(8)]


async def test_each_item_gives_a_map_when_there_are_several_children(engine):
    job = await engine.run(
        """
        levels:
          - id: all
            kind: aggregator
            for_each: inputs.groups
            fan_out:
              - {id: name, prompt: "{{ prompt }} {{ item.name }}"}
              - id: parts
                kind: aggregator
                for_each: item.parts
                fan_out: [{id: part, prompt: "{{ prompt }} {{ item }}"}]
        """,
        engine.script(echo),
        inputs={"groups": [{"name": "x", "parts": [1, 2]}, {"name": "y", "parts": []}]},
    )

    assert job.output == [{"name": "x", "parts": ["1", "2"]}, {"name": "y", "parts": []}]


@pytest.mark.parametrize(
    ("inputs", "code"),
    [
        ({}, "invalid_for_each"),
        ({"items": "abc"}, "invalid_for_each"),
        ({"items": [0] * (limits.MAX_FAN_OUT + 1)}, "limit_exceeded"),
    ],
)
async def test_a_bad_for_each_fails_once(engine, inputs, code):
    job = await engine.run(EACH % 5, inputs=inputs)

    assert (job.code, job.path) == (code, ["all"])


async def test_the_aggregator_fails_if_all_its_children_do(engine):
    marker = engine.script(Answer(status=400))
    job = await engine.run(EACH % 5, marker, inputs={"items": [1, 2]})

    assert (job.code, len(engine.calls(marker))) == ("models_failed", 2)
    assert "all 2 children failed" in job.message


async def test_abort_cancels_the_siblings_and_charges_their_reservation(engine):
    stalled = engine.script(Answer("never", hold=threading.Event()))

    def bad_once_stalled(_):
        while not engine.calls(stalled):
            threading.Event().wait(0.02)
        return "bad"

    job = await engine.run(f"""
        levels:
          - id: all
            kind: aggregator
            fan_out:
              - {{id: a, prompt: {stalled}, max_output_tokens: 1000}}
              - id: b
                prompt: {engine.script(bad_once_stalled)}
                on_fail: abort
                verifiers: [{{name: contains, params: {{word: good}}}}]
              - {{id: c, kind: human_approval}}
    """)

    assert job.code == "verifier_failed"
    await until(lambda: engine.calls(stalled)[0].aborted)
    lost = [event for event in job.data("budget_consumed") if event["estimated"]]
    assert len(lost) == 1 and job.result["tokens"] > lost[0]["tokens"] > 1000
    assert not [row for row in job.approvals() if row["status"] == "open"]


async def test_a_rejected_child_ends_the_job_unless_it_may_continue(engine):
    body = """
        levels:
          - id: all
            kind: aggregator
            fan_out: [{id: a}, {id: g, kind: human_approval, on_fail: %s}]
    """
    strict, lenient = await engine.start(body % "retry"), await engine.start(body % "continue")
    for job in (strict, lenient):
        await job.gates()
        await job.signal("reject")
        await job.ended()

    assert strict.result["status"] == "rejected"
    assert lenient.output[1]["error"]["code"] == "rejected"


async def test_an_aggregator_times_out(engine):
    job = await engine.run(
        "levels: [{id: all, kind: aggregator, timeout_s: 0.5, on_fail: abort, fan_out: [{id: a}]}]",
        engine.script(Answer(hold=threading.Event())),
    )

    assert job.code == "level_timeout"


async def test_twenty_children_that_each_return_400_kb(engine):
    engine.configure([model("acme:small", max_output_tokens=110_000, context_tokens=10**7)])
    marker, count = engine.script(lambda call: echo(call)[-1] * 400_000), engine.script("counted")
    job = await engine.run(
        f"""
        budget: {{max_tokens: 20000000, max_cost_usd: 19}}
        levels:
          - id: all
            kind: aggregator
            for_each: inputs.items
            fan_out:
              - {{id: one, prompt: "{{{{ prompt }}}} {{{{ item }}}}", max_output_tokens: 110000}}
          - {{id: sum, prompt: "{count} {{{{ output | join | length }}}} {{{{ output[13][0] }}}}"}}
        """,
        marker,
        inputs={"items": list(range(20))},
    )

    assert job.output == "counted"
    assert engine.calls(count)[0].prompt == f"{count} 8000000 3"
