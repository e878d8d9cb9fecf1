"""Train a candidate model, and decide whether it may replace the live one."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cerebrum.brain.examples import Example, text_key
from cerebrum.brain.router.classifier import Mask
from cerebrum.brain.training.model import RouterModel, TrainingSet
from cerebrum.knowledge.embedding import Matrix
from cerebrum.spec.capabilities import CapabilityRegistry
from cerebrum.spec.problems import quoted

_TRUSTED_SLACK = 0.02
_MAX_NOISE = 1 / 3
_FEW_CORRECTIONS = (
    10  # A batch this small is not rejected over one chance error on held-out examples.
)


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
    noisy, added = dataset.mislabelled(new), new & ~old
    if (noisy & added).sum() > _MAX_NOISE * added.sum():
        noisy &= old  # Too many to be accidents, so keep them and let the comparison decide.
    fit_new, fit_old = new & ~noisy, old & ~dataset.mislabelled(old)
    with_new, with_old = dataset.held_out(fit_new), dataset.held_out(fit_old)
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
    if accuracy >= previous:
        suspects = [dataset.examples[index] for index in np.flatnonzero(noisy & added)]
        model = dataset.model(fit_new, with_new)
        if rewards is not None:
            was_right = dataset.decided(*with_old, dataset.model(fit_old, with_old).threshold)
            is_right = dataset.decided(*with_new, model.threshold)
            held_out = [dataset.examples[index] for index in with_new[0][counted]]
            if not _gains(held_out, was_right[counted], is_right[counted], rewards):
                rejection = "It shows no gain on the held-out examples."
                return CandidateResult(count, accuracy, previous, rejection=rejection)
        return CandidateResult(count, accuracy, previous, model, warning=_noise_warning(suspects))
    if rewards is None and added.sum() <= _FEW_CORRECTIONS:
        warning = "The new examples did not help the matrix, so they hold only word for word."
        return CandidateResult(
            count, previous, previous, dataset.model(fit_old, with_old), warning=warning
        )
    return CandidateResult(
        count, accuracy, previous, rejection="It does worse on the held-out examples."
    )


def _gains(
    held_out: Sequence[Example], before: Mask, after: Mask, rewards: Sequence[Example]
) -> bool:
    """Whether wins exceed losses by more than one standard deviation of a fair coin's.

    A repeat of a request that the live model gets wrong is a win too: having seen only its first
    reward, the candidate would have got it right.
    """
    repeats = Counter((text_key(e.text), e.capability, e.weight > 0) for e in rewards)
    wins, losses = int((after & ~before).sum()), int((before & ~after).sum())
    for example, was_right in zip(held_out, before, strict=True):
        if not was_right:
            wins += max(
                0, repeats[text_key(example.text), example.capability, example.weight > 0] - 1
            )
    return wins - losses > math.sqrt(wins + losses)


def _noise_warning(suspects: Sequence[Example]) -> str | None:
    if not suspects:
        return None
    text, capability, *_ = suspects[0]
    return (
        f"New examples that look mislabelled hold only word for word: {len(suspects):,}, "
        f"such as {quoted(text)} for {capability}."
    )
