"""Which tiers an escalation lifts `llm` levels to, under `escalation_lifts`.

A lift is a lowest tier, worked out from the tier on which the level really ran. A count of steps
would go wrong when a `compute` template gives the level another band after the escalation.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from cerebrum.catalog.entries import Model, Tier
from cerebrum.payloads.budget import Amount
from cerebrum.payloads.plan import AvailableModels
from cerebrum.payloads.state.levels import AttemptCounters
from cerebrum.policy import call_budget
from cerebrum.policy.selection import TIERS, ModelRequirements, is_below, usable_models
from cerebrum.spec.scenario import Compute, Level, LlmLevel, Scenario, walk


@dataclass(frozen=True)
class Lifts:
    floors: dict[str, Tier] = field(default_factory=dict)
    """The new lowest tier of each level that goes up."""
    too_costly: list[str] = field(default_factory=list)
    """The levels that could go up, if the budget that is left could pay for it."""


def liftable_levels(scenario: Scenario, names: Sequence[str]) -> list[LlmLevel]:
    """Return the named `llm` levels, and those inside named aggregators, except cascades."""
    named = (level for level in walk(scenario.levels) if level.id in names)
    inside = {level.id: level for level in walk(list(named)) if isinstance(level, LlmLevel)}
    return [level for level in inside.values() if not level.model_constraint.cascade]


def floor_of(level_id: str, tallies: Mapping[str, AttemptCounters]) -> Tier | None:
    return highest(counters.floors.get(level_id) for counters in tallies.values())


def highest(tiers: Iterable[Tier | None]) -> Tier | None:
    return max(filter(None, tiers), key=TIERS.index, default=None)


def next_lifts(
    levels: Sequence[LlmLevel],
    failed: Level,
    tallies: Mapping[str, AttemptCounters],
    available: AvailableModels,
    compute: Compute,
    left: Amount,
) -> Lifts:
    """Lift each level one tier above its last. `failed` is the level whose work was refused.

    A level that has not run starts above the work that failed, or as high as it can. One that has
    not run since its last lift stays there, so that it skips no tier.
    """
    ran = {name: tier for counters in tallies.values() for name, tier in counters.tiers.items()}
    failed_on = highest(ran.get(level.id) for level in walk([failed]))
    failed_on = failed_on or highest(ran.get(level.id) for level in levels)
    lifts = Lifts()
    for level in levels:
        if (last := ran.get(level.id) or failed_on) is None:
            continue
        models = usable_models(level, ModelRequirements(compute), available)
        stronger = [model for model in models if is_below(last, model.tier)]
        if not stronger and level.id not in ran:
            top = highest(model.tier for model in models)
            stronger = [model for model in models if model.tier == top]
        floor = floor_of(level.id, tallies)
        if floor and not all(is_below(floor, model.tier) for model in stronger):
            continue
        tiers = [model.tier for model in stronger if _can_pay(level, model, left)]
        if highest(tiers) not in (None, "free"):
            lifts.floors[level.id] = min(tiers, key=TIERS.index)
        elif stronger and not tiers:
            lifts.too_costly.append(level.id)
    # A level behind a `when` may never run in this job, so naming it would only confuse.
    return Lifts(
        lifts.floors, [name for name in lifts.too_costly if name in ran] or lifts.too_costly
    )


def _can_pay(level: LlmLevel, model: Model, left: Amount) -> bool:
    """Whether one modest call fits. The prompt is not known yet, so it counts as the reply does."""
    cap = call_budget.output_cap(model, level.max_output_tokens)
    tokens = min(cap, call_budget.AMPLE_OUTPUT_TOKENS)
    return call_budget.reservation(model, tokens, tokens).within(left)
