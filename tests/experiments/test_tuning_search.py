"""The choice of a cascade, on simulated models whose true scores are known."""

from itertools import permutations

import numpy as np
import pytest

from cerebrum.experiments.tuning.search import AnswerTable, choose, propose


def table(right, passed, prices):
    right, passed = np.array(right, bool), np.array(passed, bool)
    cost = np.ones(right.shape) * prices
    return AnswerTable(np.ones_like(right), passed, 1.0 * (right & passed), 1.0 * right, cost, cost)


def simulate(random, rows, skills, prices, caught=0.8):
    """Rows vary in difficulty, and the verifiers catch that share of the wrong answers."""
    difficulty = random.normal(0, 1.6, (rows, 1))
    right = random.random((rows, len(skills))) < 1 / (1 + np.exp(difficulty - skills))
    return table(right, right | (random.random(right.shape) > caught), prices)


def test_a_cheap_model_goes_first_and_a_costly_weak_one_is_left_out():
    right = [[row % 4 > 0, row % 2, row % 20 > 0] for row in range(100)]
    answers = table(right, right, [1, 30, 10])
    proposal = propose(answers, 0.01)

    assert (proposal.cascade, proposal.baseline, proposal.doubt) == ((0, 2), 2, None)
    assert proposal.held_out.low < proposal.held_out.mean == pytest.approx(0.95)
    assert propose(answers, 0.4).cascade == (0,)


def test_the_cheapest_wins_when_the_rows_can_measure_the_tolerance():
    right = [[row >= 9, True] for row in range(50)]

    assert choose(table(right, right, [1, 20]), 0.2) == (0,)
    assert choose(table(right, right, [1, 20]), 0.17) == (0, 1)
    assert choose(table(right, right, [1, 20]), 0) == (0, 1)


@pytest.mark.slow
def test_the_interval_holds_the_proposed_cascades_true_score():
    random, holds, prices = np.random.default_rng(1), [], np.exp([0, 1.5, 3])
    for _ in range(300):
        skills = 1 + 0.55 * np.log(prices) + random.normal(0, 0.45, 3)
        sample, truth = (simulate(random, rows, skills, prices) for rows in (50, 10_000))
        cascade, _, (_, low, high), _ = propose(sample, 0.01)
        holds.append(low <= truth.run(cascade)[0].mean() <= high)

    assert np.mean(holds) >= 0.95


def test_a_cheap_model_whose_mistakes_pass_the_verifiers_is_not_used():
    right = [[row % 4 > 0, True] for row in range(100)]
    passed = [[row % 8 > 0, True] for row in range(100)]

    assert propose(table(right, passed, [1, 10]), 0.01).cascade == (1,)


@pytest.mark.parametrize(
    ("rows", "verifier", "doubt"),
    [
        (1, lambda right: right | True, "few_rows"),
        (12, lambda right: right, "few_rows"),
        (100, lambda right: right | True, "all_pass"),
        (100, lambda right: right & False, "all_fail"),
        (100, lambda right: np.random.default_rng(1).random(right.shape) < 0.6, "uncorrelated"),
    ],
)
def test_without_evidence_a_single_model_is_proposed(rows, verifier, doubt):
    right = np.array([[row % 2 > 0, True] for row in range(rows)])
    proposal = propose(table(right, verifier(right), [1, 10]), 0.01)

    assert (proposal.cascade, proposal.doubt) == ((1,), doubt)


def test_the_choice_holds_on_new_rows_more_often_than_the_samples_cheapest():
    random, holds = np.random.default_rng(7), []
    for _ in range(100):
        prices = np.exp([0, 1, 2, 3])
        skills = 1 + 0.55 * np.log(prices) + random.normal(0, 0.45, 4)
        sample, truth = (simulate(random, rows, skills, prices) for rows in (160, 10_000))

        def is_within(answers, cascade):
            best = answers.run((answers.best_model(),))[0].mean()
            return answers.run(cascade)[0].mean() >= best - 0.01

        orders = [order for size in (1, 2, 3, 4) for order in permutations(range(4), size)]
        costs = {order: sample.run(order)[1].sum() for order in orders if is_within(sample, order)}
        cheapest, chosen = min(costs, key=costs.get), choose(sample, 0.01)
        assert chosen in costs
        holds.append([is_within(truth, cheapest), is_within(truth, chosen)])

    cheapest, chosen = np.mean(holds, 0)
    assert chosen >= max(0.85, cheapest + 0.05)


def test_the_reported_score_is_not_that_of_the_luckiest_model():
    """Ten models are all right half of the time, so the best of them only looks better."""
    random, on_sample, held_out = np.random.default_rng(3), [], []
    for _ in range(80):
        right = random.random((40, 10)) < 0.5
        answers = table(right, right | True, np.ones(10))
        proposal = propose(answers, 0.01)
        on_sample.append(answers.run(proposal.cascade)[0].mean())
        held_out.append(proposal.held_out.mean)

    assert np.mean(on_sample) > 0.6
    assert np.mean(held_out) == pytest.approx(0.5, abs=0.04)
