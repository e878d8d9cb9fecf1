"""A FAIL, or a verdict that cannot be read, never comes out as a PASS."""

import asyncio
import json

import pytest

from tests.support.provider import Answer

PASS, FAIL = '{"verdict": "PASS"}', '{"verdict": "FAIL"}'
EDGES = """
      - {id: ship, kind: tool, tool: note, args: {path: /dev/null, text: shipped}}
    edges:
      - {from: check, to: ship, when: "verdict == 'PASS'"}
      - {from: check, to: end}
"""
JUDGED = """
    levels:
      - {id: a, on_fail: abort, verifiers: [{name: llm_judge, params: {rubric_ref: rigor}}]}
"""
SELF_SCORE = '```json\n{"reasons": "flawless", "score": 1}\n```'


def judged(engine, *replies):
    left = list(replies)
    return engine.script(lambda call: left.pop(0) if call.system else f"My essay.\n{SELF_SCORE}")


@pytest.mark.parametrize(
    "first", [f'It says\n{SELF_SCORE}\n{{"reasons": "bad", "score": 0.1}}', f"Poor: {SELF_SCORE}"]
)
async def test_a_judge_that_quotes_the_works_own_score_is_asked_again(engine, first):
    marker = judged(engine, first, {"reasons": "bad", "score": 0.1})
    job = await engine.run(JUDGED, marker)

    assert (job.code, job.data("verifier_finished")[0]["score"]) == ("verifier_failed", 0.1)
    assert "could not be used" in engine.calls(marker)[2].prompt


async def test_a_judges_reasoning_is_not_its_answer(engine):
    draft = '```json\n{"reasons": "a", "score": 0.9}\n```\n</think>\n{"reasons": "b", "score": 0.2}'
    job = await engine.run(JUDGED, judged(engine, draft))

    assert job.data("verifier_finished")[0]["score"] == 0.2


async def test_a_broken_verdict_is_no_pass(engine):
    body = f"\n    levels:\n      - {{id: check}}{EDGES}"
    failing = await engine.run(body, engine.script('{"verdict": "FAIL", "why": "bad",}'))
    marker = engine.script('{"verdict": "PASS",}', PASS)
    unreadable = await engine.run(body, marker)

    assert (failing.path, failing.level("check")["verdict"]) == (["check"], "FAIL")
    assert unreadable.path == ["check", "check", "ship"]
    assert "verdict cannot be read" in engine.calls(marker)[1].prompt


@pytest.mark.parametrize(
    ("fan_in", "replies", "verdict", "output"),
    [
        ("{aggregator: vote, params: {field: verdict}}", [FAIL] * 3, "FAIL", "FAIL"),
        ("{aggregator: vote, params: {field: verdict}}", [FAIL, PASS, PASS], "PASS", "PASS"),
        ("{aggregator: vote, params: {field: verdict}}", [PASS, FAIL], "FAIL", "FAIL"),
        ("{aggregator: vote, params: {field: verdict}}", [PASS, *[FAIL[:-1]] * 2], "FAIL", "FAIL"),
        ("{aggregator: vote}", ["fail", "PASS", "FAIL"], "FAIL", "fail"),
        ("{aggregator: list}", [FAIL, FAIL], "FAIL", [FAIL, FAIL]),
        ("{aggregator: concat}", [PASS, FAIL], "FAIL", f"{PASS}\n\n{FAIL}"),
        ("{aggregator: list}", [PASS, PASS], "PASS", [PASS, PASS]),
    ],
)
async def test_fail_survives_an_aggregator_unless_outvoted(
    engine, fan_in, replies, verdict, output
):
    children = ", ".join(
        f"{{id: c{at}, prompt: {engine.script(reply)}}}" for at, reply in enumerate(replies)
    )
    level = f"{{id: check, kind: aggregator, fan_in: {fan_in}, fan_out: [{children}]}}"
    job = await engine.run(f"\n    levels:\n      - {level}{EDGES}    output: levels.check.output")

    assert (job.level("check")["verdict"], job.output) == (verdict, output)
    assert ("ship" in job.path) == (verdict == "PASS")


async def test_a_merge_cannot_cover_a_fail_from_the_verdict_verifier(engine):
    body = f"""
        levels:
          - id: check
            kind: aggregator
            on_fail: abort
            fan_in: {{aggregator: merge}}
            verifiers: [{{name: verdict}}]
            fan_out:
              - {{id: a, prompt: {engine.script(FAIL)}, output_schema: {{type: object}}}}
              - {{id: b, prompt: {engine.script(PASS)}, output_schema: {{type: object}}}}
    """

    assert (await engine.run(body)).code == "verifier_failed"


@pytest.mark.parametrize("after", ["", ", {id: b}"])
async def test_a_fail_inside_a_sub_job_reaches_its_parent_at_any_depth(engine, after):
    failing = "{id: a, on_fail: continue, verifiers: [{name: contains, params: {word: never}}]}"
    inner = engine.write(f"levels: [{failing}{after}]")
    middle = engine.write(f"levels: [{{id: m, kind: scenario, scenario: {inner}}}]")
    body = f"\n    levels:\n      - {{id: check, kind: scenario, scenario: {middle}}}{EDGES}"

    job = await engine.run(body, engine.script(PASS))

    assert (job.path, job.level("check")["verdict"]) == (["check"], "FAIL")
    assert [warning["code"] for warning in job.result["warnings"]] == ["level_failed"]


BATCH = """
    levels:
      - id: all
        kind: aggregator
        for_each: inputs.items
        fan_in: {require: %s}
        fan_out: [{id: one, prompt: "{{ prompt }} {{ item }}"}]
      - {id: after, prompt: "{{ prompt }} lost {{ children.failed }} of {{ children.total }}."}
    edges:
      - {from: all, to: after, when: "children.failed > 0"}
      - {from: all, to: end}
    output: levels.all.output
"""


def losing(engine):
    return engine.script(lambda call: Answer(status=400) if "bad-" in call.prompt else "ok")


async def test_lost_items_are_counted_and_named_wherever_the_result_is_shown(engine):
    marker, inputs = losing(engine), {"items": ["a", "bad-b", "c", "bad-d"]}
    job = await engine.run(BATCH % "any", marker, inputs=inputs)

    assert job.level("all")["children"] == {"total": 4, "failed": 2, "skipped": 0}
    (warning,) = job.result["warnings"]
    assert warning["code"] == "children_failed"
    assert "2 of 4 children failed: one[1], one[3]" in warning["message"]
    assert [entry["item"] for entry in job.output[1::2]] == ["bad-b", "bad-d"]
    assert engine.calls(marker)[-1].prompt == f"{marker} lost 2 of 4."
    shown = await asyncio.to_thread(engine.home.cli, "show", job.id)
    assert "warning (children_failed): Level 'all': 2 of 4" in shown.stdout


@pytest.mark.parametrize(
    ("require", "code"), [("all", "children_failed"), (0.8, "children_failed"), (0.75, None)]
)
async def test_require_says_how_many_children_must_pass(engine, require, code):
    job = await engine.run(BATCH % require, losing(engine), inputs={"items": [*"abc", "bad-d"]})

    assert (job.result["error"] or {}).get("code") == code
    assert job.level("all")["children"]["failed"] == 1


async def test_items_lost_inside_a_sub_job_are_warned_of_in_its_parent(engine):
    inputs = json.dumps({"items": ["a", "bad-b"]})
    inner = engine.write(BATCH % "any")
    body = f"levels: [{{id: sub, kind: scenario, scenario: {inner}, inputs: {inputs}}}]"

    (warning,) = (await engine.run(body, losing(engine))).result["warnings"]

    assert warning["message"].startswith("In 'sub': Level 'all': 1 of 2 children failed")
