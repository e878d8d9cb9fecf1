"""What is read from a request without a model, and what is believed of a model."""

from datetime import UTC, datetime

import pytest

from cerebrum.brain.direct_answers import asks_about_cerebrum, asks_for_action
from cerebrum.brain.grounding import refusal_in, screen
from cerebrum.brain.periods import read_period

WEDNESDAY = datetime(2026, 3, 11, 15, 30, tzinfo=UTC)
TEXT = {"type": "string"}
SCHEMA = {
    "properties": {
        "job_id": TEXT,
        "scenario": TEXT,
        "period": TEXT,
        "count": {"type": "integer"},
        "latest": {"type": "boolean"},
        "status": {"enum": ["running", "failed"]},
    }
}


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("Yesterday", "on 2026-03-10 (UTC)"),
        ("last week", "from 2026-03-02 to 2026-03-08 (UTC)"),
        ("in the past three days", "from 2026-03-09 (UTC)"),
        ("last forty days", "from 2026-01-31 (UTC)"),
        ("last 24 hours", "from 2026-03-10 15:30 (UTC)"),
        ("month to date", "from 2026-03-01 to 2026-03-31 (UTC)"),
        ("last quarter", "from 2025-10-01 to 2025-12-31 (UTC)"),
        ("since Monday", "from 2026-03-09 (UTC)"),
        ("last wednesday", "on 2026-03-04 (UTC)"),
        ("in November", "from 2025-11-01 to 2025-11-30 (UTC)"),
        ("on the 3rd of Feb", "on 2026-02-03 (UTC)"),
        ("between 2026-01-05 and 2026-01-07", "from 2026-01-05 to 2026-01-07 (UTC)"),
        ("before 2 days ago", "to 2026-03-08 (UTC)"),
        ("all time", "at any time"),
        ("last sprint", None),
        ("today to yesterday", None),
        ("last 99999999999 days", None),
        ("before 0001-01-01", None),
    ],
)
def test_a_period_is_read_in_full_or_not_at_all(text, meaning):
    period = read_period(text, WEDNESDAY)

    assert (period and period.describe()) == meaning


@pytest.mark.parametrize(
    ("request_", "reply", "kept"),
    [
        ("which five blew up", {"status": "failed", "count": 5}, ["status", "count"]),
        ("which failed", {"status": "failed", "count": 20}, ["status"]),
        ("what about t12", {"job_id": "t1", "latest": True}, []),
        ("the last one", {"job_id": "last", "latest": True}, ["latest"]),
        ("the security review ones", {"scenario": "security_review"}, ["scenario"]),
        ("all jobs", {"status": "running", "scenario": "string", "period": "today"}, []),
    ],
)
def test_only_what_the_request_holds_is_taken_from_a_model(request_, reply, kept):
    assert list(screen(reply, SCHEMA, request_, strict=True).arguments) == kept


def test_of_a_teams_capability_only_the_ids_are_checked():
    reply = {"orderId": "77", "user_id": 5, "tone": "warm"}

    assert screen(reply, None, "for user 5", strict=False).arguments == {
        "user_id": 5,
        "tone": "warm",
    }


def test_a_refusal_that_says_nothing_is_none():
    said = [refusal_in({"unsupported": text}) for text in ("None.", False, "by cost")]

    assert said == [None, None, "by cost"]


@pytest.mark.parametrize(
    ("text", "needs_more_than_words"),
    [
        ("could you please book a table", True),
        ("create a token for bo", True),
        ("forget the fact about Lyon", True),
        ("who began job x-12", True),
        ("remove the duplicates from this list: a, b, a", False),
        ("how do I cancel a gym membership", False),
        ("create a job description for a baker", False),
        ("I am unhappy with my job", False),
    ],
)
def test_which_requests_get_no_direct_answer(text, needs_more_than_words):
    assert (asks_for_action(text) or asks_about_cerebrum(text)) == needs_more_than_words
