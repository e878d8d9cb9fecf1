"""A scenario's scorers, what they need of a data set, and the score that their reports make.

A scorer runs as a level's verifier does, with the row's `expected` in its scope. A judge among
them is an `llm_judge`, whose rubric is in the scenario's `rubrics` like any other.
"""

from collections.abc import Mapping, Sequence

from cerebrum.payloads.state.levels import VerifierReport
from cerebrum.spec.plugin_registry import PluginRegistry
from cerebrum.spec.scenario import Scenario, VerifierUse
from cerebrum.spec.scorers import REFERENCE_RUBRIC, is_judge, scorers_of

__all__ = ["needs_expected", "scorers_of", "weighted_score"]


def needs_expected(scenario: Scenario, plugins: PluginRegistry) -> bool:
    """Whether every row must have `expected`. A plugin says so with `needs_expected = True`."""
    return any(
        use.params.get("rubric_ref") == REFERENCE_RUBRIC
        if is_judge(use)
        else getattr(plugins.verifiers.get(use.name), "needs_expected", False)
        for use in scorers_of(scenario)
    )


def weighted_score(scorers: Sequence[VerifierUse], reports: Mapping[str, VerifierReport]) -> float:
    """Return the weighted mean. A scorer that could not run gives 0, unless it was skipped."""
    total = earned = 0.0
    for use in scorers:
        report = reports.get(use.key, VerifierReport(status="error"))
        if report.status != "skipped":
            total += use.weight
            earned += use.weight * report.score * (report.status != "error")
    return earned / total if total else 0.0
