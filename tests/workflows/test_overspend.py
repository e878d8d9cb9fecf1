"""Random jobs against a provider that keeps its own bill."""

import json
import random

import pytest

from tests.support.engine import model
from tests.support.provider import Answer

PRICES = {"dear": (30, 90), "fair": (4, 12), "thin": (1, 2)}


def level(rng, engine, name, depth=0):
    kind = rng.choice(["llm", "fan", "fan", "sub"][: 1 if depth == 2 else 4])
    if kind == "fan":
        children = [level(rng, engine, f"{name}{n}", depth + 1) for n in range(rng.randint(1, 2))]
        fields = {"kind": "aggregator", "fan_out": children, "max_parallel": rng.choice([2, 20])}
        fields |= {"for_each": "inputs.items"} if depth == 0 else {}
    elif kind == "sub":
        inner = engine.write(f"levels: {json.dumps([level(rng, engine, 'x', depth + 1)])}")
        fields = {"kind": "scenario", "scenario": inner}
    else:
        fields = {
            "prompt": "{{ prompt }} " + "é" * rng.randint(0, 150),
            "max_output_tokens": rng.choice([40, 300, 1500]),
            "verifiers": [{"name": "contains", "params": {"word": "good"}}] * rng.randint(0, 1),
        }
    return {"id": name, "on_fail": rng.choice(["retry", "continue"]), "max_retries": 1, **fields}


def answer(rng, call):
    """Bill the most that a provider may: up to a token for each byte sent, and the whole cap."""
    billed = {
        "input_tokens": rng.choice([5, len(call.prompt.encode())]),
        "output_tokens": rng.choice([1, call.max_output_tokens // 2, call.max_output_tokens]),
        "delay": rng.random() / 50,
    }
    # The last model never fails with a transient error, so no job waits on a timer.
    trouble = (
        [] if call.model == "thin" else [{"ending": "cut"}, {"ending": "drop"}, {"status": 500}]
    )
    how = rng.choice([{}, {}, {}, {"usage": False}, {"ending": "length"}, *trouble])
    return Answer(rng.choice(["good", "good", "bad"]), **billed, **how)


@pytest.mark.parametrize("seeds", [range(8), pytest.param(range(8, 200), marks=pytest.mark.slow)])
@pytest.mark.timeout(900)
async def test_the_providers_bill_never_passes_the_budget(engine, seeds):
    engine.configure([model(f"p:{n}", strength=p[1], price=p) for n, p in PRICES.items()])
    started = []
    for seed in seeds:
        rng = random.Random(seed)
        levels = [level(rng, engine, name) for name in "ab"]
        budget = {
            "max_cost_usd": rng.choice([0.002, 0.03, 0.1, 0.4]),
            "max_tokens": rng.choice([1_500, 6_000, 10**6]),
        }
        marker = engine.script(lambda call, rng=rng: answer(rng, call))
        inputs = {"items": list(range(rng.randint(2, 8)))}
        job = await engine.start(
            f"levels: {json.dumps(levels)}", marker, budget=budget, inputs=inputs
        )
        started.append((seed, job, marker, budget))
        if len(started) >= 8:
            await started[-8][1].ended()

    for seed, job, marker, budget in started:
        result = (await job.ended()).result
        bills = [(PRICES[call.model], call.billed) for call in engine.calls(marker) if call.billed]
        micro_usd = sum(price[0] * used[0] + price[1] * used[1] for price, used in bills)
        assert micro_usd / 1e6 <= result["cost_usd"] <= budget["max_cost_usd"], seed
        assert sum(sum(used) for _, used in bills) <= result["tokens"] <= budget["max_tokens"], seed
        assert (result["error"] or {}).get("code") != "internal_error", result
    statuses = [job.result["status"] for _, job, _, _ in started]
    assert statuses.count("budget_exceeded") >= len(seeds) // 4 and "succeeded" in statuses
