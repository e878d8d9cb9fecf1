"""Validation of `cascade` and `escalation_lifts`."""

import pytest

from cerebrum.jobs.loader import check_file

CHECKED = "output_schema: {type: object}"
JUDGE = "{name: llm_judge, params: {rubric_ref: rigor, model_constraint: {cascade: [p:a]}}}"


@pytest.mark.parametrize(
    ("level", "severity", "says"),
    [
        (f"{CHECKED}, model_constraint: {{cascade: [p:a, 'p:*']}}", "error", "not a model's id"),
        (f"{CHECKED}, model_constraint: {{cascade: [p:a, p:a]}}", "error", "twice"),
        ("model_constraint: {cascade: [p:a], fallback: [p:b]}", "error", "both cascade and"),
        ("model_constraint: {cascade: [p:a, p:b]}", "warning", "nothing verifies"),
        ("model_constraint: {cascade: [p:a]}, max_retries: 2", "warning", "does nothing"),
        (f"verifiers: [{JUDGE}]", "error", "a judge cannot have a cascade"),
        ("escalation_lifts: [wrk]", "error", "'work'"),
        ("escalation_lifts: [start]", "error", "asks no model"),
        ("kind: aggregator, fan_out: [{id: c, escalation_lifts: [c]}]", "error", "inside an agg"),
    ],
)
def test_a_mistake_is_named(tmp_path, level, severity, says):
    levels = f"[{{id: start, kind: set, values: {{}}}}, {{id: work, {level}}}]"
    (path := tmp_path / "s.yaml").write_text(f"id: s\nversion: 1.0.0\nlevels: {levels}")

    (problem,) = check_file(path, None).problems

    assert problem.severity == severity
    assert says in str(problem)
