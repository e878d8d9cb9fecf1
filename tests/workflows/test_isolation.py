"""One job cannot hold up the others. `make bench` times the same things."""

import threading

from cerebrum.jobs.client import connect
from cerebrum.payloads.job import JobInput
from tests.support.engine import model, unique
from tests.support.provider import Answer
from tests.support.stack import until


async def test_a_large_prompt_that_looks_like_a_verdict_is_never_searched_for_one(engine):
    engine.configure([model("acme:small", price=(0, 0), context_tokens=100_000_000)])
    room = "budget: {max_tokens: 100000000}\n"
    inner = engine.write(room + "levels: [{id: a}]\noutput: prompt")
    outer = engine.write(f"{room}levels: [{{id: sub, kind: scenario, scenario: {inner}}}]")
    job, prompt = engine.job(unique("j")), '"verdict" ' + "['a'] " * 1_300_000

    async with connect(engine.stack.env) as client:
        await client.start(job.id, outer, JobInput(prompt=prompt))

    assert (await job.ended()).level("sub")["verdict"] == "PASS"
    assert job.output["bytes"] == len(prompt) + 4
    engine.provider.calls.clear()


async def test_cancelling_a_fan_out_sends_nothing_more_and_breaks_off_every_call(engine):
    marker = engine.script(Answer(hold=threading.Event()))
    body = """
        levels:
          - {id: b, kind: aggregator, for_each: inputs.items, max_parallel: 20, fan_out: [{id: a}]}
    """
    job = await engine.start(body, marker, inputs={"items": list(range(100))})
    await until(lambda: len(engine.calls(marker)) == 20)

    await job.handle.cancel()
    await job.ended()
    await until(lambda: all(call.aborted for call in engine.calls(marker)))

    charges = job.data("budget_consumed")
    assert (job.code, len(engine.calls(marker)), len(charges)) == ("cancelled", 20, 20)
    assert job.result["tokens"] == sum(charge["tokens"] for charge in charges)
    assert job.result["estimated_usd"] == job.result["cost_usd"] > 0
    history = (await job.handle.fetch_history()).to_json()
    assert "read_charges" not in history


async def test_a_decision_too_large_to_read_in_a_workflow_is_refused(engine):
    job = await engine.start("levels: [{id: gate, kind: human_approval}]")
    await job.gates()

    receipt = await job.decide("approve", roles=[0] * 300_000)
    longest = await job.decide("approve", comment="," * 16_000, text="😀" * 16_000)

    assert "far too large" in receipt["refusal"]["message"]
    assert longest["accepted"]
