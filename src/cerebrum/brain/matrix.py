"""The routing matrix: a row for each capability, which starts as the centroid of its examples."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cerebrum.knowledge.embedding import Matrix

Mask = NDArray[np.bool_]

_SHARPNESS = 7  # a low one also bears wrong labels well
_NONE_SCORE = 0.6
_PULL = 0.02  # back towards the centroid
_RATE = 0.5
_MOMENTUM = 0.9
_STEPS = 60
_BATCH = 2_048
_MOST_WORK = 60_000_000  # examples times capabilities, over all steps
_RIVALS = 5


@dataclass(frozen=True)
class Data:
    vectors: Matrix
    labels: NDArray[np.intp]
    """Row numbers. `size` itself stands for declining."""
    weights: Matrix
    lots: NDArray[np.intp]
    """Hashes that deal out the batches, so that one more example leaves the others in theirs."""
    size: int

    def __getitem__(self, chosen: NDArray[Any]) -> Data:
        columns = (self.vectors[chosen], self.labels[chosen], self.weights[chosen])
        return Data(*columns, self.lots[chosen], self.size)

    @property
    def in_scope(self) -> Mask:
        return (self.weights > 0) & (self.labels < self.size)


def unit(vectors: Matrix) -> Matrix:
    lengths: Matrix = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return (vectors / np.maximum(lengths, 1e-6)).astype(np.float32)


def centroid_sums(data: Data) -> Matrix:
    own = data[data.in_scope]
    sums = np.zeros((data.size, data.vectors.shape[1]), np.float32)
    np.add.at(sums, own.labels, own.vectors * own.weights[:, None])
    return sums


def fit(data: Data) -> Matrix:
    """Softmax regression, which moves each row away from its rivals. It is repeatable."""
    start = unit(centroid_sums(data))
    rows, velocity = start.copy(), np.zeros_like(start)
    count = len(data.labels)
    batches = math.ceil(count / _BATCH)
    # Each capability counts alike, however many examples it has.
    counts = np.bincount(data.labels[data.in_scope], minlength=data.size + 1)
    sizes = np.where(data.in_scope, counts[data.labels], max(count / data.size, 10))
    shares = (np.abs(data.weights) / sizes * batches).astype(np.float32)
    for step in range(min(_STEPS, _MOST_WORK // (_BATCH * data.size))):
        chosen = data.lots % batches == step % batches
        some = data[chosen]
        gradient = (_errors(rows, some) * shares[chosen, None]).T @ some.vectors
        velocity = _MOMENTUM * velocity - _RATE * (gradient + _PULL * (rows - start))
        rows += velocity
    return rows


def with_none(scores: Matrix) -> Matrix:
    return np.pad(scores, ((0, 0), (0, 1)), constant_values=_NONE_SCORE)


def confidence(scores: Matrix) -> Matrix:
    """The best score, less half of its rivals': what is a little like many things is like none."""
    padded = np.hstack([np.maximum(scores, 0), np.zeros((len(scores), _RIVALS), np.float32)])
    top = np.sort(np.partition(padded, -_RIVALS - 1)[:, -_RIVALS - 1 :])
    result: Matrix = np.minimum(top[:, -1] - top[:, :-1].mean(axis=1) / 2, 1)
    return result


def _errors(rows: Matrix, data: Data) -> Matrix:
    logits = _SHARPNESS * with_none(data.vectors @ rows.T)
    errors, right = softmax(logits), data.weights > 0
    errors[right, data.labels[right]] -= 1
    # Of a wrong answer it is only known that one of the others was right.
    others = logits[~right]
    others[np.arange(len(others)), data.labels[~right]] = -np.inf
    errors[~right] -= softmax(others)
    return errors[:, :-1]


def softmax(logits: Matrix) -> Matrix:
    powers: Matrix = np.exp(logits - logits.max(axis=1, keepdims=True))
    powers /= powers.sum(axis=1, keepdims=True)
    return powers
