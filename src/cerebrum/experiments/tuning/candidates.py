"""What tuning runs: the candidate models, and a scenario that asks each of them once."""

from collections.abc import Callable, Sequence

from cerebrum.catalog.entries import Model
from cerebrum.catalog.pricing import worst_case
from cerebrum.errors import ErrorCode, InputError
from cerebrum.experiments.design import VariantSource, scenario_of
from cerebrum.experiments.variants import with_levels
from cerebrum.payloads.plan import AvailableModels
from cerebrum.policy.selection import ModelRequirements, no_model_message, select, usable_models
from cerebrum.policy.transitions import CHECKING_KINDS
from cerebrum.spec.bundle import Bundle
from cerebrum.spec.problems import did_you_mean, quoted, suggest
from cerebrum.spec.scenario import Compute, Level, LlmLevel, ModelConstraint, Scenario, walk

# A cascade skips a model that is down, so tuning does not wait long for one either.
_PATIENCE_S = 20.0


def find_level(scenario: Scenario, level_id: str) -> LlmLevel:
    levels = {level.id: level for level in walk(scenario.levels) if isinstance(level, LlmLevel)}
    if level_id not in levels:
        fix = suggest(level_id, list(levels)) if levels else ""
        message = f"'{scenario.id}' has no `llm` level {quoted(level_id)}. {fix}"
        raise InputError(ErrorCode.INVALID_INPUT, message.strip())
    return levels[level_id]


def later_checks(scenario: Scenario, level: LlmLevel) -> list[str]:
    """Return the later levels whose verifiers send the work back to this one."""
    author, found = None, []
    for each in scenario.levels:
        target = each.retry_from or (author if each.kind == "verify" else None)
        if target == level.id != each.id and each.on_fail == "retry":
            found.append(each.id)
        if each.kind not in CHECKING_KINDS and (each.kind == "llm" or author is None):
            author = each.id
    return found


def choose_candidates(
    level: LlmLevel,
    named: Sequence[str],
    available: AvailableModels,
    compute: Compute,
    note: Callable[[str], None],
) -> list[str]:
    """Return the named models, or else the usable ones that the level allows, cheapest first."""
    needs = ModelRequirements(compute)
    if named:
        return [_check_named(level, name, needs, available) for name in dict.fromkeys(named)]
    models = sorted(usable_models(level, needs, available), key=_price)
    if not models:
        whole = level.model_copy(update={"model_constraint": _constraint(level, cascade=[])})
        message = no_model_message(level, select(whole, needs, available))
        raise InputError(ErrorCode.NO_MODEL, message)
    constraint = level.model_constraint
    listed = {*constraint.cascade, *(constraint.allow or ())}
    # Weights are a large download, and slow on most machines.
    kept = [model for model in models if model.weights is None or model.id in listed]
    kept = kept if len(kept) > 1 else models
    if left_out := [model.id for model in models if model not in kept]:
        note(f"Left out, as local weights are a large download: {', '.join(left_out)}.")
    if len(kept) == 1:
        note(f"Only {kept[0].id} can run '{level.id}' as it stands. Name others with --model.")
    else:
        note(f"Measuring {', '.join(model.id for model in kept)}. Choose others with --model.")
    return [model.id for model in kept]


def _check_named(
    level: LlmLevel, name: str, needs: ModelRequirements, available: AvailableModels
) -> str:
    known = [model.id for model in available.models]
    if name not in known:
        fix = did_you_mean(name, known) or "`cerebrum models` lists them."
        raise InputError(ErrorCode.NO_MODEL, f"The catalog has no model {quoted(name)}. {fix}")
    alone = _constraint(level, cascade=[name], allow=None)
    chosen = select(level.model_copy(update={"model_constraint": alone}), needs, available)
    if not chosen.candidates:
        message = f"{name} cannot run level '{level.id}': {chosen.excluded[name]}."
        raise InputError(ErrorCode.NO_MODEL, message)
    return name


def _constraint(level: LlmLevel, **changes: object) -> object:
    return level.model_constraint.model_copy(update=changes)


def _price(model: Model) -> tuple[int, str]:
    return worst_case(model.price, 4_000, 1_000), model.id


def without_constraint(bundle: Bundle, level_id: str) -> Bundle:
    """Drop what `--write` changes, so that the written file is still the same experiment."""

    def change(level: Level) -> Level:
        changes = {"model_constraint": ModelConstraint()} if level.id == level_id else {}
        return level.model_copy(update=changes)

    return with_levels(bundle, [bundle.root], change)


def tuning_variants(bundle: Bundle, level_id: str, models: Sequence[str]) -> list[VariantSource]:
    """Return a variant for each model, in which it answers once.

    An answer that the level's verifiers refuse is let through to the scorers. That is the only way
    to learn whether the verifiers refuse the wrong ones.
    """
    scenario = scenario_of(bundle)
    checks = later_checks(scenario, find_level(scenario, level_id))

    def change(level: Level) -> Level:
        if level.id != level_id and level.id not in checks:
            return level
        uses = [
            use if use.on_fail == "continue" else use.model_copy(update={"on_fail": None})
            for use in level.verifiers
        ]
        own = {"on_fail": "continue", "patience_s": min(level.patience_s, _PATIENCE_S)}
        changes = own if level.id == level_id else {"on_fail": "abort"}
        return level.model_copy(update={**changes, "verifiers": uses})

    once = with_levels(bundle, [bundle.root], change)
    return [VariantSource(model, once, model, level_id) for model in models]
