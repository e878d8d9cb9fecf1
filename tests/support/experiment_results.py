"""Experiments with chosen results, for the tests of what reports them."""

from datetime import UTC, datetime

from cerebrum.payloads.experiments import DataRow, Experiment, Trial, Variant
from cerebrum.payloads.job import ScenarioStamp
from cerebrum.payloads.state.levels import VerifierReport


def experiment_with(scores, costs=None, repeat=1, **fields):
    """`scores` has each variant's score on each row. A shorter list leaves rows not run."""
    trials = [
        Trial(
            variant=name,
            row=row,
            repeat=number,
            job_id=f"x-{at}-{row}-{number}",
            status="succeeded",
            output=f"{name} says {score}",
            score=score,
            scorers={
                "equals": VerifierReport(status="pass" if score == 1 else "fail", score=score)
            },
            cost_usd=costs[at] if costs else 0.01,
            latency_s=row + 1,
        )
        for at, (name, own) in enumerate(scores.items())
        for row, score in enumerate(own)
        for number in range(repeat)
    ]
    rows = range(max(map(len, scores.values())))
    defaults = {"id": "x", "tenant": "default", "status": "succeeded", "max_cost_usd": 5}
    return Experiment(
        started_at=datetime(2026, 3, 1, tzinfo=UTC),
        spent_usd=sum(trial.cost_usd for trial in trials),
        repeat=repeat,
        rows=[DataRow(prompt=f"Question {row + 1}", expected=f"Answer {row + 1}") for row in rows],
        variants=[Variant(name=name, scenario=ScenarioStamp(id="quiz")) for name in scores],
        trials=trials,
        **defaults | fields,
    )
