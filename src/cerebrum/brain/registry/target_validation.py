"""Validate a registry entry's target against its kind, and its validator against its verifier."""

from collections.abc import Iterator

from cerebrum import settings
from cerebrum.plugins.loader import Plugins, load_built_ins, load_plugins
from cerebrum.plugins.registry import describe_error
from cerebrum.spec.capabilities import Capability
from cerebrum.spec.plugin_registry import load_error_hint, verifier_param_errors
from cerebrum.spec.problems import quoted, suggest
from cerebrum.spec.scenario import VerifierUse
from cerebrum.spec.yaml.models import FieldError


def target_errors(capability: Capability) -> Iterator[FieldError]:
    """Yield the target's errors. Locations are relative to the entry: `("target", "url")`."""
    from cerebrum.brain.targets.base import BuiltInKind

    name, fields, plugins = capability.target.kind, capability.target.fields, load_built_ins()
    if name not in plugins.targets:
        plugins = _user_plugins()
    if (kind := plugins.targets.get(name)) is None:
        fix = suggest(name, sorted(plugins.targets)) + load_error_hint(plugins)
        yield FieldError(("target", "kind"), f"unknown target kind {quoted(name)}", fix)
    elif isinstance(kind, BuiltInKind):
        yield from (FieldError(("target", *f.loc), f.message, f.fix) for f in kind.errors(fields))
    else:
        try:
            problems = list(kind.check(fields))
        except Exception as error:
            problems = [f"the check of the kind {quoted(name)} raised {describe_error(error)[1]}"]
        yield from (FieldError(("target",), str(problem), "") for problem in problems)


def validator_errors(use: VerifierUse | None) -> Iterator[FieldError]:
    if use and (problem := verifier_problem(use, _user_plugins())):
        yield FieldError(("validator",), problem, "")


def verifier_problem(use: VerifierUse, plugins: Plugins) -> str | None:
    if use.name not in plugins.verifiers:
        fix = suggest(use.name, plugins.verifiers) + load_error_hint(plugins)
        return f"the verifier {quoted(use.name)} is unknown. {fix}"
    if problems := verifier_param_errors(plugins, use.name, use.params):
        return f"the verifier {quoted(use.name)} cannot be used: {'; '.join(problems)}"
    return None


def _user_plugins() -> Plugins:
    folder = settings.scenarios_dir(settings.environment())
    return load_plugins([folder] if folder else [])
