"""The jobs of a run, drawn from a seed, each with the result that it has when left in peace."""

import random
from dataclasses import dataclass
from typing import Any

OUTPUT_TOKENS = 1000
"""The cap of every call. The provider bills all of it, so a budget has no slack."""
CALL_USD = 0.002
DOORS = ("api", "redis", "temporal")


@dataclass(frozen=True)
class Order:
    id: str
    kind: str
    door: str
    items: list[int]
    budget_usd: float
    status: str
    output: Any = None
    code: str | None = None

    @property
    def input(self):
        budget = {"max_cost_usd": self.budget_usd}
        return {"prompt": self.id, "inputs": {"items": self.items}, "budget": budget}


def _say(step, about="", **more):
    """A level that the provider answers with `step(about)`."""
    prompt = f"{{{{ prompt }}}} {step} {about}"
    return {"id": step, "prompt": prompt, "max_output_tokens": OUTPUT_TOKENS, **more}


def _each(child):
    over = {"for_each": "inputs.items", "on_fail": "abort"}
    return {"id": "each", "kind": "aggregator", "fan_out": [child], **over}


def _sub_job(scenario):
    prompt = "{{ prompt }}/{{ item }}"
    return {"id": "sub", "kind": "scenario", "scenario": scenario, "prompt": prompt}


def _gate(gate_id, **more):
    return {"id": gate_id, "kind": "human_approval", **more}


_AFTER_A = _say("b", "{{ levels.a.output }}")
_CHAIN = [_say("a"), _AFTER_A, _say("c", "{{ levels.b.output }}")]
_FAN_OUT = [_each(_say("a", "{{ item }}")), _say("b", "{{ levels.each.output | join(',') }}")]
_MENDED = {"name": "contains", "params": {"word": "mended"}}

SCENARIOS = {
    "chain": _CHAIN,
    "fan_out": _FAN_OUT,
    "gates": [
        _say("a"),
        _gate("pick", options=["left", "right"]),
        _say("b", "{{ levels.a.output }},{{ levels.pick.output.text }}"),
        _gate("yes"),
    ],
    "tool_loop": [_say("tools", tools=["write_file", "note", "read_file"])],
    "sub_jobs": [_each(_sub_job("inner"))],
    "retried": [_say("flawed", verifiers=[_MENDED])],
    "snug": _CHAIN,
    "tight": _FAN_OUT,
    "tight_sub_jobs": [_each(_sub_job("chain"))],
    "rejected": [_say("a"), _gate("no"), _AFTER_A],
    "cancelled": [_say("a"), _gate("cancel"), _AFTER_A],
    "terminated": [_say("a"), _gate("terminate"), _AFTER_A],
    "doomed": [_say("a"), _say("unpaid", on_fail="abort")],
    "inner": [_say("a"), _gate("yes"), _AFTER_A],
}
# Every kind once, and then the five that matter most again.
_MIX = [*list(SCENARIOS)[:-1], "fan_out", "gates", "tool_loop", "sub_jobs", "snug"]


def orders(seed, count):
    rng = random.Random(f"{seed}/orders")
    kinds = [_MIX[number % len(_MIX)] for number in range(count)]
    rng.shuffle(kinds)
    return [_order(rng, f"j{number}-{kind}", kind, number) for number, kind in enumerate(kinds)]


def _order(rng, job_id, kind, number):
    items = list(range(rng.randint(2, 3) if "sub_jobs" in kind else rng.randint(5, 9)))
    # A snug job can pay for its calls and no more. A tight one cannot.
    calls = {"snug": 3.3, "tight": 3.3, "tight_sub_jobs": 4.3}.get(kind, 100)
    door = DOORS[number % len(DOORS)]
    return Order(job_id, kind, door, items, round(calls * CALL_USD, 6), **_result(kind, items))


def _result(kind, items):
    outputs = {
        "chain": "c(b(a()))",
        "snug": "c(b(a()))",
        "fan_out": f"b({','.join(f'a({item})' for item in items)})",
        "gates": "b(a(),left)",
        "tool_loop": "tools(noted,kept)",
        "sub_jobs": ["b(a())"] * len(items),
        "retried": "flawed(mended)",
    }
    if kind in outputs:
        return {"status": "succeeded", "output": outputs[kind]}
    status, code = {
        "rejected": ("rejected", "rejected"),
        "cancelled": ("cancelled", "cancelled"),
        "terminated": ("cancelled", "terminated"),
        "doomed": ("failed", "models_failed"),
    }.get(kind, ("budget_exceeded", "budget_exceeded"))
    return {"status": status, "code": code}
