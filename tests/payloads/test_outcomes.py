"""A level's outcome is stored with its record, and inferred for a record that has none."""

import pytest

from cerebrum.payloads.job import Fault
from cerebrum.payloads.state.levels import LevelRecord

STORED = {"id": "check", "attempts": 1, "visits": 1}


@pytest.mark.parametrize(
    ("verdict", "expected"),
    [
        ("PASS", ("passed", None)),
        ("NEEDS_WORK", ("passed", None)),
        ("FAIL", ("failed", "verdict")),
        ("Rejected", ("failed", "verdict")),
    ],
)
def test_an_old_record_gets_its_outcome_from_its_verdict(verdict, expected):
    outcome = LevelRecord.model_validate(STORED | {"verdict": verdict}).outcome

    assert (outcome.status, outcome.reason, outcome.error) == (*expected, None)


def test_an_old_rejected_gate_keeps_who_rejected_it_and_why():
    output = {"data": {"by": "ana", "comment": "too risky", "text": ""}}
    fields = {"verdict": "FAIL", "decision": "rejected", "output": output}

    outcome = LevelRecord.model_validate(STORED | fields).outcome

    assert (outcome.status, outcome.reason) == ("failed", "rejected")
    assert outcome.error.message == "Gate 'check' was rejected by ana: too risky"


def test_a_stored_outcome_loads_unchanged():
    record = LevelRecord(**STORED, verdict="PASS")
    record.fail("no_answer", Fault(code="models_failed", message="down"))

    loaded = LevelRecord.model_validate_json(record.model_dump_json())

    assert (loaded.verdict, loaded.outcome) == ("FAIL", record.outcome)
