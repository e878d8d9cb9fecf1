"""`scenario` levels."""

import threading

import pytest

from tests.support.provider import Answer
from tests.support.stack import until

GATED = """
    levels: [{id: work}, {id: check, kind: human_approval}, {id: more}]
"""


def calling(scenario, more=""):
    return f"levels: [{{id: sub, kind: scenario, scenario: {scenario}, {more}}}]"


async def test_a_sub_job_takes_inputs_and_its_cost_counts_in_its_parent(engine):
    marker = engine.script(Answer({"verdict": "FAIL"}, input_tokens=10, output_tokens=10))
    child = engine.write("""
        inputs: {type: object, properties: {n: {type: integer}, tone: {default: dry}}}
        levels: [{id: a, prompt: "{{ prompt }} {{ inputs.n + 1 }} {{ inputs.tone }}"}]
    """)
    more = 'prompt: "{{ prompt }}!", inputs: {n: "{{ inputs.n }}"}'
    job = await engine.run(calling(child, more), marker, inputs={"n": 1})

    assert engine.calls(marker)[0].prompt == f"{marker}! 2 dry"
    assert (job.result["cost_usd"], job.level("sub")["verdict"]) == (0.00003, "FAIL")
    own = engine.home.json("show", f"{job.id}:sub")
    assert (own["output"], own["cost_usd"]) == (job.output, 0.00003)


async def test_a_signal_to_the_root_reaches_a_gate_two_deep(engine):
    job = await engine.start(calling(engine.write(calling(engine.write(GATED)))))

    assert await job.gates() == ["sub/sub/check"]
    assert (await job.status())["status"] == "waiting"
    await job.signal("approve", by="ana")
    assert (await job.ended()).output == "ok"
    assert [row["decided_by"] for row in job.approvals()] == ["ana"]
    assert len(engine.job(f"{job.id}:sub:sub").events("approval_decided")) == 1


async def test_a_sub_jobs_gate_can_be_decided_on_the_sub_job(engine):
    job = await engine.start(calling(engine.write(GATED)))
    await job.gates()

    assert (await engine.job(f"{job.id}:sub").decide("reject", by="bo"))["accepted"]
    assert (await job.ended()).result["status"] == "rejected"
    assert job.path == ["sub"]


async def test_parallel_sub_jobs_wait_at_their_gates_together(engine):
    job = await engine.start(
        f"""
        levels:
          - id: all
            kind: aggregator
            for_each: inputs.items
            fan_out: [{{id: sub, kind: scenario, scenario: {engine.write(GATED)}}}]
        """,
        inputs={"items": [1, 2, 3]},
    )

    gates = await job.gates(3)
    assert gates == ["sub[0]/check", "sub[1]/check", "sub[2]/check"]
    for gate in gates:
        await job.signal("approve", gate_id=gate)
    assert (await job.ended()).output == ["ok"] * 3


async def test_a_mistake_in_a_sub_job_fails_its_parent_once(engine):
    child = engine.write('levels: [{id: a, prompt: "{{ inputs.absent }}"}]')
    job = await engine.run(calling(child))

    assert (job.code, job.path) == ("template_error", ["sub"])
    assert "inputs.absent" in job.message


async def test_cancelling_a_job_cancels_its_sub_job_and_settles_its_call(engine):
    marker = engine.script(Answer(hold=threading.Event()))
    job = await engine.start(calling(engine.write("levels: [{id: a}]")), marker)
    await until(lambda: engine.calls(marker))

    cancelled = engine.home.json("cancel", job.id)

    own = engine.home.json("show", f"{job.id}:sub")
    assert (cancelled["status"], own["status"]) == ("cancelled", "cancelled")
    assert cancelled["cost_usd"] == own["cost_usd"] > 0
    await until(lambda: engine.calls(marker)[0].aborted)


@pytest.mark.parametrize(("more", "calls"), [("", 4), ("max_retries: 1", 8)])
async def test_a_failed_sub_job_runs_again_only_if_its_level_asks(engine, more, calls):
    marker = engine.script("bad")
    child = engine.write("levels: [{id: a, verifiers: [{name: contains, params: {word: good}}]}]")
    job = await engine.run(calling(child, more), marker)

    assert (job.code, len(engine.calls(marker))) == ("escalation_exhausted", calls)
    assert sum(event["tokens"] for event in job.data("budget_consumed")) == job.result["tokens"]


async def test_a_sub_jobs_own_limit_ends_its_parent_with_the_event(engine):
    job = await engine.run(calling(engine.write("budget: {max_tokens: 9}\nlevels: [{id: a}]")))

    assert job.result["status"] == "budget_exceeded"
    assert [event["limit"] for event in job.data("budget_exceeded")] == ["max_tokens"]


async def test_continue_does_not_override_a_persons_no(engine):
    job = await engine.start(calling(engine.write(GATED), "on_fail: continue"))
    await job.gates()
    await job.signal("reject")

    assert (await job.ended()).result["status"] == "rejected"


async def test_a_reset_replaces_a_running_sub_job_and_reuses_its_answers(engine):
    marker = engine.script()
    job = await engine.start(calling(engine.write(GATED)), marker)
    await job.gates()

    await job.reset()

    await until(lambda: len(job.events("approval_requested")) == 2)
    await job.signal("approve")
    assert ((await job.ended()).output, len(engine.calls(marker))) == ("ok", 2)


@pytest.mark.slow
async def test_two_hundred_sub_jobs_start_at_once(engine):
    child = engine.write(f"description: {'d' * 11_000}\nlevels: [{{id: a, max_output_tokens: 9}}]")
    job = await engine.run(
        f"""
        budget: {{max_tokens: 9000000}}
        levels:
          - id: all
            kind: aggregator
            for_each: inputs.items
            max_parallel: 200
            fan_out: [{{id: sub, kind: scenario, scenario: {child}}}]
        """,
        "p" * 14_500,
        inputs={"items": list(range(200))},
    )

    assert job.output == ["ok"] * 200
