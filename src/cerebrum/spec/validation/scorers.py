"""Checks on a scenario's `scorers`, and that no level uses one as its verifier."""

from cerebrum.spec.plugin_registry import PluginRegistry, load_error_hint, verifier_param_errors
from cerebrum.spec.problems import quoted, suggest
from cerebrum.spec.scorers import scorers_of
from cerebrum.spec.validation.draft import Draft


def check_scorers(draft: Draft, plugins: PluginRegistry) -> None:
    for located in draft.levels:
        for index, use in enumerate(located.level.verifiers):
            if getattr(plugins.verifiers.get(use.name), "needs_expected", False):
                message = f"{quoted(use.name)} is a scorer, and a level never sees `expected`"
                fix = "Move it to the scenario's top-level scorers."
                draft.report((*located.loc, "verifiers", index, "name"), message, fix)
    if not draft.scenario.scorers:
        return
    seen = set()
    for index, use in enumerate(scorers_of(draft.scenario)):
        loc = ("scorers", index)
        if use.name not in plugins.verifiers:
            fix = suggest(use.name, sorted(plugins.verifiers)) + load_error_hint(plugins)
            draft.report((*loc, "name"), f"unknown scorer {quoted(use.name)}", fix)
        if not draft.is_intact(loc):
            continue
        if use.key in seen:
            message = f"duplicate scorer id {quoted(use.key)}"
            draft.report(loc, message, "Give each one an id of its own.")
        seen.add(use.key)
        for error in verifier_param_errors(plugins, use.name, use.params):
            draft.report((*loc, "params"), f"scorer {quoted(use.name)}: {error}", "")
        for key in sorted(use.model_fields_set & {"kind", "on_fail"}):
            draft.report((*loc, key), f"{key} has no effect on a scorer", "Remove it.", "warning")
    if not any(use.weight for use in draft.scenario.scorers):
        draft.report(("scorers",), "every scorer has the weight 0", "Give one a weight.")
