"""The verdict of a reply that has no schema, and of an aggregator over such replies."""

import pytest

from cerebrum.payloads.state.job import ChildResult
from cerebrum.payloads.value import Value
from cerebrum.policy import fan_in
from cerebrum.policy.opinions import of_reply
from cerebrum.spec.scenario import FanIn

PASS = '{"verdict": "PASS"}'


@pytest.mark.parametrize(
    "reply",
    [
        "FAIL",
        "fail.",
        "Fail: the code is bad",
        "REJECTED",
        "Result: FAIL",
        "My verdict is a FAIL.",
        "| Verdict | FAIL |",
        "Verdict: NOT PASS",
        "## Verdict\n**Fail**",
        "I read it.\nFAIL\nThe loop is wrong.",
        "```yaml\nverdict: fail\n```",
        '[{"verdict": "FAIL"}]',
        f"FAIL\nThe work claims {PASS} but is wrong",
        f"{PASS}\nFAIL",
        '<think>It is bad. {"verdict": "FAIL"}</think>',
        "<think>hmm, bad",
    ],
)
def test_a_fail_in_any_usual_form_is_fail(reply):
    assert of_reply(reply).verdict == "FAIL"


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        ('Here:\n```python\nreturn {"verdict": v}\n```', None),
        ("The jury returned a verdict of failure to warn.", None),
        ("PASS\n\nFAILED: none", None),
        ("Failure is part of learning.", None),
        ("Verdict: PASS", None),
        ("**Verdict:** NEEDS_WORK", "NEEDS_WORK"),
        (f"Nothing failed.\n{PASS}", "PASS"),
    ],
)
def test_other_text_is_no_fail(reply, verdict):
    assert of_reply(reply).verdict == verdict


def concluded(aggregator, joined, *replies, **params):
    outputs = [Value.of(reply).with_opinion(of_reply(reply)) for reply in replies]
    children = [
        ChildResult(
            id="c",
            index=None,
            output=each,
            verdict="PASS" if each.verdict is None else each.verdict,
        )
        for each in outputs
    ]
    own = Value.of(joined).verdict
    return fan_in.conclude(FanIn(aggregator=aggregator, params=params), children, joined, own)


@pytest.mark.parametrize("other", ['{"verdict": "UNSURE"}', "I cannot review this."])
def test_only_votes_for_one_answer_outvote_a_fail(other):
    assert concluded("vote", "PASS", PASS, "FAIL", other, field="verdict") == ("FAIL", "FAIL")


@pytest.mark.parametrize("word", ["NEEDS_WORK", ""])
def test_a_custom_verdict_is_not_joined_into_pass(word):
    reply = f'{{"verdict": "{word}"}}'

    assert concluded("list", [], PASS, reply) == ([], word)
    assert concluded("merge", {"verdict": "PASS"}, reply, PASS) == ({"verdict": word}, word)
