"""Training a candidate, and deciding whether it may replace what is live."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cerebrum.brain.examples import Example
from cerebrum.brain.fitting import Course, Model
from cerebrum.knowledge.embedding import Matrix
from cerebrum.payloads.routing_registry import Registry
from cerebrum.spec.problems import quoted

_TRUSTED_SLACK = 0.02
_MOST_SLIPS = 1 / 3
_FEW = 10  # corrections, which one chance slip among the held-out examples should not undo


@dataclass(frozen=True)
class Trial:
    held_out: int
    accuracy: float
    previous_accuracy: float
    model: Model | None = None
    refusal: str | None = None
    warning: str | None = None


def trial(
    registry: Registry,
    live: Sequence[Example],
    candidate: Sequence[Example],
    vectors: Mapping[str, Matrix],
) -> Trial:
    """Both sides are fitted afresh without the held-out examples, so that neither has seen them."""
    taught = list(dict.fromkeys((*live, *candidate)))
    course = Course(registry, taught, vectors)
    own = [True] * (len(course.examples) - len(taught))
    old, new = (np.array(own + [e in side for e in taught]) for side in (set(live), set(candidate)))
    slips, added = course.slips(new), new & ~old
    if (slips & added).sum() > _MOST_SLIPS * added.sum():
        slips &= old  # So many are no accident, and are judged as they stand.
    fit_new, fit_old = new & ~slips, old & ~course.slips(old)
    with_new, with_old = course.held_out(fit_new), course.held_out(fit_old)
    counted = new[with_new[0]]
    after, before = course.right(*with_new)[counted], course.right(*with_old)[counted]
    count = len(after)
    accuracy, previous = (int(right.sum()) / max(count, 1) for right in (after, before))
    # Labels that are wrong in a consistent way would vouch for each other.
    trusted = old[with_new[0]][counted]
    lost = before[trusted].sum() - after[trusted].sum()
    if lost > max(1, _TRUSTED_SLACK * trusted.sum()):
        refusal = f"It gets {lost:,} more of the held-out anchors and earlier examples wrong."
        return Trial(count, accuracy, previous, refusal=refusal)
    if accuracy >= previous:
        doubted = [course.examples[place] for place in np.flatnonzero(slips & added)]
        model = course.model(fit_new, with_new)
        return Trial(count, accuracy, previous, model, warning=_about(doubted))
    if added.sum() <= _FEW:
        warning = "The new examples did not help the matrix, so they hold only word for word."
        return Trial(count, previous, previous, course.model(fit_old, with_old), warning=warning)
    return Trial(count, accuracy, previous, refusal="It does worse on the held-out examples.")


def _about(doubted: Sequence[Example]) -> str | None:
    if not doubted:
        return None
    text, capability, _ = doubted[0]
    return (
        f"New examples that look mislabelled hold only word for word: {len(doubted):,}, "
        f"such as {quoted(text)} for {capability}."
    )
