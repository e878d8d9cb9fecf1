"""Intervals and paired tests for scores from 0 to 1. Each score must be a different row's."""

import math
from collections.abc import Sequence
from typing import NamedTuple

ALPHA = 0.05
_Z = 1.959964
# Below ten rows the normal interval is too narrow. These are Student's t, with rows + 3 degrees.
_T_BY_ROWS = dict(enumerate((2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228, 2.201, 2.179), 1))
_MAX_EXACT_ROWS = 200
_MAGNITUDE_STEPS = 120  # It has many divisors, so that halves, thirds and fifths stay exact.
_TIE = 1e-9


class Interval(NamedTuple):
    """A mean, and the ends of its 95% confidence interval."""

    mean: float
    low: float
    high: float


def score_interval(scores: Sequence[float]) -> Interval:
    """Return the mean score. For scores of 0 and 1, the interval is Agresti and Coull's."""
    return _padded_interval(scores, 0.0, 1.0, _Z**2 / 2)


def difference_interval(differences: Sequence[float]) -> Interval:
    """Return the mean paired difference. For scores of 0 and 1, it is Bonett and Price's."""
    return _padded_interval(differences, -1.0, 1.0, 1.0)


def _padded_interval(values: Sequence[float], low: float, high: float, padding: float) -> Interval:
    """Return the normal interval, after adding `padding` observations at each end of the range.

    They stand for the outcomes that a small sample may have missed. Without them, ten passes in
    ten rows would give an interval of no width.
    """
    if not values:
        return Interval(0.0, low, high)
    total, count = math.fsum(values), len(values) + 2 * padding
    centre = (total + padding * (low + high)) / count
    squares = math.fsum((value - centre) ** 2 for value in values)
    squares += padding * ((low - centre) ** 2 + (high - centre) ** 2)
    margin = _T_BY_ROWS.get(len(values), _Z) * math.sqrt(squares) / count
    return Interval(total / len(values), max(low, centre - margin), min(high, centre + margin))


def is_tie(difference: float) -> bool:
    return abs(difference) < _TIE


def paired_p_value(differences: Sequence[float]) -> float:
    """Return the two-sided p-value of the permutation test that flips each difference's sign.

    For scores of 0 and 1, it is McNemar's exact test.
    """
    unequal = [difference for difference in differences if not is_tie(difference)]
    if not unequal:
        return 1.0
    largest = max(map(abs, unequal))
    steps = [round(difference / largest * _MAGNITUDE_STEPS) for difference in unequal]
    unit = math.gcd(*steps)
    sizes = [abs(step) // unit for step in steps if step]
    observed = abs(sum(steps)) // unit
    if len(sizes) > _MAX_EXACT_ROWS:
        deviation = math.sqrt(sum(size**2 for size in sizes))
        return min(1.0, math.erfc((observed - 1) / deviation / math.sqrt(2)))
    import numpy as np

    # chances[n] is the chance that the sizes which get a minus sign add up to n.
    chances = np.zeros((sum(sizes) - observed) // 2 + 1)
    chances[0] = 1.0
    for size in sizes:
        chances[size:] += chances[:-size].copy()
        chances /= 2
    return min(1.0, 2 * float(chances.sum()))


def holm_adjusted(p_values: Sequence[float]) -> list[float]:
    """Raise p-values by Holm's method, so that ALPHA bounds the chance of any false finding."""
    adjusted, highest = [1.0] * len(p_values), 0.0
    for rank, at in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, (len(p_values) - rank) * p_values[at])
        adjusted[at] = min(1.0, highest)
    return adjusted


def percentile(values: Sequence[float], share: float) -> float:
    """Return the value that `share` of the others are below, interpolating between neighbours."""
    ordered = sorted(values)
    position = share * (len(ordered) - 1)
    below, above = ordered[math.floor(position)], ordered[math.ceil(position)]
    return below + (above - below) * (position % 1)
