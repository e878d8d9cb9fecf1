"""Reading an experiment's trials as what the user's own scenario would have done."""

from datetime import UTC, datetime

import pytest

from cerebrum.experiments.tuning.report import build_tuning_report, constraint_changes
from cerebrum.payloads.experiments import DataRow, Experiment, LevelMeasure, Trial, Variant
from cerebrum.payloads.job import ScenarioStamp
from cerebrum.payloads.plan import AvailableModels
from cerebrum.spec.scenario import Scenario

SCENARIO = Scenario(id="s", version="1.0.0", levels=[{"id": "x"}, {"id": "after"}])
CODES = {"+": None, "-": "verifier_failed", "?": "models_failed", "!": "refused"}


def report(after_usd=0, estimated_usd=0, **marks):
    """Each model has a mark for each row: right, wrong, down or refusing. An answer costs $1."""

    def trial(name, row, mark):
        calls = {name: 1} if mark in "+-" else {}
        own = LevelMeasure(
            passed=mark == "+", error_code=CODES[mark], calls=calls, cost_usd=len(calls)
        )
        return Trial(
            variant=name,
            row=row,
            job_id=f"{name}{row}",
            status="succeeded",
            score=mark == "+",
            cost_usd=own.cost_usd + after_usd,
            levels={"x": own, "after": LevelMeasure(passed=True, cost_usd=after_usd)},
        )

    experiment = Experiment(
        id="e",
        tenant="default",
        status="succeeded",
        started_at=datetime.now(UTC),
        max_cost_usd=100,
        spent_usd=1,
        estimated_usd=estimated_usd,
        rows=[DataRow()] * max(map(len, marks.values())),
        variants=[Variant(name=n, scenario=ScenarioStamp(id="s"), level="x") for n in marks],
        trials=[trial(n, *row) for n, each in marks.items() for row in enumerate(each)],
    )
    return build_tuning_report(experiment, SCENARIO, 0.01)


def test_an_outage_does_not_lower_the_baseline():
    found = report(best="???+++++++", weak="+++++++?--", gone="??????++++")

    assert (found.baseline.model, found.baseline.score, found.rows) == ("best", 1, 7)
    assert [each.score for each in found.models] == [1, pytest.approx(4 / 7)]
    assert "the 3 on which it was down are left out" in found.notes[-3]
    assert "weak gave no answer to 1 row, and scores 0" in found.notes[-2]
    assert "gone gave no answer to 6 rows, and is left out" in found.notes[-1]


def test_spend_that_is_a_worst_case_is_reported():
    found = report(estimated_usd=0.25, only="++")

    assert found.estimated_usd == 0.25
    assert found.notes[0].startswith("$0.2500 of the $1.0000 spent is an estimate")


def test_a_refusal_counts_against_its_model():
    found = report(shy="!!!+++++++", other="++++++++--")

    assert (found.baseline.model, found.rows) == ("other", 10)


def test_a_refused_answer_is_not_charged_for_later_levels():
    found = report(after_usd=10, only="++--")

    assert found.baseline.cost_usd == found.tuned.cost_usd == 24


def test_a_doubtful_result_is_written_as_measured_and_leaves_other_models_allowed():
    found = report(only="++--")
    changes = constraint_changes(
        found, SCENARIO.levels[0], AvailableModels.model_construct(models=[])
    )

    assert (found.doubt, changes["cascade"], changes.get("allow")) == ("few_rows", ["only"], None)
