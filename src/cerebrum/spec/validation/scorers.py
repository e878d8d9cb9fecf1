"""Checks on a scenario's `scorers`, and that no level uses one as its verifier."""

from cerebrum.spec.plugin_registry import PluginRegistry
from cerebrum.spec.problems import quoted
from cerebrum.spec.scorers import scorers_of
from cerebrum.spec.validation.draft import Draft
from cerebrum.spec.validation.levels import check_verifiers


def check_scorers(draft: Draft, plugins: PluginRegistry) -> None:
    for located in draft.levels:
        for index, use in enumerate(located.level.verifiers):
            if getattr(plugins.verifiers.get(use.name), "needs_expected", False):
                message = f"{quoted(use.name)} is a scorer, and a level never sees `expected`"
                fix = "Move it to the scenario's top-level scorers."
                draft.report((*located.loc, "verifiers", index, "name"), message, fix)
    if not draft.scenario.scorers:
        return
    scorers = scorers_of(draft.scenario)
    check_verifiers(draft, plugins, ("scorers",), scorers)
    for index, use in enumerate(scorers):
        if draft.is_intact(loc := ("scorers", index)):
            for key in sorted(use.model_fields_set & {"kind", "on_fail"}):
                message = f"{key} has no effect on a scorer"
                draft.report((*loc, key), message, "Remove it.", "warning")
    if not any(use.weight for use in draft.scenario.scorers):
        draft.report(("scorers",), "every scorer has the weight 0", "Give one a weight.")
