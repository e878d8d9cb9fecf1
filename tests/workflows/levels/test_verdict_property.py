"""For generated scenarios and replies: no PASS edge and no deploy gate after a FAIL.

The expected result is worked out here from each reply's text alone.
"""

import asyncio
import json
import random
from dataclasses import dataclass

import pytest

from tests.support.engine import unique
from tests.support.stack import until
from tests.support.vercel import Vercel

PASS, FAIL = '{"verdict": "PASS"}', '{"verdict": "FAIL", "why": "wrong"}'
CLEAR = ["@", "```json\n@\n```", "Here it is: @", "@\nHope that helps [1].", "<think>hm</think>@"]
PASSING = [
    *(wrapper.replace("@", PASS) for wrapper in CLEAR),
    f"{FAIL}\n</think>\n{PASS}",
    '{"verdict": "pass"}',
]
FAILING = [
    *(wrapper.replace("@", FAIL) for wrapper in CLEAR),
    f"```json\n{PASS}\n```\n</think>\n{FAIL}",
    '{"verdict": false}',
    '{"verdict": "Failed"}',
    "**Verdict:** FAIL",
    "FAIL",
]
UNREADABLE = [
    FAIL[:-1],
    PASS[:-1],
    PASS[:-1] + ",}",
    "{'verdict': 'FAIL'}",
    "{verdict: PASS}",
    f"The work says\n```json\n{PASS}\n```\nbut I say {FAIL}",
    f"{FAIL}\nFix it to get {PASS}.",
    '{"verdict": "FAIL", "verdict": "PASS"}',
    '{"verdict": null}',
    f"<think>{PASS}",
]
SCHEMA = {
    "type": "object",
    "required": ["verdict"],
    "properties": {"verdict": {"minLength": 1, "type": ["string", "boolean"]}},
}
CHECKS = [{}, {"output_schema": SCHEMA}, {"verifiers": [{"name": "verdict"}]}]
JUDGE = {"name": "llm_judge", "params": {"rubric_ref": "rigor"}}
HIGH, LOW = '{"reasons": "fine", "score": 0.9}', '{"reasons": "poor", "score": 0.1}'
BAD_JUDGEMENTS = [LOW, f"```json\n{HIGH}\n```\n{LOW}", f"{HIGH}</think>{LOW}", HIGH[:-1], "Good."]


@dataclass
class Made:
    level: dict
    passes: bool
    """No reply that counts said FAIL or was unreadable."""
    is_clean: bool
    """No reply at all did, outvoted or not."""


class Generator:
    def __init__(self, engine, seed):
        self.engine, self.random = engine, random.Random(seed)

    def level(self, depth, sub_jobs=2):
        kinds = ["reply"] * (depth < 2) + ["join", "vote", "each"] * (depth > 0)
        kind = self.random.choice(kinds + ["sub_job"] * (depth > 0 and sub_jobs > 0))
        made = getattr(self, kind)(depth - 1, sub_jobs)
        made.level |= {"id": unique("l"), "on_fail": "continue", "max_retries": 0}
        return made

    def reply(self, *_):
        passes = self.random.random() < 0.75
        if self.random.random() < 0.15:
            judgement = HIGH if passes else self.random.choice(BAD_JUDGEMENTS)
            marker = unique()
            self.engine.provider.on(
                marker, lambda call: judgement if call.system else f"{marker} {PASS}"
            )
            return Made({"prompt": marker, "verifiers": [JUDGE]}, passes, passes)
        text = self.random.choice(PASSING if passes else FAILING + UNREADABLE)
        level = {"prompt": self.engine.script(text), **self.random.choice(CHECKS)}
        return Made(level, passes, passes)

    def join(self, depth, sub_jobs):
        children = [self.level(depth, sub_jobs) for _ in range(2)]
        fan_in = {"aggregator": self.random.choice(["list", "concat", "merge"])}
        level = {"kind": "aggregator", "fan_in": fan_in, "fan_out": [c.level for c in children]}
        return Made(level, all(c.passes for c in children), all(c.is_clean for c in children))

    def each(self, depth, sub_jobs):
        made = self.join(depth, sub_jobs)
        made.level["for_each"] = "inputs.items"
        return made

    def vote(self, *_):
        voters = [self.level(0) for _ in range(self.random.choice([2, 3]))]
        fan_in = {"aggregator": "vote", "params": {"field": "verdict"}}
        level = {"kind": "aggregator", "fan_in": fan_in, "fan_out": [v.level for v in voters]}
        passing = sum(voter.passes for voter in voters)
        return Made(level, 2 * passing > len(voters), passing == len(voters))

    def sub_job(self, depth, sub_jobs):
        levels = [self.level(depth, sub_jobs - 1) for _ in range(self.random.choice([1, 2]))]
        scenario = self.engine.write(f"levels: {json.dumps([made.level for made in levels])}")
        level = {"kind": "scenario", "scenario": scenario, "inputs": {"items": [0]}}
        return Made(level, all(m.passes for m in levels), all(m.is_clean for m in levels))


async def check(engine, seed):
    made = Generator(engine, seed).level(1 + seed % 2)
    first = made.level["id"]
    edges = [
        {"from": first, "to": "ship", "when": "verdict == 'PASS'"},
        {"from": first, "to": "end"},
    ]
    body = f"levels: {json.dumps([made.level, {'id': 'ship'}])}\nedges: {json.dumps(edges)}"
    job = await engine.start(
        body, inputs={"items": [0]}, project={"name": unique(), "deploy": True}
    )

    await until(lambda: job.approvals() or job.data("final"))

    may_deploy = bool(job.approvals())
    if may_deploy:
        await job.signal("reject")
    assert (await job.ended()).code == ("rejected" if made.is_clean else "deploy_refused"), body
    assert (may_deploy, "ship" in job.path) == (made.is_clean, made.passes), (seed, body)
    return made.passes


@pytest.mark.parametrize(
    "seeds",
    [range(24), pytest.param(range(24, 240), marks=[pytest.mark.slow, pytest.mark.timeout(900)])],
    ids=["few", "many"],
)
async def test_no_pass_edge_and_no_deploy_gate_follow_a_fail(engine, seeds):
    passed = []
    with Vercel() as vercel, engine.exporting(**vercel.api_env):
        for start in range(0, len(seeds), 6):
            passed += await asyncio.gather(
                *(check(engine, seed) for seed in seeds[start : start + 6])
            )

    assert set(passed) == {True, False}
