"""From examples to a model: its matrix, its threshold, and how it does on what it has not seen."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cerebrum.brain import doubts, matrix
from cerebrum.brain.examples import Example, digest, from_registry, phrases
from cerebrum.brain.matrix import Mask
from cerebrum.brain.off_topic import OFF_TOPIC
from cerebrum.knowledge.embedding import Matrix
from cerebrum.payloads.routing_registry import Registry

HeldOut = tuple[NDArray[np.intp], Matrix]

_FOLDS = 5
_ENOUGH_HELD_OUT = 2_500
_DECLINED_IN_SCOPE = (0.03, 0.05)
# Held-out examples that weigh as much as the first guess. One odd anchor must not lower it.
_TO_RAISE, _TO_LOWER = 10, 100
_DEVIATIONS = (1, 2, 6)
_HIGHEST = 0.9


@dataclass(frozen=True)
class Model:
    capabilities: list[str]
    centre: Matrix
    rows: Matrix
    threshold: float

    def scores(self, vectors: Matrix) -> Matrix:
        return matrix.unit(vectors - self.centre) @ self.rows.T


def texts_needed(registry: Registry, taught: Sequence[Example] = ()) -> list[str]:
    examples = (*from_registry(registry), *taught)
    return list(dict.fromkeys((*OFF_TOPIC, *(example.text for example in examples))))


class Course:
    """The registry's phrases, and then the examples taught on top of them."""

    def __init__(
        self, registry: Registry, taught: Sequence[Example], vectors: Mapping[str, Matrix]
    ) -> None:
        entries = registry.enabled
        self.capabilities = list(entries)
        self.examples = [*from_registry(registry), *taught]
        rows = {name: row for row, name in enumerate([*entries, None])}
        raw = np.stack([vectors[example.text] for example in self.examples])
        off_topic = np.stack([vectors[text] for text in OFF_TOPIC])
        self._sure = np.arange(len(raw)) < len(raw) - len(taught)
        # What all requests share says nothing, and with some embedders it is most of a vector.
        self._centre = np.vstack([raw[self._sure], off_topic]).mean(axis=0)
        self._off_topic = matrix.unit(off_topic - self._centre)
        self.data = matrix.Data(
            matrix.unit(raw - self._centre),
            np.array([rows[example.capability] for example in self.examples]),
            np.array([example.weight for example in self.examples], np.float32),
            np.array([int(digest(example.text)[:7], 16) for example in self.examples]),
            len(entries),
        )
        self._folds = _dealt(self.examples, {phrases(entry)[0] for entry in entries.values()})

    def slips(self, among: Mask) -> Mask:
        """The taught examples that look mislabelled."""
        found = np.zeros_like(among)
        found[among] = doubts.slips(self.data[among], self._sure[among])
        return found

    def held_out(self, using: Mask) -> HeldOut:
        """Some examples' places, and their scores from a matrix that was fitted without them."""
        places, scores = [np.zeros(0, np.intp)], [np.zeros((0, self.data.size), np.float32)]
        for fold in self._masks():
            rows = matrix.fit(self.data[~fold & using])
            places.append(np.flatnonzero(fold))
            scores.append(self.data.vectors[fold] @ rows.T)
        return np.concatenate(places), np.vstack(scores)

    def right(self, places: NDArray[np.intp], scores: Matrix) -> Mask:
        """For each example, whether the best of its scores agrees with it."""
        data = self.data[places]
        best = np.where(data.in_scope, scores.argmax(1), matrix.with_none(scores).argmax(1))
        agrees: Mask = (best == data.labels) == (data.weights > 0)
        return agrees

    def model(self, using: Mask, held_out: HeldOut) -> Model:
        places, scores = held_out
        rows = matrix.fit(self.data[using])
        counted = (using & self.data.in_scope)[places]
        in_scope, right = matrix.confidence(scores[counted]), self.right(*held_out)[counted]
        off_topic = matrix.confidence(self._off_topic @ rows.T)
        least = threshold(in_scope, right, off_topic, len(self._centre))
        return Model(self.capabilities, self._centre, rows, least)

    def _masks(self) -> Iterator[Mask]:
        for number in range(_FOLDS):
            if (fold := self._folds == number).any():
                yield fold
            if np.isin(self._folds, range(number + 1)).sum() >= _ENOUGH_HELD_OUT:
                return


def fit_registry(registry: Registry, vectors: Mapping[str, Matrix]) -> Model:
    course = Course(registry, [], vectors)
    everything = np.ones(len(course.examples), np.bool_)
    return course.model(everything, course.held_out(everything))


def threshold(in_scope: Matrix, right: Mask, off_topic: Matrix, width: int) -> float:
    """The score that declines about as many held-out requests as the matrix gets wrong.

    The off-topic scores give the first guess, and the bounds. The floor holds when anchors have
    little in common, and the ceiling when they are more alike than real requests will be.
    """
    # From the lower side, as a registry may really serve some of the off-topic phrases.
    low, middle = np.quantile(off_topic, [0.16, 0.5])
    deviation = max(middle - low, off_topic.std() / 2)
    unrelated = min(3 / width**0.5, 0.25)  # what two random directions can reach
    floor, guess, ceiling = (max(middle + n * deviation, unrelated) for n in _DEVIATIONS)
    if count := len(in_scope):
        share = np.clip(1 - right.mean(), *_DECLINED_IN_SCOPE)
        wanted = np.clip(np.quantile(in_scope, share), floor, ceiling)
        guess += (wanted - guess) * count / (count + (_TO_RAISE if wanted > guess else _TO_LOWER))
    return min(float(guess), _HIGHEST)


def _dealt(examples: Sequence[Example], never: set[str]) -> NDArray[np.intp]:
    """Each example's fold, spread evenly within a capability. A description is in none."""
    texts = sorted({(e.capability or "", digest(e.text), e.text) for e in examples})
    folds = {text: n % _FOLDS for n, (*_, text) in enumerate(texts) if text not in never}
    return np.array([folds.get(example.text, -1) for example in examples])
