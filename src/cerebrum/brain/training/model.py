"""Fit the router's model to examples: its matrix, its threshold and its held-out scores."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from cerebrum.brain.examples import Example, digest, from_registry, phrases, text_key
from cerebrum.brain.router import classifier
from cerebrum.brain.router.classifier import Mask
from cerebrum.brain.training import label_noise
from cerebrum.brain.training.off_topic import OFF_TOPIC
from cerebrum.knowledge.embedding import Matrix
from cerebrum.spec.capabilities import CapabilityRegistry

HeldOut = tuple[NDArray[np.intp], Matrix]

_FOLDS = 5
_ENOUGH_HELD_OUT = 2_500
_DECLINED_IN_SCOPE = (0.03, 0.05)
# The first guess's weight, in held-out examples. One unusual anchor must not lower the threshold.
_PRIOR_UP, _PRIOR_DOWN = 10, 100
_DEVIATIONS = (1, 2, 6)
_MAX_THRESHOLD = 0.9
_TYPICAL = 0.25  # A quantile of the held-out examples' scores.


@dataclass(frozen=True)
class RouterModel:
    capabilities: list[str]
    centre: Matrix
    rows: Matrix
    threshold: float

    def scores(self, vectors: Matrix) -> Matrix:
        return classifier.unit(vectors - self.centre) @ self.rows.T


def texts_to_embed(registry: CapabilityRegistry, extra: Sequence[Example] = ()) -> list[str]:
    examples = (*from_registry(registry), *extra)
    return list(dict.fromkeys((*OFF_TOPIC, *(example.text for example in examples))))


class TrainingSet:
    """The registry's phrases followed by the user's examples, embedded and split into folds."""

    def __init__(
        self, registry: CapabilityRegistry, extra: Sequence[Example], vectors: Mapping[str, Matrix]
    ) -> None:
        entries = registry.enabled
        self.capabilities = list(entries)
        self.examples = [*from_registry(registry), *extra]
        rows = {name: row for row, name in enumerate([*entries, None])}
        raw = np.stack([vectors[example.text] for example in self.examples])
        off_topic = np.stack([vectors[text] for text in OFF_TOPIC])
        self._trusted = np.arange(len(raw)) < len(raw) - len(extra)
        # Subtract the mean: it carries no signal, and with some embedders it is most of a vector.
        self._centre = np.vstack([raw[self._trusted], off_topic]).mean(axis=0)
        self._off_topic = classifier.unit(off_topic - self._centre)
        self.data = classifier.LabelledVectors(
            classifier.unit(raw - self._centre),
            np.array([rows[example.capability] for example in self.examples]),
            np.array([example.weight for example in self.examples], np.float32).clip(-1, 1),
            np.array([int(digest(example.text)[:7], 16) for example in self.examples]),
            len(entries),
        )
        descriptions = {phrases(entry)[0] for entry in entries.values()}
        self._folds = _assign_folds(self.examples, descriptions)

    def mislabelled(self, among: Mask) -> Mask:
        """Return which of the user's examples look mislabelled."""
        mask = np.zeros_like(among)
        mask[among] = label_noise.find_mislabelled(self.data[among], self._trusted[among])
        return mask

    def ignored_outcomes(self, held_out: HeldOut, using: Mask) -> Mask:
        """Return the negative outcomes that probably mean "not now" or bad data, not a misroute.

        Those are of an anchor, or of a request that scores as high as most right ones do.
        """
        indices, scores = held_out
        sure = classifier.confidence(scores)
        right = (using & self.data.in_scope)[indices]
        is_typical = np.ones(len(self.examples), np.bool_)
        if right.any():
            is_typical[indices] = sure >= np.quantile(sure[right], _TYPICAL)
        anchors = {(text_key(e.text), e.capability) for e in compress(self.examples, self._trusted)}
        return np.array(
            [
                e.is_automatic
                and e.weight < 0
                and (
                    (typical and not e.decides_exact_repeats)
                    or (text_key(e.text), e.capability) in anchors
                )
                for e, typical in zip(self.examples, is_typical, strict=True)
            ]
        )

    def held_out(self, using: Mask) -> HeldOut:
        """Return the indices of held-out examples, and their scores from a fit without them."""
        indices, scores = [np.zeros(0, np.intp)], [np.zeros((0, self.data.size), np.float32)]
        for fold in self._fold_masks():
            rows = classifier.fit(self.data[~fold & using])
            indices.append(np.flatnonzero(fold))
            scores.append(self.data.vectors[fold] @ rows.T)
        return np.concatenate(indices), np.vstack(scores)

    def correct(self, indices: NDArray[np.intp], scores: Matrix) -> Mask:
        """Return, for each example, whether its best score agrees with its label."""
        data = self.data[indices]
        best = np.where(
            data.in_scope, scores.argmax(1), classifier.with_decline_column(scores).argmax(1)
        )
        agrees: Mask = (best == data.labels) == (data.weights > 0)
        return agrees

    def decided(self, indices: NDArray[np.intp], scores: Matrix, threshold: float) -> Mask:
        """Return, for each example, whether the choice at this threshold agrees with its label."""
        data = self.data[indices]
        chosen = np.where(classifier.confidence(scores) >= threshold, scores.argmax(1), data.size)
        agrees: Mask = (chosen == data.labels) == (data.weights > 0)
        return agrees

    def missed(self, model: RouterModel, among: Mask) -> list[Example]:
        """Return the examples that the model's choice disagrees with."""
        indices = np.flatnonzero(among)
        agrees = self.decided(indices, self.data.vectors[indices] @ model.rows.T, model.threshold)
        return [self.examples[index] for index in indices[~agrees]]

    def model(self, using: Mask, held_out: HeldOut) -> RouterModel:
        indices, scores = held_out
        rows = classifier.fit(self.data[using])
        counted = (using & self.data.in_scope)[indices]
        in_scope, correct = classifier.confidence(scores[counted]), self.correct(*held_out)[counted]
        off_topic = classifier.confidence(self._off_topic @ rows.T)
        cutoff = choose_threshold(in_scope, correct, off_topic, len(self._centre))
        return RouterModel(self.capabilities, self._centre, rows, cutoff)

    def _fold_masks(self) -> Iterator[Mask]:
        for number in range(_FOLDS):
            if (fold := self._folds == number).any():
                yield fold
            if np.isin(self._folds, range(number + 1)).sum() >= _ENOUGH_HELD_OUT:
                return


def fit_registry(registry: CapabilityRegistry, vectors: Mapping[str, Matrix]) -> RouterModel:
    dataset = TrainingSet(registry, [], vectors)
    everything = np.ones(len(dataset.examples), np.bool_)
    return dataset.model(everything, dataset.held_out(everything))


def choose_threshold(in_scope: Matrix, correct: Mask, off_topic: Matrix, width: int) -> float:
    """Return the score that declines about as many held-out requests as the matrix gets wrong.

    The off-topic scores give the first guess, and the bounds. The floor holds when anchors have
    little in common, and the ceiling when they are more alike than real requests will be.
    """
    # Use the lower quantiles, as a registry may really serve some of the off-topic phrases.
    low, middle = np.quantile(off_topic, [0.16, 0.5])
    deviation = max(middle - low, off_topic.std() / 2)
    unrelated = min(3 / width**0.5, 0.25)  # the similarity of two random vectors
    floor, guess, ceiling = (max(middle + n * deviation, unrelated) for n in _DEVIATIONS)
    if count := len(in_scope):
        share = np.clip(1 - correct.mean(), *_DECLINED_IN_SCOPE)
        observed = np.clip(np.quantile(in_scope, share), floor, ceiling)
        prior = _PRIOR_UP if observed > guess else _PRIOR_DOWN
        guess += (observed - guess) * count / (count + prior)
    return min(float(guess), _MAX_THRESHOLD)


def _assign_folds(examples: Sequence[Example], never: set[str]) -> NDArray[np.intp]:
    """Return each example's fold, spread evenly within a capability. Texts in `never` get -1."""
    texts = sorted({(e.capability or "", digest(e.text), e.text) for e in examples})
    folds = {text: n % _FOLDS for n, (*_, text) in enumerate(texts) if text not in never}
    return np.array([folds.get(example.text, -1) for example in examples])
