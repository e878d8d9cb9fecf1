"""A child that waits for a person holds no `max_parallel` slot."""

import json
import threading

import pytest

from tests.support.provider import Answer
from tests.support.stack import until

PROMPT = "{{ prompt }} {{ item }}"
ASKING = {"id": "one", "prompt": PROMPT, "tools": ["ask_user"]}


def outer(child):
    batch = {"id": "all", "kind": "aggregator", "for_each": "inputs.items", "max_parallel": 2}
    return f"levels: {json.dumps([batch | {'fan_out': [child]}])}"


@pytest.mark.parametrize("kind", ["own", "nested", "sub_job"])
async def test_the_batch_goes_on_past_open_gates_and_keeps_its_limit_after_them(engine, kind):
    hold = threading.Event()

    def answer(call):
        if call.turn > 1:
            return Answer("answered", hold=hold)
        return Answer(calls=[("ask_user", {"question": "?"})]) if "ask" in call.prompt else "plain"

    inner = engine.write("levels: [{id: one, tools: [ask_user]}]")
    child = {
        "own": ASKING,
        "nested": {
            "id": "n",
            "kind": "aggregator",
            "fan_in": {"aggregator": "concat"},
            "fan_out": [ASKING],
        },
        "sub_job": {"id": "s", "kind": "scenario", "scenario": inner, "prompt": PROMPT},
    }[kind]
    marker, items = engine.script(answer), ["ask", "ask", "ask", "x", "x", "x"]
    job = await engine.start(outer(child), marker, inputs={"items": items})

    gates = await job.gates(3)
    await until(lambda: len(engine.calls(marker)) == 6)
    for gate in gates:
        assert (await job.decide("answer", gate_id=gate, text="yes"))["accepted"]
    await until(lambda: len(engine.calls(marker)) >= 8)
    assert (await job.status())["gates"] == []
    assert len(engine.calls(marker)) == 8

    hold.set()
    assert (await job.ended()).output == ["answered"] * 3 + ["plain"] * 3
