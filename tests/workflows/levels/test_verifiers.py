"""Verifiers, retries and escalation."""

import pytest

from tests.support.provider import Answer

NEEDS_GOOD = "{name: contains, params: {word: good}}"


async def test_a_failed_verifier_gets_four_attempts_and_then_escalates(engine):
    draft, senior = engine.script("bad"), engine.script("rescued")
    job = await engine.run(f"""
        levels:
          - {{id: draft, prompt: {draft}, verifiers: [{NEEDS_GOOD}], escalate_to: senior}}
          - {{id: senior, prompt: {senior}}}
        edges: [{{from: draft, to: end}}]
    """)

    assert job.output == "rescued"
    assert job.path == ["draft"] * 4 + ["senior"]
    assert ["needs good" in call.prompt for call in engine.calls(draft)] == [False] + [True] * 3
    assert engine.calls(senior)[0].prompt.count("needs good") == 4
    assert [event["retry"] for event in job.data("level_retried")] == [1, 2, 3]
    assert [event["to"] for event in job.data("level_escalated")] == ["senior"]
    assert (job.level("draft")["attempts"], job.level("draft")["verdict"]) == (4, "FAIL")


async def test_the_second_escalation_of_a_conflict_fails_the_job(engine):
    job = await engine.run(f"""
        levels:
          - {{id: plan}}
          - {{id: build, verifiers: [{NEEDS_GOOD}], max_retries: 1, escalate_to: plan}}
    """)

    assert job.path == ["plan", "build", "build"] * 2
    assert job.code == "escalation_exhausted"


@pytest.mark.parametrize(
    ("on_fail", "attempts", "code"),
    [
        ("retry", 4, "escalation_exhausted"),
        ("escalate", 1, "escalation_exhausted"),
        ("abort", 1, "verifier_failed"),
    ],
)
async def test_with_nowhere_to_go_the_job_fails(engine, on_fail, attempts, code):
    marker = engine.script("bad")
    job = await engine.run(
        f"levels: [{{id: a, on_fail: {on_fail}, verifiers: [{NEEDS_GOOD}]}}]", marker
    )

    assert (job.code, len(engine.calls(marker))) == (code, attempts)
    assert "needs good" in job.message
    assert job.result["output"] is None


async def test_a_verify_level_sends_its_failure_back_to_the_last_llm_level(engine):
    marker = engine.script("bad", "bad", "good")
    job = await engine.run(
        f"""
        levels:
          - {{id: write, prompt: "{{{{ prompt }}}} <{{{{ feedback }}}}>"}}
          - {{id: check, kind: verify, verifiers: [{NEEDS_GOOD}]}}
        """,
        marker,
    )

    assert job.path == ["write", "check"] * 3
    assert job.output == {
        "contains": {"status": "pass", "score": 1.0, "message": "needs good", "findings": []}
    }
    assert engine.calls(marker)[1].prompt.endswith("needs good>")
    assert (job.level("write")["attempts"], job.level("write")["visits"]) == (3, 1)


async def test_an_intra_failure_retries_only_its_own_level(engine):
    job = await engine.run(f"""
        levels:
          - {{id: plan}}
          - id: build
            prompt: {engine.script("prose", {"a": 1}, {"a": "good"})}
            retry_from: plan
            verifiers:
              - {NEEDS_GOOD}
              - {{name: schema, kind: intra, params: {{schema: {{required: [a]}}}}}}
    """)

    assert job.path == ["plan", "build", "build", "plan", "build"]
    assert job.output == {"a": "good"}


async def test_counts_start_again_when_a_backward_edge_re_enters(engine):
    marker = engine.script("bad", "good", "bad", "good")
    job = await engine.run(
        f"""
        levels: [{{id: a, max_retries: 1, verifiers: [{NEEDS_GOOD}]}}]
        edges: [{{from: a, to: a, max_visits: 1}}, {{from: a, to: end}}]
        """,
        marker,
    )

    assert (job.output, len(engine.calls(marker))) == ("good", 4)


@pytest.mark.parametrize(
    ("level", "verifier", "verdict"),
    [("retry", "continue", "PASS"), ("continue", "null", "FAIL")],
)
async def test_continue_is_soft_on_a_verifier_and_not_on_a_level(engine, level, verifier, verdict):
    job = await engine.run(f"""
        levels:
          - id: a
            on_fail: {level}
            mode: parallel
            verifiers:
              - {{name: contains, params: {{word: good}}, on_fail: {verifier}}}
              - {{name: scored, params: {{score: 0.8}}, weight: 3}}
        output: {{verdict: levels.a.verdict, score: levels.a.score, one: levels.a.scores.scored}}
    """)

    assert job.output == {"verdict": verdict, "score": pytest.approx(0.6), "one": 0.8}


async def test_a_reply_that_says_fail_is_only_data_without_the_verdict_verifier(engine):
    says = {"verdict": "FAIL", "reason": "too vague"}
    plain = await engine.run("levels: [{id: a}]", engine.script(says))
    marker = engine.script(says, {"verdict": "PASS"})
    checked = await engine.run("levels: [{id: a, verifiers: [{name: verdict}]}]", marker)

    assert (plain.result["status"], plain.level("a")["verdict"]) == ("succeeded", "FAIL")
    assert (checked.level("a")["attempts"], checked.level("a")["verdict"]) == (2, "PASS")
    assert "too vague" in engine.calls(marker)[1].prompt


async def test_a_verifier_that_cannot_run_causes_no_retry_and_never_passes(engine):
    marker = engine.script()
    hard = await engine.run("levels: [{id: a, verifiers: [{name: raises}]}]", marker)
    soft = await engine.run("levels: [{id: a, verifiers: [{name: raises, on_fail: continue}]}]")

    assert (hard.code, len(engine.calls(marker))) == ("verifier_error", 1)
    assert "broken on purpose" in hard.message
    assert (soft.result["status"], soft.level("a")["verdict"]) == ("succeeded", "FAIL")


@pytest.mark.parametrize(
    ("mode", "second", "ended"),
    [
        ("serial", "{name: scored, params: {score: 1}}", {"contains": "fail"}),
        ("parallel", "{name: scored, params: {score: 1}}", {"contains": "fail", "scored": "pass"}),
        (
            "race",
            "{name: until_file, params: {path: /no/such/file}}",
            {"contains": "fail", "until_file": "cancelled"},
        ),
    ],
)
async def test_modes(engine, mode, second, ended):
    job = await engine.run(
        f"levels: [{{id: a, mode: {mode}, on_fail: abort, verifiers: [{NEEDS_GOOD}, {second}]}}]"
    )

    assert {e["verifier"]: e["status"] for e in job.data("verifier_finished")} == ended
    assert job.code == "verifier_failed"


async def test_a_verifier_that_hangs_is_an_error_after_the_timeout(engine):
    job = await engine.run("""
        levels:
          - {id: a}
          - id: check
            kind: verify
            timeout_s: 0.3
            verifiers: [{name: until_file, params: {path: /no/such/file}}]
    """)

    assert (job.code, job.path) == ("verifier_error", ["a", "check"])


@pytest.mark.parametrize(
    "unusable", ["", "no JSON here", {"wrong": 1}, Answer('{"n": 1}', ending="length")]
)
async def test_an_unusable_reply_is_tried_again(engine, unusable):
    job = await engine.run(
        "levels: [{id: a, output_schema: {type: object, required: [n]}}]",
        engine.script(unusable, {"n": 2}),
    )

    assert (job.output, job.level("a")["attempts"]) == ({"n": 2}, 2)


async def test_a_backward_edge_after_an_escalation_starts_new_visits(engine):
    job = await engine.run(
        f"""
        levels:
          - {{id: draft}}
          - {{id: check, kind: verify, max_retries: 0, escalate_to: help,
             verifiers: [{NEEDS_GOOD}]}}
          - {{id: help, prompt: other}}
        edges: [{{from: check, to: end}}, {{from: help, to: draft, max_visits: 1}}]
        """,
        engine.script("bad", "good"),
    )

    assert (job.level("check")["visits"], job.level("check")["attempts"]) == (2, 1)


async def test_a_fail_does_not_hide_behind_a_later_pass_in_joined_text(engine):
    fails, passes = engine.script({"verdict": "FAIL"}), engine.script({"verdict": "PASS"})
    job = await engine.run(f"""
        levels:
          - id: all
            kind: aggregator
            fan_out: [{{id: a, prompt: {fails}}}, {{id: b, prompt: {passes}}}]
            fan_in: {{aggregator: concat}}
            verifiers: [{{name: verdict, on_fail: abort}}]
    """)

    assert job.code == "verifier_failed"


async def test_the_default_output_skips_a_level_that_went_on_with_nothing(engine):
    broken = engine.script(Answer(status=400))
    job = await engine.run(f"levels: [{{id: a}}, {{id: b, prompt: {broken}, on_fail: continue}}]")

    assert (job.output, job.level("b")["verdict"]) == ("ok", "FAIL")


async def test_joined_text_gains_no_verdict_by_leaving_a_sub_job(engine):
    failing, passing = engine.script({"verdict": "FAIL"}), engine.script({"verdict": "PASS"})
    inner = engine.write(
        f"""
        levels:
          - id: both
            kind: aggregator
            fan_out: [{{id: a, prompt: {failing}}}, {{id: b, prompt: {passing}}}]
            fan_in: {{aggregator: concat}}
        output: levels.both.output
        """
    )
    job = await engine.run(
        f"""
        levels:
          - id: sub
            kind: scenario
            scenario: {inner}
            on_fail: abort
            verifiers: [{{name: verdict}}]
        """
    )

    assert job.code == "verifier_failed"


async def test_optional_verifiers_that_all_check_nothing_are_no_pass(engine):
    job = await engine.run("levels: [{id: a, verifiers: [{name: test, optional: true}]}]")

    assert job.code == "verifier_error"
