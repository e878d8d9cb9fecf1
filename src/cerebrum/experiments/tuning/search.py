"""Choosing a cascade from one answer of each model to each row, and scoring that choice.

Of the cascades that are within the tolerance on these rows, the cheapest is often there by luck.
So each one's saving is weighed by the chance that it is within the tolerance on other rows too.
With enough rows to measure a difference as small as the tolerance, the cheapest wins.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from cerebrum.experiments import statistics
from cerebrum.payloads.tuning import Doubt

MIN_ROWS = 20
_MAX_LENGTH = 5
_BEAM_WIDTH = 30
_FOLDS = 10
_SHUFFLES = 3
# A further model must add this much to the expected saving, as a share of the baseline's cost.
_MIN_GAIN = 0.005
_ONE_SIDED_Z = 1.645
_ROUNDING = 1e-9

Floats = NDArray[np.float64]
Cascade = tuple[int, ...]
"""Models in order, as columns of a table."""


@dataclass(frozen=True)
class AnswerTable:
    """Each array has a row for each row of the data set, and a column for each model."""

    answered: NDArray[np.bool_]
    passed: NDArray[np.bool_]
    """Whether the verifiers accepted the answer."""
    score: Floats
    """The job's score if it ends with this model."""
    answer_score: Floats
    """Its score if the answer were let through, whatever the verifiers said."""
    cost: Floats
    """The job's cost if it ends with this model."""
    attempt_cost: Floats
    """What this model adds to the cost of a job that moves on from it."""

    def __len__(self) -> int:
        return len(self.passed)

    def only(self, rows: NDArray[np.bool_]) -> Self:
        return type(self)(**{name: array[rows] for name, array in vars(self).items()})

    def run(self, cascade: Cascade) -> tuple[Floats, Floats]:
        """Return each row's score and cost under the cascade."""
        score, cost = self.score[:, cascade[-1]], self.cost[:, cascade[-1]]
        for model in reversed(cascade[:-1]):
            passed = self.passed[:, model]
            score = np.where(passed, self.score[:, model], score)
            cost = np.where(passed, self.cost[:, model], self.attempt_cost[:, model] + cost)
        return score, cost

    def best_model(self) -> int:
        """Return the model with the highest score, and the cheapest of several."""
        return int(np.lexsort((self.cost.sum(0), -self.score.mean(0).round(9)))[0])


class Proposal(NamedTuple):
    cascade: Cascade
    baseline: int
    held_out: statistics.Interval
    """The whole method's score on rows that it did not choose on, and the cascade's interval."""
    doubt: Doubt | None


def propose(table: AnswerTable, tolerance: float) -> Proposal:
    doubt = _find_doubt(table)
    # Verifiers that say nothing about quality would only add noise to the comparison.
    ignores_verifiers = doubt in ("all_fail", "uncorrelated")
    basis = replace(table, score=table.answer_score) if ignores_verifiers else table
    length = 0 if doubt == "few_rows" else 1 if doubt else _MAX_LENGTH
    method = partial(choose, tolerance=tolerance, max_length=length)
    cascade = method(basis)
    held_out = statistics.score_interval(_held_out_scores(table, basis, method).tolist())
    # The folds may choose other cascades, so their interval alone is too narrow for this one.
    own = statistics.score_interval(table.run(cascade)[0].tolist())
    both = held_out._replace(low=min(held_out.low, own.low), high=max(held_out.high, own.high))
    return Proposal(cascade, basis.best_model(), both, doubt)


def choose(table: AnswerTable, tolerance: float, max_length: int = _MAX_LENGTH) -> Cascade:
    """Return the cascade with the greatest expected saving, or else the best single model.

    This is a beam search, so its work grows with the number of models and not with their orders.
    """
    best = table.best_model()
    best_score, best_cost = table.run((best,))
    if not (full_cost := best_cost.sum()):
        return (best,)

    def evaluate(cascade: Cascade) -> tuple[float, bool]:
        """Return its expected saving, and whether it is within the tolerance on these rows."""
        score, cost = table.run(cascade)
        differences = score - best_score
        is_within = differences.mean() >= -tolerance - _ROUNDING
        mean, error = _estimate(differences)
        chance = math.erfc(-(mean + tolerance) / error / math.sqrt(2)) / 2
        is_settled = is_within and 2 * error <= tolerance
        saving = (1 if is_settled else chance) * (1 - cost.sum() / full_cost)
        return saving * (1 - _MIN_GAIN) ** (len(cascade) - 1), bool(is_within)

    chosen: Cascade = (best,)
    most, models = 0.0, range(table.passed.shape[1])
    beam: list[Cascade] = [()]
    for _ in range(max_length):
        best_saving: dict[Cascade, float] = {}
        for cascade in ((*start, m) for start in beam for m in models if m not in start):
            # A prefix that scores too low alone may still win with the best model appended.
            for option in dict.fromkeys((cascade, tuple(dict.fromkeys((*cascade, best))))):
                saving, is_within = evaluate(option)
                best_saving[cascade] = max(saving, best_saving.get(cascade, -math.inf))
                if is_within and saving > most and len(option) <= max_length:
                    chosen, most = option, saving
        beam = sorted(best_saving, key=best_saving.__getitem__, reverse=True)[:_BEAM_WIDTH]
    return chosen


def _estimate(differences: Floats) -> tuple[float, float]:
    """Return the mean and its standard error.

    One row won and one row lost are added, for the outcomes that a small sample may have missed.
    """
    count = len(differences) + 2
    mean = differences.sum() / count
    return mean, math.sqrt(differences @ differences + 2 - count * mean**2) / count


def _held_out_scores(
    table: AnswerTable, basis: AnswerTable, method: Callable[[AnswerTable], Cascade]
) -> Floats:
    """Return each row's score under the cascades that `method` chooses without that row."""
    if (count := len(table)) == 1:
        return table.run(method(basis))[0]
    scores, random, folds = np.zeros(count), np.random.default_rng(0), min(_FOLDS, count)
    for _ in range(_SHUFFLES):
        fold_of = random.permutation(count) % folds
        for held in (fold_of == fold for fold in range(folds)):
            scores[held] += table.only(held).run(method(basis.only(~held)))[0]
    return scores / _SHUFFLES


def _find_doubt(table: AnswerTable) -> Doubt | None:
    passed, scores = table.passed[table.answered], table.answer_score[table.answered]
    if not passed.any():
        return "all_fail"
    if len(table) < MIN_ROWS:
        return "few_rows"
    if passed.all():
        return "all_pass"
    correlation = np.corrcoef(passed, scores)[0, 1] if np.ptp(scores) > _ROUNDING else 0.0
    # The answers to one row are not independent, so the evidence is counted in rows.
    return None if correlation * math.sqrt(len(table)) > _ONE_SIDED_Z else "uncorrelated"
