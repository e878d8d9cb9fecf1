"""Which labels are slips, judged by how far the other examples bear each one out."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from cerebrum.brain.matrix import Data, Mask, centroid_sums, softmax, unit
from cerebrum.knowledge.embedding import Matrix

_SHARPNESSES = (5, 7, 10, 14, 20, 28)  # Which one suits depends on the embedder.
_PRESUMED_RIGHT = 20  # imaginary examples, so that a few surprising ones are believed
_ABOUT_AS_LIKELY = 1  # in log-likelihood
_ROUNDS = 20
_CHUNK = 256


def slips(data: Data, sure: Mask) -> Mask:
    """Those that a random slip explains better than the request does. None of the `sure` is."""
    found = np.zeros(len(sure), np.bool_)
    named = data.labels < data.size
    if data.size < 2 or not (named & ~sure).any():
        return found
    judged = data[named]
    tries = [_doubts(judged, sure[named], chances) for chances in _chances(judged)]
    # A blunt sharpness can explain slips away, so the sharpest that fits about as well is taken.
    least = max(fit for fit, _ in tries) - _ABOUT_AS_LIKELY
    found[named] = [doubts for fit, doubts in tries if fit >= least][-1] > 0.5
    for places in _chunks(np.flatnonzero(found)):
        found[places] = ~_seconded(data, places)
    return found


def _chances(data: Data) -> Matrix:
    """For each sharpness, each label's chance by centroids that leave its own example out."""
    sums = centroid_sums(data)
    rows, parts = unit(sums), []
    for places in _chunks(np.arange(len(data.labels))):
        some = data[places]
        own = np.arange(len(places)), some.labels
        without = unit(sums[some.labels] - some.vectors * np.maximum(some.weights, 0)[:, None])
        scores = some.vectors @ rows.T
        scores[own] = (without * some.vectors).sum(axis=1)
        parts.append([softmax(sharpness * scores)[own] for sharpness in _SHARPNESSES])
    return np.hstack(parts)


def _doubts(data: Data, sure: Mask, chances: Matrix) -> tuple[float, Matrix]:
    """How well `chances` fit, and each label's chance of being a slip, whose rate EM finds."""
    says_right = data.weights > 0
    if_true = np.where(says_right, chances, 1 - chances) + 1e-9
    if_slip = np.where(says_right, (1 - chances) / (data.size - 1), chances)
    rate = 0.1
    for _ in range(_ROUNDS):
        rates = np.where(sure, 0, rate)
        likelihood = (1 - rates) * if_true + rates * if_slip
        doubts = rates * if_slip / likelihood
        rate = doubts.sum() / ((~sure).sum() + _PRESUMED_RIGHT)
    return float(np.log(likelihood[says_right]).sum()), doubts


def _seconded(data: Data, places: NDArray[np.intp]) -> Mask:
    """Whether the nearest example says the same, as corrections do and slips seldom do."""
    likeness = data.vectors[places] @ data.vectors.T
    likeness[np.arange(len(places)), places] = -np.inf
    own, nearest = data[places], data[likeness.argmax(axis=1)]
    agrees: Mask = (own.labels == nearest.labels) & (own.weights * nearest.weights > 0)
    return agrees


def _chunks(places: NDArray[np.intp]) -> Iterator[NDArray[np.intp]]:
    return (places[start : start + _CHUNK] for start in range(0, len(places), _CHUNK))
