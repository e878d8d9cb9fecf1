"""Selecting the models that a level may use, in the order they are tried. Needs outrank cost."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, get_args

from cerebrum.catalog.entries import Model, Tier
from cerebrum.catalog.patterns import matches
from cerebrum.catalog.pricing import worst_case
from cerebrum.payloads.plan import AvailableModels
from cerebrum.spec.problems import did_you_mean, quoted
from cerebrum.spec.scenario import Compute, LlmLevel, Role

if TYPE_CHECKING:
    from cerebrum.payloads.messages import FilePart

TIERS: tuple[Tier, ...] = get_args(Tier)
COMPUTES: tuple[Compute, ...] = get_args(Compute)
ROLES: tuple[Role, ...] = get_args(Role)

_NOT_ALLOWED = "not in the level's model_constraint"


@dataclass(frozen=True)
class ModelRequirements:
    """A level's role and compute, once its templates are filled in, and its files."""

    job_compute: Compute
    role: Role = "executor"
    compute: Compute | None = None
    lift: int = 0
    """How many tiers escalation has raised it by."""
    files: tuple[FilePart, ...] = ()
    """The files that the model must be able to take."""
    floor: Tier | None = None
    """The lowest tier that it may use, since a level's `escalation_lifts` lifted it."""

    @property
    def effective_compute(self) -> Compute:
        return min(self.job_compute, self.compute or self.job_compute, key=COMPUTES.index)


@dataclass(frozen=True)
class Selection:
    band: Tier
    """The tier that the role was meant to get."""
    candidates: list[Model]
    excluded: dict[str, str]
    can_lift: bool
    """Whether a stronger tier has a model for this level."""
    note: str | None


def select(
    level: LlmLevel, needs: ModelRequirements, available: AvailableModels, min_context: int = 0
) -> Selection:
    constraint = level.model_constraint
    if constraint.cascade:
        return _select_cascade(level, needs, available, min_context)
    allow = ["*"] if constraint.allow is None else constraint.allow
    outside = constraint.fallback if constraint.fallback_outside_allow else []

    excluded = _exclusions(level, needs, available, [*allow, *outside], min_context)
    fit = sorted((m for m in available.models if m.id not in excluded), key=lambda m: -m.strength)
    allowed = _matching(allow, fit)

    band = available.band(needs.effective_compute, needs.role)
    tier = _nearest_tier(band, allowed)
    lift = needs.lift if allowed else 0
    for _ in range(lift):
        band = tier = _tier_above(tier, allowed) or tier
    floor = needs.floor if allowed else None
    while floor and is_below(tier, floor) and (higher := _tier_above(tier, allowed)):
        band = tier = higher
    order = [
        *(model for model in allowed if model.tier == tier),
        *(model for model in allowed if model.id in allow),
        *(model for model in allowed if band == "free" and model.tier == "cheap"),
    ]
    defaults = [model for model in allowed if model.id in available.defaults]
    fallbacks = []
    for pattern in constraint.fallback:
        named = _matching([pattern], fit)
        fallbacks += [model for model in named if model.tier == _nearest_tier(band, named)]
    order += fallbacks + defaults if constraint.allow is None else defaults + fallbacks
    if lift or floor:  # An escalated level never leaves `allow`, and never goes back down.
        lowest = floor if floor and not lift and is_below(floor, tier) else tier
        order = [m for m in order if m in allowed and not is_below(m.tier, lowest)]

    chosen = {model.id: model for model in order}
    excluded |= {m.id: f"{m.tier} is outside the band" for m in fit if m.id not in chosen}
    note = None
    if order and order[0].tier != band:
        note = f"No {band} model can run this level, so it uses the {order[0].tier} tier."
    can_lift = _tier_above(tier, allowed) is not None
    return Selection(band, list(chosen.values()), excluded, can_lift, note)


def _select_cascade(
    level: LlmLevel, needs: ModelRequirements, available: AvailableModels, min_context: int
) -> Selection:
    """A cascade names its own order, so bands, defaults and lifts do not apply."""
    cascade = level.model_constraint.cascade
    usable = {model.id: model for model in usable_models(level, needs, available, min_context)}
    candidates = [usable[name] for name in cascade if name in usable]
    reasons = _exclusions(level, needs, available, ["*"], min_context)
    excluded = {name: reasons.get(name, _NOT_ALLOWED) for name in cascade if name not in usable}
    band = candidates[0].tier if candidates else available.band(needs.effective_compute, needs.role)
    passed_over = ", ".join(f"{name} ({why})" for name, why in excluded.items())
    note = f"The cascade passes over {passed_over}." if excluded and candidates else None
    return Selection(band, candidates, excluded, can_lift=False, note=note)


def cascade_problems(level: LlmLevel, available: AvailableModels) -> dict[str, str]:
    """Return a message for each model in the level's cascade that it could never use."""
    constraint, problems = level.model_constraint, {}
    for name in constraint.cascade:
        start = f"The cascade of '{level.id}' names {quoted(name)}, which"
        models = [model for model in available.models if model.id == name]
        if not models:
            fix = did_you_mean(name, (model.id for model in available.models))
            problems[name] = f"{start} is not in the catalog. {fix or 'See `cerebrum models`.'}"
        elif constraint.allow is not None and not _matching(constraint.allow, models):
            problems[name] = f"{start} its `allow` leaves out. Change one of the two."
    return problems


def usable_models(
    level: LlmLevel, needs: ModelRequirements, available: AvailableModels, min_context: int = 0
) -> list[Model]:
    """Return the models of every tier that the level's `allow` matches and that can run it."""
    allow = level.model_constraint.allow
    excluded = _exclusions(level, needs, available, ["*"] if allow is None else allow, min_context)
    return [model for model in available.models if model.id not in excluded]


def is_below(tier: Tier, other: Tier) -> bool:
    return TIERS.index(tier) < TIERS.index(other)


def _exclusions(
    level: LlmLevel,
    needs: ModelRequirements,
    available: AvailableModels,
    patterns: Sequence[str],
    min_context: int,
) -> dict[str, str]:
    excluded, unusable = {}, available.unusable
    for model in available.models:
        if not _matching(patterns, [model]):
            excluded[model.id] = _NOT_ALLOWED
        elif reason := _why_unfit(level, needs, model, min_context) or unusable.get(model.id):
            excluded[model.id] = reason
    return excluded


def no_model_message(level: LlmLevel, selection: Selection) -> str:
    by_reason: dict[str, list[str]] = {}
    for model_id, reason in selection.excluded.items():
        by_reason.setdefault(reason, []).append(model_id)
    by_reason.pop(_NOT_ALLOWED, None)
    reasons = "".join(f"\n  {reason}: {_abbreviate(ids)}" for reason, ids in by_reason.items())
    nothing_matches = " Its model_constraint matches nothing in the catalog."
    return f"No model can run level '{level.id}'.{reasons or nothing_matches}"


def _abbreviate(ids: list[str]) -> str:
    return ", ".join(ids[:3]) + (f" and {len(ids) - 3} more" if len(ids) > 3 else "")


def _matching(patterns: Sequence[str], models: Iterable[Model]) -> list[Model]:
    return [model for model in models if any(matches(pattern, model) for pattern in patterns)]


def _nearest_tier(band: Tier, models: Sequence[Model]) -> Tier:
    """Return the band if it has a model, or else the nearest tier, the cheaper one on a tie."""
    present = [tier for tier in TIERS if any(model.tier == tier for model in models)]
    return min(present, key=lambda tier: abs(TIERS.index(tier) - TIERS.index(band)), default=band)


def _tier_above(tier: Tier, models: Sequence[Model]) -> Tier | None:
    higher = TIERS[TIERS.index(tier) + 1 :]
    return next((tier for tier in higher if any(model.tier == tier for model in models)), None)


def _why_unfit(
    level: LlmLevel, needs: ModelRequirements, model: Model, min_context: int
) -> str | None:
    constraint = level.model_constraint
    features = [*constraint.require_features, *(["tools"] if level.tools else [])]
    context = max(min_context, constraint.min_context_tokens)
    if needs.job_compute == "free" and (model.tier != "free" or worst_case(model.price, 1, 1)):
        return "paid, and the job's compute is free"
    if lacking := [name for name in features if name not in model.features]:
        return f"lacks {', '.join(lacking)}"
    if model.context_tokens < context:
        return f"context is under {context:,} tokens"
    if model.strength < constraint.min_strength:
        return f"strength is under {constraint.min_strength}"
    if not needs.files:
        return None
    from cerebrum.policy import attachments  # Slow to import, and a plan's check has no files.

    return attachments.why_unfit(model, needs.files)
