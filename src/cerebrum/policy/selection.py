"""Which models a level may use, in the order they are tried. Capability comes before cost."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from pydantic import BaseModel

from cerebrum.models.entries import Model, Tier
from cerebrum.models.patterns import matches
from cerebrum.models.pricing import worst_case
from cerebrum.spec.scenario import Compute, LlmLevel, Role

TIERS: tuple[Tier, ...] = get_args(Tier)
COMPUTES: tuple[Compute, ...] = get_args(Compute)
ROLES: tuple[Role, ...] = get_args(Role)

Band = dict[Literal[Role, "default"], Tier]
_NOT_ALLOWED = "not in the level's model_constraint"


class Offer(BaseModel):
    """The models of one deployment, as they stood when a job started."""

    models: list[Model]
    unusable: dict[str, str]
    """Why a model cannot be used, by id: a missing key, or the team controls."""
    defaults: list[str]
    """Each provider's default model."""
    bands: dict[Compute, Band]

    def band(self, compute: Compute, role: Role) -> Tier:
        return self.bands[compute].get(role) or self.bands[compute]["default"]


@dataclass(frozen=True)
class Casting:
    """A level's role and compute, once its templates are filled in."""

    job_compute: Compute
    role: Role = "executor"
    compute: Compute | None = None
    lift: int = 0
    """How many tiers escalation has raised it by."""

    @property
    def lowered(self) -> Compute:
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


def select(level: LlmLevel, casting: Casting, offer: Offer, min_context: int = 0) -> Selection:
    constraint = level.model_constraint
    allow = ["*"] if constraint.allow is None else constraint.allow
    outside = constraint.fallback if constraint.fallback_outside_allow else []

    excluded = {}
    for model in offer.models:
        if not _matching([*allow, *outside], [model]):
            excluded[model.id] = _NOT_ALLOWED
        elif reason := _unfit(level, casting, model, min_context) or offer.unusable.get(model.id):
            excluded[model.id] = reason
    fit = sorted((m for m in offer.models if m.id not in excluded), key=lambda m: -m.strength)
    allowed = _matching(allow, fit)

    band = offer.band(casting.lowered, casting.role)
    tier = _nearest(band, allowed)
    lift = casting.lift if allowed else 0
    for _ in range(lift):
        band = tier = _above(tier, allowed) or tier
    order = [
        *(model for model in allowed if model.tier == tier),
        *(model for model in allowed if model.id in allow),
        *(model for model in allowed if band == "free" and model.tier == "cheap"),
    ]
    defaults = [model for model in allowed if model.id in offer.defaults]
    fallbacks = []
    for pattern in constraint.fallback:
        named = _matching([pattern], fit)
        fallbacks += [model for model in named if model.tier == _nearest(band, named)]
    order += fallbacks + defaults if constraint.allow is None else defaults + fallbacks
    if lift:  # An escalated level never leaves `allow`, and never goes back down.
        order = [m for m in order if m in allowed and TIERS.index(m.tier) >= TIERS.index(tier)]

    chosen = {model.id: model for model in order}
    excluded |= {m.id: f"{m.tier} is outside the band" for m in fit if m.id not in chosen}
    note = None
    if order and order[0].tier != band:
        note = f"No {band} model can run this level, so it uses the {order[0].tier} tier."
    return Selection(band, list(chosen.values()), excluded, _above(tier, allowed) is not None, note)


def why_none(level: LlmLevel, selection: Selection) -> str:
    by_reason: dict[str, list[str]] = {}
    for model_id, reason in selection.excluded.items():
        by_reason.setdefault(reason, []).append(model_id)
    by_reason.pop(_NOT_ALLOWED, None)
    reasons = "".join(f"\n  {reason}: {_some(ids)}" for reason, ids in by_reason.items())
    nothing_matches = " Its model_constraint matches nothing in the catalog."
    return f"No model can run level '{level.id}'.{reasons or nothing_matches}"


def _some(ids: list[str]) -> str:
    return ", ".join(ids[:3]) + (f" and {len(ids) - 3} more" if len(ids) > 3 else "")


def _matching(patterns: Sequence[str], models: Iterable[Model]) -> list[Model]:
    return [model for model in models if any(matches(pattern, model) for pattern in patterns)]


def _nearest(band: Tier, models: Sequence[Model]) -> Tier:
    """The band itself if it has a model. Of two tiers equally near, the cheaper."""
    present = [tier for tier in TIERS if any(model.tier == tier for model in models)]
    return min(present, key=lambda tier: abs(TIERS.index(tier) - TIERS.index(band)), default=band)


def _above(tier: Tier, models: Sequence[Model]) -> Tier | None:
    higher = TIERS[TIERS.index(tier) + 1 :]
    return next((tier for tier in higher if any(model.tier == tier for model in models)), None)


def _unfit(level: LlmLevel, casting: Casting, model: Model, min_context: int) -> str | None:
    needs = level.model_constraint
    features = [*needs.require_features, *(["tools"] if level.tools else [])]
    context = max(min_context, needs.min_context_tokens)
    if casting.job_compute == "free" and (model.tier != "free" or worst_case(model.price, 1, 1)):
        return "paid, and the job's compute is free"
    if lacking := [name for name in features if name not in model.features]:
        return f"lacks {', '.join(lacking)}"
    if model.context_tokens < context:
        return f"context is under {context:,} tokens"
    if model.strength < needs.min_strength:
        return f"strength is under {needs.min_strength}"
    return None
