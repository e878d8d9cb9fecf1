"""A job that Temporal resets, and that then goes another way."""

import asyncio
import json
import threading

from tests.support.provider import Answer
from tests.support.stack import until


async def answer_and_reset(job, first, second):
    await job.gates()
    await job.signal("answer", text=first)
    await job.ended()
    await job.reset("--reapply-exclude", "All")
    await until(lambda: [row for row in job.approvals() if row["status"] == "open"])
    await job.signal("answer", text=second)
    return await job.ended()


async def test_a_stored_reply_or_effect_is_reused_only_for_the_same_request(engine, tmp_path):
    notes = tmp_path / "notes"
    marker = engine.script(lambda call: call.prompt.split()[-1])
    body = f"""
        levels:
          - {{id: before, prompt: "{marker} same"}}
          - {{id: ask, kind: human_approval}}
          - {{id: echo, prompt: "{marker} {{{{ output.text }}}}"}}
          - id: send
            kind: tool
            tool: note
            args: {{path: {json.dumps(str(notes))}, text: "{{{{ output }}}}"}}
    """

    job = await answer_and_reset(await engine.start(body), "red", "blue")

    assert job.output == {"noted": "blue"}
    assert [call.prompt.split()[-1] for call in engine.calls(marker)] == ["same", "red", "blue"]
    assert notes.read_text() == "red\nblue\n"
    assert job.result["tokens"] == sum(sum(call.billed) for call in engine.calls(marker))


async def test_spend_before_a_reset_counts_against_the_budget(engine):
    marker = engine.script(lambda call: Answer("ok", output_tokens=call.max_output_tokens))
    body = """
        budget: {max_tokens: 2500}
        levels:
          - {id: ask, kind: human_approval}
          - {id: left, max_output_tokens: 2000}
          - id: right
            kind: aggregator
            fan_out: [{id: a, max_output_tokens: 1000}, {id: b, max_output_tokens: 1000}]
        edges:
          - {from: ask, to: left, when: "output.text == 'left'"}
          - {from: ask, to: right}
          - {from: left, to: end}
    """

    job = await answer_and_reset(await engine.start(body, marker), "left", "right")

    billed = sum(sum(call.billed) for call in engine.calls(marker))
    assert (job.code, job.result["tokens"]) == ("budget_exceeded", billed)
    assert 2000 < billed <= 2500


async def test_a_cancelled_job_sends_again_once_it_is_reset(engine):
    marker = engine.script(Answer(hold=threading.Event()), "done")
    job = await engine.start("levels: [{id: a}]", marker)
    await until(lambda: engine.calls(marker))
    assert (await asyncio.to_thread(engine.home.json, "cancel", job.id))["status"] == "cancelled"

    await job.reset("--reapply-exclude", "All")

    assert (await job.ended()).output == "done"
