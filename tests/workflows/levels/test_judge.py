"""The `llm_judge` verifier in a job."""

import pytest

from cerebrum.policy import llm_judge
from tests.support.engine import model

JUDGED = """
    levels:
      - id: a
        system: Only the author sees this.
        max_retries: 1
        verifiers: [{name: llm_judge, params: {rubric_ref: %s, min_score: 0.7}}]
"""


def script(engine, *judgements):
    left = list(judgements)
    return engine.script(lambda call: left.pop(0) if "<rubric>" in call.prompt else "the work")


async def test_another_model_judges_and_its_reasons_are_feedback(engine):
    engine.configure([model("acme:author"), model("acme:other", tier="mid")])
    low = {"score": 0.2, "verdict": "pass", "reasons": "no sources"}
    marker = script(engine, low, '```json\n{"score": 0.9}\n```')
    job = await engine.run(JUDGED % "rigor", marker)

    _, judging, retry, _ = engine.calls(marker)
    assert engine.models_called(marker) == ["author", "other"] * 2
    assert "the work" in judging.prompt and "Only the author" not in str(judging.body)
    assert "no sources" in retry.prompt
    reports = job.data("verifier_finished")
    assert [(r["status"], r["score"]) for r in reports] == [("fail", 0.2), ("pass", 0.9)]
    assert (reports[0]["rubric"], reports[0]["model"]) == ("rigor_v1", "acme:other")
    assert len(job.events("budget_consumed")) == 4


@pytest.mark.parametrize("reply", ["Looks great, PASS", {"verdict": "pass"}])
async def test_an_unreadable_judge_is_asked_again_and_the_work_is_not_redone(engine, reply):
    marker = script(engine, *[reply] * llm_judge.TRIES)
    job = await engine.run(JUDGED % "rigor", marker)

    assert (job.code, len(engine.calls(marker))) == ("verifier_error", 1 + llm_judge.TRIES)


async def test_the_newest_rubric_is_pinned_when_the_job_starts(engine):
    rubrics = engine.scenarios / "rubrics"
    rubrics.mkdir(exist_ok=True)
    for version in (2, 10):
        (rubrics / f"tone_v{version}.md").write_text(f"Version {version}.")
    marker = script(engine, {"score": 1})
    body = (JUDGED % "tone").replace("levels:", "levels:\n      - {id: g, kind: human_approval}")
    job = await engine.start(body, marker)
    await job.gates()
    (rubrics / "tone_v11.md").write_text("Version 11.")
    (rubrics / "tone_v10.md").write_text("Edited.")
    await job.signal("approve")

    assert (await job.ended()).output == "the work"
    assert "Version 10." in engine.calls(marker)[1].prompt


async def test_the_judge_is_sent_the_inputs_and_the_item(engine):
    marker = script(engine, {"score": 1})
    body = """
        levels:
          - id: each
            kind: aggregator
            for_each: inputs.towns
            fan_out: [{id: a, verifiers: [{name: llm_judge, params: {rubric_ref: rigor}}]}]
    """
    job = await engine.run(body, marker, inputs={"towns": ["Oslo"], "tone": "dry"})

    asked = engine.calls(marker)[1].prompt
    assert job.output == ["the work"]
    assert "dry" in asked and "item: Oslo" in asked and "<work>\nthe work\n" in asked
