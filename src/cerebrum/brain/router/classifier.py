"""The linear classifier: a matrix with a row for each capability, starting at its centroid."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cerebrum.knowledge.embedding import Matrix

Mask = NDArray[np.bool_]

_SHARPNESS = 7  # The softmax's inverse temperature. A low one also tolerates wrong labels.
_NONE_SCORE = 0.6
_DECAY = 0.02  # Regularisation towards the centroid.
_LEARNING_RATE = 0.5
_MOMENTUM = 0.9
_STEPS = 60
_BATCH = 2_048
_MAX_WORK = 60_000_000  # examples times capabilities, over all steps
_RUNNERS_UP = 5


@dataclass(frozen=True)
class LabelledVectors:
    vectors: Matrix
    labels: NDArray[np.intp]
    """Row numbers. The value `size` means declining."""
    weights: Matrix
    hashes: NDArray[np.intp]
    """These assign the batches, so that adding an example moves no other."""
    size: int

    def __getitem__(self, chosen: NDArray[Any]) -> "LabelledVectors":
        columns = (self.vectors[chosen], self.labels[chosen], self.weights[chosen])
        return LabelledVectors(*columns, self.hashes[chosen], self.size)

    @property
    def in_scope(self) -> Mask:
        return (self.weights > 0) & (self.labels < self.size)


def unit(vectors: Matrix) -> Matrix:
    lengths: Matrix = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return (vectors / np.maximum(lengths, 1e-6)).astype(np.float32)


def centroid_sums(data: LabelledVectors) -> Matrix:
    positives = data[data.in_scope]
    sums = np.zeros((data.size, data.vectors.shape[1]), np.float32)
    np.add.at(sums, positives.labels, positives.vectors * positives.weights[:, None])
    return sums


def fit(data: LabelledVectors) -> Matrix:
    """Fit the matrix by softmax regression. The result is deterministic."""
    start = unit(centroid_sums(data))
    rows, velocity = start.copy(), np.zeros_like(start)
    count = len(data.labels)
    batches = math.ceil(count / _BATCH)
    # Each capability has equal weight, however many examples it has.
    counts = np.bincount(data.labels[data.in_scope], minlength=data.size + 1)
    sizes = np.where(data.in_scope, counts[data.labels], max(count / data.size, 10))
    shares = (np.abs(data.weights) / sizes * batches).astype(np.float32)
    for step in range(min(_STEPS, _MAX_WORK // (_BATCH * data.size))):
        chosen = data.hashes % batches == step % batches
        batch = data[chosen]
        gradient = (_logit_gradients(rows, batch) * shares[chosen, None]).T @ batch.vectors
        velocity = _MOMENTUM * velocity - _LEARNING_RATE * (gradient + _DECAY * (rows - start))
        rows += velocity
    return rows


def with_decline_column(scores: Matrix) -> Matrix:
    return np.pad(scores, ((0, 0), (0, 1)), constant_values=_NONE_SCORE)


def confidence(scores: Matrix) -> Matrix:
    """Return the best score minus half the runners-up's mean, so that vague requests score low."""
    padded = np.hstack([np.maximum(scores, 0), np.zeros((len(scores), _RUNNERS_UP), np.float32)])
    top = np.sort(np.partition(padded, -_RUNNERS_UP - 1)[:, -_RUNNERS_UP - 1 :])
    result: Matrix = np.minimum(top[:, -1] - top[:, :-1].mean(axis=1) / 2, 1)
    return result


def _logit_gradients(rows: Matrix, data: LabelledVectors) -> Matrix:
    logits = _SHARPNESS * with_decline_column(data.vectors @ rows.T)
    errors, positive = softmax(logits), data.weights > 0
    errors[positive, data.labels[positive]] -= 1
    # A negative example only says that one of the other labels is correct.
    others = logits[~positive]
    others[np.arange(len(others)), data.labels[~positive]] = -np.inf
    errors[~positive] -= softmax(others)
    return errors[:, :-1]


def softmax(logits: Matrix) -> Matrix:
    powers: Matrix = np.exp(logits - logits.max(axis=1, keepdims=True))
    powers /= powers.sum(axis=1, keepdims=True)
    return powers
