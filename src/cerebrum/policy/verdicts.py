"""From an output's own verdict and its verifiers' reports to a verdict and a score."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from cerebrum.payloads.report import Report
from cerebrum.policy.opinions import FAIL as FAIL
from cerebrum.policy.opinions import PASS as PASS
from cerebrum.spec.scenario import VerifierUse


def is_hard_failure(use: VerifierUse, report: Report) -> bool:
    """Whether the other verifiers need not run. A soft signal never stops them."""
    return report.status in ("fail", "error") and use.on_fail != "continue"


def verdict(uses: Sequence[VerifierUse], reports: Mapping[str, Report], own: str | None) -> str:
    ran = [(use, reports[use.key]) for use in uses if use.key in reports]
    if any(report.status == "error" or is_hard_failure(use, report) for use, report in ran):
        return FAIL
    return PASS if own is None else own


def weighted_score(uses: Sequence[VerifierUse], reports: Mapping[str, Report]) -> float | None:
    """A verifier that did not run counts as zero: stopping early must not raise the score."""
    skipped = reports.keys() - scores(reports)
    total = sum(use.weight for use in uses if use.key not in skipped)
    if not total:
        return None
    return sum(use.weight * reports[use.key].score for use in uses if use.key in reports) / total


def scores(reports: Mapping[str, Report]) -> dict[str, float]:
    return {key: report.score for key, report in reports.items() if report.status != "skipped"}


def without_empty_pass(reports: dict[str, Report]) -> dict[str, Report]:
    """If all were skipped then nothing was checked, and each is an error after all."""
    if scores(reports):
        return reports
    return {key: report.model_copy(update={"status": "error"}) for key, report in reports.items()}
