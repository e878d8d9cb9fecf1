"""Checks on `cascade` and `escalation_lifts` that need no catalog."""

import re

from cerebrum.spec.paths import KeyPath
from cerebrum.spec.problems import quoted
from cerebrum.spec.scenario import LlmLevel, walk
from cerebrum.spec.validation.draft import Draft, LocatedLevel

_MODEL_ID = re.compile(r"(?!free:|paid:)[^:\s*?]+:[^\s*?]+")


def check_cascade(draft: Draft, level_loc: KeyPath, level: LlmLevel) -> None:
    constraint, loc = level.model_constraint, (*level_loc, "model_constraint")
    for index, name in enumerate(constraint.cascade):
        at = (*loc, "cascade", index)
        if not _MODEL_ID.fullmatch(name):
            fix = (
                "A cascade takes no patterns. Write '<provider>:<model>', as in `cerebrum models`."
            )
            draft.report(at, f"{quoted(name)} is not a model's id", fix)
        elif name in constraint.cascade[:index]:
            draft.report(at, f"{quoted(name)} is in the cascade twice", "Name each model once.")
    if not constraint.cascade:
        return
    if constraint.fallback:
        message = f"'{level.id}' has both cascade and fallback"
        draft.report((*loc, "fallback"), message, "Put those models at the end of the cascade.")
    if "max_retries" in level.model_fields_set and level.retry_from in (None, level.id):
        message = f"max_retries does nothing, as the cascade of '{level.id}' tries each model once"
        draft.report((*level_loc, "max_retries"), message, "Remove it.", "warning")
    if len(constraint.cascade) > 1 and draft.is_intact(level_loc) and not _is_checked(draft, level):
        message = f"nothing verifies '{level.id}', so its cascade's first answer always passes"
        draft.report((*loc, "cascade"), message, "Give the level a verifier.", "warning")


def _is_checked(draft: Draft, level: LlmLevel) -> bool:
    later = draft.scenario.levels[draft.positions.get(level.id, len(draft.positions)) + 1 :]
    return (
        level.output_schema is not None
        or any(use.on_fail != "continue" for use in level.verifiers)
        or any(
            other.retry_from == level.id or (other.kind == "verify" and not other.retry_from)
            for other in later
        )
    )


def check_lifts(draft: Draft, located: LocatedLevel) -> None:
    level, loc = located.level, (*located.loc, "escalation_lifts")
    if level.escalation_lifts and located.parents:
        message = f"'{level.id}' is inside an aggregator, so it cannot have escalation_lifts"
        draft.report(loc, message, f"Put it on '{located.parents[0].id}'.")
        return
    for index, name in enumerate(level.escalation_lifts):
        if (named := draft.by_id.get(name)) is None:
            if unknown := draft.unknown_level(name):
                draft.report((*loc, index), f"{unknown[0]} in 'escalation_lifts'", unknown[1])
            continue
        inside = [each for each in walk([named.level]) if isinstance(each, LlmLevel)]
        if not inside:
            message = f"escalation_lifts names '{name}', which asks no model"
            draft.report((*loc, index), message, "Name an llm level, or an aggregator with some.")
        elif all(each.model_constraint.cascade for each in inside):
            message = f"escalation_lifts cannot lift '{name}', whose models are a cascade"
            draft.report((*loc, index), message, "Remove it from the list.", "warning")
