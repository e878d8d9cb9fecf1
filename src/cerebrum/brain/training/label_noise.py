"""Detect mislabelled training examples by comparing each with the others."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from cerebrum.brain.router.classifier import LabelledVectors, Mask, centroid_sums, softmax, unit
from cerebrum.knowledge.embedding import Matrix

_SHARPNESSES = (5, 7, 10, 14, 20, 28)  # Which one suits depends on the embedder.
_PRIOR_CORRECT = 20  # Pseudo-counts, so that a few surprising labels are believed.
_FIT_TOLERANCE = 1  # in log-likelihood
_ROUNDS = 20
_CHUNK = 256


def find_mislabelled(data: LabelledVectors, trusted: Mask) -> Mask:
    """Return which labels are more likely random errors than true. Trusted ones never are."""
    noisy = np.zeros(len(trusted), np.bool_)
    labelled = data.labels < data.size
    if data.size < 2 or not (labelled & ~trusted).any():
        return noisy
    subset = data[labelled]
    fits = [_fit_noise(subset, trusted[labelled], probs) for probs in _label_probabilities(subset)]
    # A low sharpness can hide errors, so take the highest that fits about as well as the best.
    cutoff = max(fit for fit, _ in fits) - _FIT_TOLERANCE
    noisy[labelled] = [p_error for fit, p_error in fits if fit >= cutoff][-1] > 0.5
    for indices in _chunks(np.flatnonzero(noisy)):
        noisy[indices] = ~_neighbour_agrees(data, indices)
    return noisy


def _label_probabilities(data: LabelledVectors) -> Matrix:
    """Return each label's probability at each sharpness, from leave-one-out centroids."""
    sums = centroid_sums(data)
    rows, parts = unit(sums), []
    for indices in _chunks(np.arange(len(data.labels))):
        chunk = data[indices]
        own = np.arange(len(indices)), chunk.labels
        without = unit(sums[chunk.labels] - chunk.vectors * np.maximum(chunk.weights, 0)[:, None])
        scores = chunk.vectors @ rows.T
        scores[own] = (without * chunk.vectors).sum(axis=1)
        parts.append([softmax(sharpness * scores)[own] for sharpness in _SHARPNESSES])
    return np.hstack(parts)


def _fit_noise(data: LabelledVectors, trusted: Mask, probs: Matrix) -> tuple[float, Matrix]:
    """Return the log-likelihood and each label's probability of error. EM fits the error rate."""
    positive = data.weights > 0
    if_true = np.where(positive, probs, 1 - probs) + 1e-9
    if_error = np.where(positive, (1 - probs) / (data.size - 1), probs)
    rate = 0.1
    for _ in range(_ROUNDS):
        rates = np.where(trusted, 0, rate)
        likelihood = (1 - rates) * if_true + rates * if_error
        p_error = rates * if_error / likelihood
        rate = p_error.sum() / ((~trusted).sum() + _PRIOR_CORRECT)
    return float(np.log(likelihood[positive]).sum()), p_error


def _neighbour_agrees(data: LabelledVectors, indices: NDArray[np.intp]) -> Mask:
    """Whether the nearest example has the same label, as corrections do and errors seldom do."""
    similarity = data.vectors[indices] @ data.vectors.T
    similarity[np.arange(len(indices)), indices] = -np.inf
    own, nearest = data[indices], data[similarity.argmax(axis=1)]
    agrees: Mask = (own.labels == nearest.labels) & (own.weights * nearest.weights > 0)
    return agrees


def _chunks(indices: NDArray[np.intp]) -> Iterator[NDArray[np.intp]]:
    return (indices[start : start + _CHUNK] for start in range(0, len(indices), _CHUNK))
