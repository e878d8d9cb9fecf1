"""From a reply and its verifiers' reports to a verdict and a score."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from cerebrum import limits
from cerebrum.payloads.base import Payload
from cerebrum.spec.json_replies import NoJson, extract_json
from cerebrum.spec.scenario import VerifierUse

PASS = "PASS"
FAIL = "FAIL"


class Report(Payload):
    """What one verifier found. `error` means that it could not run, and so does `skipped`,
    which only an `optional` one can be."""

    status: Literal["pass", "fail", "error", "skipped"]
    score: float = 0.0
    message: str = ""
    findings: list[Any] = []


def own_opinion(data: Any, parsed: bool) -> tuple[str | None, float | None]:
    """A reply's own `verdict` and `confidence` fields, also when the level has no schema."""
    if not parsed and ('"verdict"' in data or '"confidence"' in data):
        try:
            data = extract_json(data)
        except NoJson:
            return None, None
    if not isinstance(data, dict):
        return None, None
    confidence = data.get("confidence")
    is_number = type(confidence) in (int, float) and abs(data["confidence"]) < 1e300
    return _verdict(data.get("verdict")), confidence if is_number else None


def _verdict(field: Any) -> str | None:
    if field is None:
        return None
    if isinstance(field, bool):
        return PASS if field else FAIL
    text = (field if isinstance(field, str) else json.dumps(field))[: limits.MAX_NAME_CHARS]
    usual = text.strip().upper()
    return usual if usual in (PASS, FAIL) else text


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
