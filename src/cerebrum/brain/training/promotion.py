"""Train a candidate model, and decide whether it may replace the live one."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cerebrum.brain.examples import Example, text_key
from cerebrum.brain.training.model import RouterModel, TrainingSet
from cerebrum.knowledge.embedding import Matrix
from cerebrum.spec.capabilities import CapabilityRegistry
from cerebrum.spec.problems import quoted

_TRUSTED_SLACK = 0.02
_MAX_NOISE = 1 / 3
# A batch this small is not rejected over one chance error on held-out examples.
_FEW_CORRECTIONS = 10


@dataclass(frozen=True)
class CandidateResult:
    held_out: int
    accuracy: float
    previous_accuracy: float
    model: RouterModel | None = None
    rejection: str | None = None
    warning: str | None = None


def evaluate_candidate(
    registry: CapabilityRegistry,
    live: Sequence[Example],
    candidate: Sequence[Example],
    vectors: Mapping[str, Matrix],
    rewards: Sequence[Example] | None = None,
) -> CandidateResult:
    """Compare the candidate with what is live. Both are fitted without the held-out examples.

    It must do no worse. Given the new `rewards`, repeats included, it must also show a gain.
    """
    extra = list(dict.fromkeys((*live, *candidate)))
    dataset = TrainingSet(registry, extra, vectors)
    shared = [True] * (len(dataset.examples) - len(extra))
    old, new = (
        np.array(shared + [e in side for e in extra]) for side in (set(live), set(candidate))
    )
    fit_old = old & ~dataset.mislabelled(old)
    with_old = dataset.held_out(fit_old)
    if (ignored := dataset.ignored_outcomes(with_old, fit_old)).any():
        old, new = old & ~ignored, new & ~ignored
        fit_old = old & ~dataset.mislabelled(old)
        with_old = dataset.held_out(fit_old)
    noisy, added = dataset.mislabelled(new), new & ~old
    if (noisy & added).sum() > _MAX_NOISE * added.sum():
        noisy &= old  # Too many to be accidents, so keep them and let the comparison decide.
    fit_new = new & ~noisy
    with_new = dataset.held_out(fit_new)
    counted = new[with_new[0]]
    after, before = dataset.correct(*with_new)[counted], dataset.correct(*with_old)[counted]
    count = len(after)
    accuracy, previous = (int(right.sum()) / max(count, 1) for right in (after, before))
    # Check the earlier examples alone: consistently wrong new labels would confirm each other.
    trusted = old[with_new[0]][counted]
    lost = before[trusted].sum() - after[trusted].sum()
    if lost > max(1, _TRUSTED_SLACK * trusted.sum()):
        rejection = f"It gets {lost:,} more of the held-out anchors and earlier examples wrong."
        return CandidateResult(count, accuracy, previous, rejection=rejection)

    is_better, is_better_verbatim = accuracy >= previous, added.sum() <= _FEW_CORRECTIONS
    model = dataset.model(fit_new, with_new)
    if rewards is not None:
        live_model = dataset.model(fit_old, with_old)
        was_right = dataset.decided(*with_old, live_model.threshold)[counted]
        is_right = dataset.decided(*with_new, model.threshold)[counted]
        repeats = _count_repeats(dataset.missed(live_model, added), rewards)
        wins, losses = int((is_right & ~was_right).sum()), int((was_right & ~is_right).sum())
        is_better &= _is_gain(wins + repeats, losses)
        is_better_verbatim = _is_gain(repeats, 0)
    if is_better:
        suspects = [dataset.examples[index] for index in np.flatnonzero(noisy & added)]
        return CandidateResult(count, accuracy, previous, model, warning=_noise_warning(suspects))
    if is_better_verbatim:
        warning = "The new examples did not help the matrix, so they hold only word for word."
        model = dataset.model(fit_old, with_old)
        return CandidateResult(count, previous, previous, model, warning=warning)
    outcome = "does worse" if accuracy < previous else "shows no gain"
    rejection = f"It {outcome} on the held-out examples."
    return CandidateResult(count, accuracy, previous, rejection=rejection)


def _is_gain(wins: int, losses: int) -> bool:
    """Whether wins exceed losses by more than one standard deviation of a fair coin's."""
    return wins - losses > math.sqrt(wins + losses)


def _count_repeats(missed: Sequence[Example], rewards: Sequence[Example]) -> int:
    """Count the rewards that repeat a request which the live model gets wrong. Each is a win."""

    def key(example: Example) -> object:
        return text_key(example.text), example.capability, example.weight > 0

    counts = Counter(map(key, rewards))
    return sum(
        max(0, counts[key(example)] - 1) for example in missed if example.decides_exact_repeats
    )


def _noise_warning(suspects: Sequence[Example]) -> str | None:
    if not suspects:
        return None
    text, capability, *_ = suspects[0]
    return (
        f"New examples that look mislabelled hold only word for word: {len(suspects):,}, "
        f"such as {quoted(text)} for {capability}."
    )
