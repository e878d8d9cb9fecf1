"""Which models a level may use, in the order they are tried."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cerebrum.models.entries import Model
from cerebrum.models.patterns import matches
from cerebrum.spec.scenario import Compute, LlmLevel


@dataclass(frozen=True)
class Selection:
    candidates: list[Model]
    excluded: dict[str, str]


def select(
    level: LlmLevel, compute: Compute, models: Sequence[Model], unusable: Mapping[str, str]
) -> Selection:
    constraint = level.model_constraint
    allow = ["*"] if constraint.allow is None else constraint.allow
    fallback = constraint.fallback if constraint.fallback_outside_allow else []
    first: list[Model] = []
    second: list[Model] = []
    excluded = {}
    for model in sorted(models, key=lambda model: -model.strength):
        allowed = any(matches(pattern, model) for pattern in allow)
        if not allowed and not any(matches(pattern, model) for pattern in fallback):
            excluded[model.id] = "not in the level's model_constraint"
        elif reason := _unfit(level, compute, model) or unusable.get(model.id):
            excluded[model.id] = reason
        else:
            (first if allowed else second).append(model)
    return Selection(first + second, excluded)


def _unfit(level: LlmLevel, compute: Compute, model: Model) -> str | None:
    needs = level.model_constraint
    if "free" in (compute, level.compute) and model.tier != "free":
        return "paid, and compute is free"
    if lacking := [name for name in needs.require_features if name not in model.features]:
        return f"lacks {', '.join(lacking)}"
    if model.context_tokens < needs.min_context_tokens:
        return f"context is under {needs.min_context_tokens} tokens"
    if model.strength < needs.min_strength:
        return f"strength is under {needs.min_strength}"
    return None


def why_none(level: LlmLevel, selection: Selection) -> str:
    by_reason: dict[str, list[str]] = {}
    for model_id, reason in selection.excluded.items():
        by_reason.setdefault(reason, []).append(model_id)
    reasons = "".join(f"\n  {', '.join(ids)}: {reason}" for reason, ids in by_reason.items())
    return f"No model can run level '{level.id}'.{reasons}"
