"""`model_constraint.cascade`: each failed attempt moves to the next model."""

import asyncio
import json

import pytest

from tests.support.engine import model
from tests.support.provider import Answer

NAMES = list("abcdef")
MODELS = [model(f"p:{name}", price=(at + 1, at + 1)) for at, name in enumerate(NAMES)]
NEEDS_GOOD = "verifiers: [{name: contains, params: {word: good}}]"


def cascade(names):
    return f"model_constraint: {{cascade: [{', '.join(f'p:{name}' for name in names)}]}}"


def steps(job):
    return [(step["model"][2:], step["outcome"]) for step in job.data("cascade_step")]


@pytest.fixture(autouse=True)
def catalog(engine):
    engine.configure([*MODELS, model("p:top", "frontier", 90)], controls={"deny": ["p:e"]})


async def test_every_kind_of_failure_moves_on_and_the_next_model_starts_afresh(engine):
    cut, refused = Answer("x", ending="length"), Answer("No.", ending="refusal")
    marker = engine.by_model(b=cut, c=refused, d=Answer(status=503), f="good")
    job = await engine.run(f"levels: [{{id: x, {cascade(NAMES)}, {NEEDS_GOOD}}}]", marker)

    assert job.output == "good"
    assert list(dict.fromkeys(engine.models_called(marker))) == list("abcdf")
    assert {call.prompt for call in engine.calls(marker)} == {marker}
    assert steps(job) == [("a", "failed"), *((n, "no_answer") for n in "bcde"), ("f", "passed")]


async def test_the_last_failure_is_final_and_on_fail_applies_only_to_it(engine):
    async def run(more):
        marker = engine.by_model()
        level = f"{{id: x, {cascade('abcdf')}, {NEEDS_GOOD}, {more}}}"
        job = await engine.run(f"levels: [{level}, {{id: y, kind: set, values: {{}}}}]", marker)
        assert engine.models_called(marker) == list("abcdf")
        return job

    ways = ["", "on_fail: abort", "on_fail: continue", "escalate_to: y"]
    plain, aborted, *went_on = await asyncio.gather(*map(run, ways))

    assert "has no model left in the cascade of 'x'" in plain.message
    assert (plain.code, aborted.code) == ("escalation_exhausted", "verifier_failed")
    assert [job.path[-1] for job in went_on] == ["y", "y"]


async def test_a_later_level_sends_the_work_to_the_next_model_with_its_feedback(engine):
    marker = engine.by_model(f="good")
    levels = f"[{{id: x, {cascade('abcdf')}}}, {{id: check, kind: verify, {NEEDS_GOOD}}}]"
    job = await engine.run(f"levels: {levels}", marker)

    assert job.result["status"] == "succeeded"
    assert engine.models_called(marker) == list("abcdf")
    assert "needs good" in engine.calls(marker)[1].prompt
    assert job.data("level_retried")[0]["next_model"] == "p:b"


async def test_a_brief_throttle_is_waited_out_and_a_long_one_is_passed_over(engine):
    engine.configure([model("p:a"), model("p:brief"), model("p:long")])
    brief = engine.script(Answer(status=429, headers={"retry-after": "0.2"}), "ok")
    long = engine.by_model(long=Answer(status=429, headers={"retry-after": "20"}))
    await asyncio.gather(
        engine.run(f"levels: [{{id: x, {cascade(['brief', 'a'])}}}]", brief),
        engine.run(f"levels: [{{id: x, {cascade(['long', 'a'])}}}]", long),
    )

    assert engine.models_called(brief) == ["brief", "brief"]
    assert engine.models_called(long) == ["long", "a"]


@pytest.mark.parametrize(
    ("prompt", "files"), [("{{ prompt }}", ["b"]), ("{{ prompt }} {{ feedback }}", ["a", "b"])]
)
async def test_a_failed_attempts_edits_are_undone_unless_the_prompt_reads_feedback(
    engine, prompt, files
):
    def answer(call):
        write = Answer(calls=[("write_file", {"path": call.model, "content": "x"})])
        return write if call.turn == 1 else "good" if call.model == "b" else "bad"

    marker = engine.script(answer)
    level = f"{{id: x, prompt: '{prompt}', tools: [write_file], {cascade('ab')}, {NEEDS_GOOD}}}"
    job = await engine.run(f"levels: [{level}]", marker)

    assert sorted(await job.files()) == files
    assert ("needs good" in engine.calls(marker)[-1].prompt) == ("feedback" in prompt)


async def test_each_item_starts_at_the_first_model_and_reports_count_them(engine):
    items = [engine.by_model(a="good") for _ in range(3)] + [engine.by_model(b="good")]
    child = f"{{id: x, prompt: '{{{{ item }}}}', {cascade('abc')}, {NEEDS_GOOD}}}"
    name = engine.write(
        f"levels: [{{id: all, kind: aggregator, for_each: inputs.items, fan_out: [{child}]}}]"
    )
    job = await (await engine.start_raw(name, {"prompt": "", "inputs": {"items": items}})).ended()
    costs, dry_run = await asyncio.gather(
        asyncio.to_thread(engine.home.cli, "costs", "--json"),
        asyncio.to_thread(engine.home.cli, "run", name, "x", "--dry-run"),
    )

    assert job.output == ["good"] * 4
    (counted,) = (c for c in json.loads(costs.stdout)["cascades"] if c["scenario"] == name)
    assert [(m["reached"], m["passed"]) for m in counted["models"]] == [(4, 3), (1, 1), (0, 0)]
    assert "reached in 25% of 4 past runs" in dry_run.stdout


async def test_a_retry_goes_on_at_the_model_that_the_budget_stopped(engine):
    engine.configure([model("p:a"), model("p:b", price=(10_000, 10))])
    marker = engine.by_model(b="good")
    levels = f"[{{id: x, {cascade('ab')}}}, {{id: check, kind: verify, {NEEDS_GOOD}}}]"
    job = await engine.run(f"levels: {levels}", marker, budget={"max_cost_usd": 0.05})
    again = await asyncio.to_thread(engine.home.cli, "retry", job.id, "--max-cost", "5", "--json")

    assert job.code == "budget_exceeded"
    assert json.loads(again.stdout)["status"] == "succeeded"
    assert engine.models_called(marker) == ["a", "b"]


async def test_a_misspelt_model_is_refused_before_any_call(engine):
    job = await engine.run(f"levels: [{{id: x, {cascade(['a', 'topp'])}}}]")

    assert (job.code, job.path) == ("no_model", [])
    assert "'p:top'" in job.message
