"""Validate a registry entry's target against its kind, and its validator against its verifier."""

from collections.abc import Iterator

from cerebrum import settings
from cerebrum.payloads.routing_registry import Capability
from cerebrum.plugins.declarations import explain
from cerebrum.plugins.loading import Plugins, built_in, load_plugins
from cerebrum.plugins.params import complaints_of
from cerebrum.spec.check_levels import load_failures
from cerebrum.spec.documents import Fault
from cerebrum.spec.problems import choices, quoted
from cerebrum.spec.scenario import VerifierUse


def target_faults(capability: Capability) -> Iterator[Fault]:
    """Yield the target's errors. Locations are relative to the entry: `("target", "url")`."""
    from cerebrum.brain.targets.base import BuiltIn

    name, fields, plugins = capability.target.kind, capability.target.fields, built_in()
    if name not in plugins.targets:
        plugins = _user_plugins()
    if (kind := plugins.targets.get(name)) is None:
        fix = choices(name, sorted(plugins.targets)) + load_failures(plugins)
        yield Fault(("target", "kind"), f"unknown target kind {quoted(name)}", fix)
    elif isinstance(kind, BuiltIn):
        yield from (Fault(("target", *f.place), f.message, f.fix) for f in kind.errors(fields))
    else:
        try:
            problems = list(kind.check(fields))
        except Exception as error:
            problems = [f"the check of the kind {quoted(name)} raised {explain(error)[1]}"]
        yield from (Fault(("target",), str(problem), "") for problem in problems)


def validator_faults(capability: Capability) -> Iterator[Fault]:
    if (use := capability.validator) and (problem := verifier_problem(use, _user_plugins())):
        yield Fault(("validator",), problem, "")


def verifier_problem(use: VerifierUse, plugins: Plugins) -> str | None:
    if (verifier := plugins.verifiers.get(use.name)) is None:
        fix = choices(use.name, plugins.verifiers) + load_failures(plugins)
        return f"the verifier {quoted(use.name)} is unknown. {fix}"
    if problems := complaints_of(verifier, use.params):
        return f"the verifier {quoted(use.name)} cannot be used: {'; '.join(problems)}"
    return None


def _user_plugins() -> Plugins:
    folder = settings.scenarios_dir(settings.environment())
    return load_plugins([folder] if folder else [])
