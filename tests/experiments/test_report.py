from xml.etree import ElementTree

import pytest

from cerebrum.experiments.report import build_report
from cerebrum.experiments.report_junit import report_junit
from cerebrum.experiments.report_text import report_text
from cerebrum.payloads.job import Fault
from cerebrum.payloads.state.levels import VerifierReport
from tests.support.experiment_results import experiment_with

HOSTILE = "\x00\x1b[2J\ud800\uffff]]></failure>&"


def scores(right, rows=40):
    return [1] * right + [0] * (rows - right)


def test_a_variants_figures():
    report = build_report(experiment_with({"a": scores(15, 20)})).model_dump(mode="json")
    wanted = {"name": "a", "rows": 20, "failed": 0, "score": 0.75, "cost_usd": 0.2}
    wanted |= {"latency_median_s": 10.5, "latency_p95_s": 19.05}
    assert wanted.items() <= report["variants"][0].items()
    assert (report["id"], report["spent_usd"]) == ("x", pytest.approx(0.2))
    assert "estimated_usd" not in report and report["notes"] == []


def test_repeats_of_a_row_are_one_rows_evidence():
    results = {"a": scores(10, 10), "b": scores(7, 10)}
    once, often = (build_report(experiment_with(results, repeat=n)) for n in (1, 20))
    assert often.variants[0].low == once.variants[0].low < 0.7
    assert often.comparisons == once.comparisons
    assert (often.variants[0].rows, often.variants[0].jobs) == (10, 200)
    assert "10  0 of 200" in report_text(often)


@pytest.mark.parametrize(
    ("results", "better", "words"),
    [
        ({"a": scores(20), "b": scores(26)}, "b", "b is better than a, by 15.0 points"),
        ({"a": [0.8] * 20, "b": [0.85] * 20}, "b", "20 rows. A rare large difference would not"),
        ({"a": scores(20), "b": scores(25)}, None, "Too few rows differ"),
        ({"a": scores(20), "b": scores(26)[::-1]}, None, "That can be chance"),
        ({"a": scores(20), "b": scores(20)}, None, "the same on every row"),
        ({"a": scores(20), "b": scores(26), "c": scores(23)}, None, "this many comparisons"),
        ({"a": scores(20), "b": scores(10, 10)}, None, "the same on every row, of 10"),
        ({"a": scores(20), "b": []}, None, "no row in common"),
    ],
)
def test_variants_are_compared_on_the_rows_that_both_ran(results, better, words):
    comparison = build_report(experiment_with(results)).comparisons[0]
    assert comparison.better == better
    assert words in comparison.summary
    assert comparison.summary.startswith("The data cannot tell") is (better is None)


@pytest.fixture
def troubled():
    experiment = experiment_with({"a": [1, 0, 0, 0], "b": [1], "c": []}, status="budget_exceeded")
    right, wrong, failed, unscored, _ = experiment.trials
    right.simulated = wrong.simulated = ["The gate review was approved."] * 2
    wrong.output = HOSTILE
    failed.status, failed.error, failed.scorers = "failed", Fault(code="auth", message="No."), {}
    unscored.scorers = {
        "equals": VerifierReport.model_construct(status="error", message=HOSTILE[:5])
    }
    return experiment


def test_the_report_says_what_was_not_run_or_not_scored(troubled):
    report = build_report(troubled)
    assert [(v.score, v.failed, v.unscored) for v in report.variants] == [
        *((0.25, 1, 1), (1, 0, 0), (None, 0, 0))
    ]
    text = report_text(report)
    assert "The gate review was approved. (2 jobs)" in text
    assert "b: 3 of 4 rows not run." in text
    assert "a: 1 job failed with auth, and scored 0. Row 3: No." in text
    assert "a: 1 job where the scorer equals could not run" in text
    assert "\x1b" not in text


def test_junit_is_valid_whatever_a_model_wrote(troubled):
    suites = ElementTree.fromstring(report_junit(troubled).encode())
    counts = [suites.get(name) for name in ("tests", "failures", "errors", "skipped")]
    assert counts == ["12", "1", "2", "7"]
    assert "]]></failure>&" in suites.find("testsuite/testcase[@name='row 2']/failure").text


def test_a_row_that_no_scorer_checked_does_not_pass():
    experiment = experiment_with({"a": [1, 0]})
    checked, unchecked = experiment.trials
    skipped = {"tests": VerifierReport(status="skipped", message="It has no tests.")}
    checked.scorers, unchecked.scorers = checked.scorers | skipped, skipped

    cases = ElementTree.fromstring(report_junit(experiment)).iter("testcase")

    assert [[outcome.tag for outcome in case] for case in cases] == [[], ["error"]]
    assert [note.partition("could not run, ")[2] for note in build_report(experiment).notes] == [
        "and was left out. Row 1: It has no tests.",
        "and gave 0. Row 2: It has no tests.",
    ]
