"""What a scenario's scorers need of a data set."""

from cerebrum.spec.plugin_registry import PluginRegistry
from cerebrum.spec.scenario import Scenario
from cerebrum.spec.scorers import REFERENCE_RUBRIC, is_judge, scorers_of


def needs_expected(scenario: Scenario, plugins: PluginRegistry) -> bool:
    """Whether every row must have `expected`. A plugin says so with `needs_expected = True`."""
    return any(
        use.params.get("rubric_ref") == REFERENCE_RUBRIC
        if is_judge(use)
        else getattr(plugins.verifiers.get(use.name), "needs_expected", False)
        for use in scorers_of(scenario)
    )
