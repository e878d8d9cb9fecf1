"""An experiment's report as JUnit XML: a suite for each variant, and a case for each row."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from cerebrum.experiments.report import build_report, nothing_checked, trials_by_variant
from cerebrum.payloads.experiments import DataRow, Experiment, Trial
from cerebrum.util.text import clip
from cerebrum.util.values import as_text
from cerebrum.util.xml_text import xml_text

_COUNTS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
_PROPERTIES = {"score", "low", "high", "cost_usd", "latency_median_s", "latency_p95_s"}
_VALUE_CHARS = 2_000


def report_junit(experiment: Experiment) -> str:
    """A wrong answer is a failure. A job that failed, or could not be scored, is an error."""
    report, trials = build_report(experiment), trials_by_variant(experiment)
    suites = Element("testsuites", name=xml_text(f"cerebrum experiment {report.id}"))
    for variant in report.variants:
        suite = SubElement(suites, "testsuite", name=xml_text(variant.name))
        properties = SubElement(suite, "properties")
        for name, value in variant.model_dump(include=_PROPERTIES, exclude_none=True).items():
            SubElement(properties, "property", name=name, value=f"{value:g}")
        by_row = defaultdict(list)
        for trial in trials[variant.name]:
            by_row[trial.row].append(trial)
        for at, row in enumerate(experiment.rows):
            case = SubElement(
                suite, "testcase", classname=xml_text(variant.name), name=f"row {at + 1}"
            )
            _add_outcome(case, row, by_row[at])
        lines = [each.summary for each in report.comparisons if variant.name in (each.a, each.b)]
        lines += [*report.simulated, *report.notes]
        SubElement(suite, "system-out").text = xml_text("\n".join(lines))
    for element in (suites, *suites):
        for name, tag in _COUNTS.items():
            element.set(name, str(len(list(element.iter(tag)))))
    indent(suites)
    return tostring(suites, encoding="unicode") + "\n"


def _add_outcome(case: Element, row: DataRow, trials: Sequence[Trial]) -> None:
    case.set("time", f"{sum(trial.latency_s for trial in trials):.3f}")
    if not trials:
        SubElement(case, "skipped", message="not run")
        return
    problems = [(trial, *problem) for trial in trials for problem in _problems(trial)]
    if not problems:
        return
    lines = [f"prompt: {_short(row.prompt)}", f"expected: {_short(row.expected)}"]
    for trial, _, message in problems:
        lines += ["", f"job {trial.job_id}: {message}", f"output: {_short(trial.output)}"]
    _, tag, message = min(problems, key=lambda problem: problem[1] != "error")
    outcome = SubElement(case, tag, message=xml_text(clip(message.partition("\n")[0], 300)))
    outcome.text = xml_text("\n".join(lines))


def _problems(trial: Trial) -> Iterator[tuple[str, str]]:
    if trial.status != "succeeded":
        yield "error", f"{trial.error.code}: {trial.error.message}" if trial.error else trial.status
    for key, report in trial.scorers.items():
        if report.status in ("fail", "error") or nothing_checked(trial):
            tag = "failure" if report.status == "fail" else "error"
            yield tag, f"{key}: {report.message or report.status}"


def _short(value: object) -> str:
    return clip(as_text(value), _VALUE_CHARS)
