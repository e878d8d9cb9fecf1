"""Training a candidate, and deciding whether it may replace what is live."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cerebrum.brain.examples import Example
from cerebrum.brain.fitting import Course, Model
from cerebrum.knowledge.embedding import Matrix
from cerebrum.payloads.routing_registry import Registry

_TRUSTED_SLACK = 0.02


@dataclass(frozen=True)
class Trial:
    held_out: int
    accuracy: float
    previous_accuracy: float
    model: Model | None = None
    refusal: str | None = None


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
    held_out = course.held_out(new)
    counted = new[held_out[0]]
    after, before = course.right(*held_out)[counted], course.right(*course.held_out(old))[counted]
    count = len(after)
    figures = (count, int(after.sum()) / max(count, 1), int(before.sum()) / max(count, 1))
    if after.sum() < before.sum():
        return Trial(*figures, refusal="It does worse on the held-out examples.")
    # Labels that are wrong in a consistent way would vouch for each other.
    trusted = old[held_out[0]][counted]
    if (lost := before[trusted].sum() - after[trusted].sum()) > max(
        1, _TRUSTED_SLACK * trusted.sum()
    ):
        refusal = f"It gets {lost:,} more of the held-out anchors and earlier examples wrong."
        return Trial(*figures, refusal=refusal)
    return Trial(*figures, model=course.model(new, held_out))
