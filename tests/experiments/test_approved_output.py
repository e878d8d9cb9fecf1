import pytest

from cerebrum.experiments.approved_output import (
    FinishedLevel,
    HumanDecision,
    NotApproved,
    approved_output,
)

DRAFT = {"label": "spam", "total": 5, "why": "It sells."}
PROPOSED, APPROVED = {"label": "spam", "amount": 5}, {"label": "ham", "amount": 6}
SENT = {"status": 200, "body": {"id": 77}}


def expected(output, *later, draft=DRAFT, proposed=PROPOSED, approved=APPROVED, **decision):
    said = {"by": "ana", "comment": "", "text": decision.get("answer", "")}
    gate = said | ({"values": approved} if approved else {})
    levels = [FinishedLevel("draft", "llm", draft), FinishedLevel("review", "human_approval", gate)]
    levels += [FinishedLevel("later", kind, value) for kind, value in later]
    return approved_output(output, levels, [HumanDecision(1, proposed, approved, **decision)])


@pytest.mark.parametrize(
    ("output", "wanted"),
    [
        (APPROVED, APPROVED),
        ("ham", "ham"),
        ("spam", "ham"),
        (DRAFT, {"label": "ham", "total": 6, "why": "It sells."}),
        ({"kind": "ham", "why": "It sells."}, {"kind": "ham", "why": "It sells."}),
    ],
)
def test_corrections_are_put_into_the_outputs_shape(output, wanted):
    assert expected(output) == (wanted, None)


def test_a_draft_that_was_corrected_is_never_taken_as_it_is():
    with pytest.raises(NotApproved, match="does not show"):
        expected("Hi", draft="Hi", proposed={"mail": "Hi. Bye"}, approved={"mail": "Hello. Bye"})
    with pytest.raises(NotApproved, match="does not show"):
        expected("a", draft="a", proposed={"x": "a", "y": "a"}, approved={"x": "b", "y": "a"})


def test_a_field_that_is_only_on_the_form_changes_nothing():
    proposed = {"reply": "Hi", "copy_me": False}
    approved = {"reply": "Hello", "copy_me": True, "note": "ok"}
    assert expected("Hi", draft="Hi", proposed=proposed, approved=approved).value == "Hello"


def test_what_was_made_after_the_gate_is_not_taken_as_approved():
    assert expected({"text": "It is ham"}, ("set", {"text": "It is ham"})) == (
        {"text": "It is ham"},
        None,
    )
    assert expected(SENT, ("http", SENT)) == (APPROVED, None)
    assert expected(SENT, ("set", {"text": "ham!"}), ("http", SENT)) == ({"text": "ham!"}, None)
    value, advice = expected(77, ("http", SENT))
    assert (value, "output: levels.review.output.values" in advice) == (APPROVED, True)
    value, advice = expected("An essay", ("llm", "An essay"), proposed=None, approved=None)
    assert (value, "output: levels.draft.output" in advice) == (DRAFT, True)
    value, advice = expected({"label": "ham", "ticket": 77}, ("http", SENT))
    assert (value, "leaves out `ticket`" in advice) == ({"label": "ham"}, True)


def test_an_answer_counts_only_if_it_is_the_output_or_chooses_it():
    gate = {"draft": "spam", "proposed": None, "approved": None, "answer": "ham"}
    assert expected("ham", **gate).value == "ham"
    assert expected("spam", **gate, options=["spam", "ham"]).value == "ham"
    with pytest.raises(NotApproved, match="did not approve"):
        expected("spam", **gate)
