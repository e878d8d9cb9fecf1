"""How `ask` prints an operation's result at a terminal."""

import sys

import pytest

from cerebrum.cli.brain_reply import print_brain_reply

ROW = {"job_id": "a", "cost_usd": 3e-06, "error": None, "ended_at": "2026-03-01T09:30:00.5+00:00"}


@pytest.mark.parametrize(
    ("reply", "lines"),
    [
        (
            {"rows": [ROW], "truncated": False},
            ["JOB_ID  COST_USD   ENDED_AT", "a       $0.000003  2026-03-01 09:30:00 UTC"],
        ),
        ({"rows": [], "note": "There is no job 'a'."}, ["There is no job 'a'."]),
        ({"explanation": "It broke.", "error": {"code": "x"}}, ["It broke."]),
        ({"tenant": "t", "caps": [], "max_calls": None}, ["tenant: t", "There are no caps."]),
        ({"paused": False, "runs": 0, "warnings": []}, ["paused: false", "runs: 0"]),
    ],
)
def test_a_person_reads_plain_lines(reply, lines, capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    said, decision = (
        {"understood": "Show it."},
        {"error": None, "warnings": [], "decision_id": None},
    )

    print_brain_reply(said | {"reply": said | reply, "decision": decision})

    assert capsys.readouterr().out.splitlines() == lines
