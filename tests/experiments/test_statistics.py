import itertools
import math
import random

import pytest
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

from cerebrum.experiments import statistics


@pytest.mark.parametrize(("right", "rows"), [(0, 10), (10, 10), (45, 50), (800, 1000)])
def test_passes_and_failures_get_agresti_and_coulls_interval(right, rows):
    mean, *ends = statistics.score_interval([1] * right + [0] * (rows - right))
    assert mean == right / rows
    assert ends == pytest.approx(proportion_confint(right, rows, method="agresti_coull"), abs=1e-6)


@pytest.mark.parametrize("rows", [1, 3, 10, 50])
def test_the_interval_covers_the_true_score(rows):
    intervals = [statistics.score_interval([1] * k + [0] * (rows - k)) for k in range(rows + 1)]
    for true in (percent / 100 for percent in range(101)):
        coverage = sum(
            math.comb(rows, k) * true**k * (1 - true) ** (rows - k)
            for k, interval in enumerate(intervals)
            if interval.low <= true <= interval.high
        )
        assert coverage > 0.92
    # A judge gives most rows 0.9, and a small sample often misses the few that fail.
    draw = random.Random(rows)
    samples = ([0.9 * (draw.random() > 0.08) for _ in range(rows)] for _ in range(500))
    covered = [low <= 0.828 <= high for _, low, high in map(statistics.score_interval, samples)]
    assert sum(covered) > 0.93 * len(covered)


@pytest.mark.parametrize(("wins", "losses"), [(1, 0), (5, 0), (6, 0), (3, 3), (9, 20), (180, 140)])
def test_passes_and_failures_get_mcnemars_test(wins, losses):
    found = statistics.paired_p_value([1] * wins + [-1] * losses + [0] * 30)
    assert found == pytest.approx(mcnemar([[30, wins], [losses, 0]]).pvalue, rel=0.02)


def test_partial_scores_get_the_permutation_test():
    differences = [0.5, 1, -0.25, 0.75, 1, 0.25, -0.5, 1, 0.75]
    flips = list(itertools.product(*((each, -each) for each in differences)))
    as_extreme = sum(abs(sum(flip)) >= sum(differences) for flip in flips)
    assert statistics.paired_p_value(differences) == pytest.approx(as_extreme / len(flips))


def test_holms_adjustment():
    values = [0.04, 0.001, 0.9, 0.03, 0.03]
    assert statistics.holm_adjusted(values) == pytest.approx(
        multipletests(values, method="holm")[1]
    )
