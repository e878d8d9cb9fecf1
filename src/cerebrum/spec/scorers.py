"""The scorers that a scenario has when its defaults are filled in."""

from cerebrum.spec.names import JUDGE
from cerebrum.spec.scenario import Scenario, VerifierUse

EQUALS, FIELDS, NUMERIC = "equals", "fields", "numeric"
REFERENCE_RUBRIC = "matches_reference"
"""The bundled rubric of a judge among the scorers that names none."""


def scorers_of(scenario: Scenario) -> list[VerifierUse]:
    """Return the scenario's scorers, or `equals` if it has none. Each judge has a `rubric_ref`."""
    return [
        use.model_copy(update={"params": {"rubric_ref": REFERENCE_RUBRIC} | use.params})
        if is_judge(use)
        else use
        for use in scenario.scorers or [VerifierUse(name=EQUALS)]
    ]


def is_judge(use: VerifierUse) -> bool:
    return use.name == JUDGE
