"""Jobs whose history outgrows one Temporal run."""

import threading

import pytest

from tests.support.engine import model
from tests.support.provider import Answer
from tests.support.stack import until

EACH = """
    budget: {max_tokens: 100000000}
    levels:
      - id: all
        kind: aggregator
        for_each: inputs.items
        max_parallel: 10
        fan_out:
          - id: one
            prompt: "{{ prompt }} {{ item }}"
            verifiers: [{name: contains, params: {word: ""}}]
      - {id: last, prompt: "{{ prompt }} {{ output | map('int') | list == inputs.items }}"}
"""


def echo(call):
    return call.prompt.split()[1]


async def runs(job):
    return (await job.engine.temporal.count_workflows(f"WorkflowId = '{job.id}'")).count


async def outgrow(engine, body, steps, answer, **fields):
    """A short job has its history padded part of the way through, past Temporal's 4 MiB."""
    padded = threading.Event()
    marker = engine.script(answer, answer, lambda call: Answer(answer(call), hold=padded))
    job = await engine.start(body, marker, **fields)
    await until(lambda: len(engine.calls(marker)) > 2)
    for _ in range(9 if steps < 1_000 else 0):
        await job.signal("padding", text="x" * 500_000)
    padded.set()
    return await job.ended(), marker


@pytest.mark.timeout(900)
@pytest.mark.parametrize("count", [40, pytest.param(5_000, marks=pytest.mark.slow)])
async def test_a_wide_fan_out_carries_on_in_a_new_run(engine, count):
    job, marker = await outgrow(engine, EACH, count, echo, inputs={"items": list(range(count))})

    assert job.output == "true"
    assert len(engine.calls(marker)) == len(job.events("budget_consumed")) == count + 1
    assert job.path.count("all") == job.level("all")["attempts"] == 1
    assert await runs(job) > 1


@pytest.mark.timeout(900)
@pytest.mark.parametrize("visits", [8, pytest.param(2_000, marks=pytest.mark.slow)])
async def test_a_long_loop_carries_on_in_a_new_run(engine, visits):
    job, _ = await outgrow(
        engine,
        f"""
        levels: [{{id: a, prompt: "{{{{ prompt }}}} {{{{ output | default(0) }}}}"}}]
        edges: [{{from: a, to: a, max_visits: {visits - 1}}}, {{from: a, to: end}}]
        """,
        visits,
        lambda call: str(int(echo(call)) + 1),
    )

    assert job.output == str(visits)
    assert len(job.events("level_finished")) == job.level("a")["visits"] == visits
    assert await runs(job) > 1


@pytest.mark.slow
async def test_five_hundred_levels(engine):
    job = await engine.run("levels:\n" + "".join(f"  - {{id: l{n}}}\n" for n in range(500)))

    assert (job.output, len(job.result["levels"])) == ("ok", 500)


async def test_a_cascade_keeps_its_place_in_a_new_run(engine):
    engine.configure([model(f"p:{name}") for name in "abcde"])
    flow = """
        levels:
          - {id: x, model_constraint: {cascade: [p:a, p:b, p:c, p:d, p:e]}}
          - {id: check, kind: verify, verifiers: [{name: contains, params: {word: e}}]}
    """
    job, marker = await outgrow(engine, flow, 5, lambda call: call.model)

    assert engine.models_called(marker) == list("abcde")
    assert [step["model"] for step in job.data("cascade_step")] == [f"p:{n}" for n in "abcde"]
    assert await runs(job) > 1
