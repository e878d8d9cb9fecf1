"""Lays out the plot of each variant's score against its cost. Positions are percentages."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from cerebrum.experiments.report import VariantSummary

_LOG_RATIO = 12  # Over a wider range of costs, a linear axis would crowd the cheap variants.
_LEFT, _RIGHT, _FIRST_PAID = 4.0, 96.0, 22.0
_SAME_PLACE = 2.5
_MARKER_PX, _MAX_SPREAD_PX = 22, 220


class PlotPoint(NamedTuple):
    number: int
    """The variant's place in the report, from 1."""
    variant: VariantSummary
    x: float
    shift_px: float
    """How far it is moved aside, so that it does not hide a variant of the same cost."""
    y: float
    top: float
    bottom: float


class ScorePlot(NamedTuple):
    points: list[PlotPoint]
    cost_ticks: list[tuple[float, float]]
    """Each tick's position, and its dollars for 1,000 jobs."""
    score_ticks: list[tuple[float, int]]
    is_log: bool


def score_plot(variants: Sequence[VariantSummary]) -> ScorePlot | None:
    shown = [(n, v) for n, v in enumerate(variants, 1) if v.score is not None]
    if not shown:
        return None
    costs = {number: 1_000 * (variant.cost_per_job_usd or 0) for number, variant in shown}
    ticks, x_of, is_log = _cost_axis(list(costs.values()))
    percents = _score_ticks(min(v.low for _, v in shown), max(v.high for _, v in shown))

    def y_of(score: float) -> float:
        return round(100 * (percents[-1] - 100 * score) / (percents[-1] - percents[0]), 2)

    xs = {number: round(x_of(cost), 2) for number, cost in costs.items()}
    shifts = _shifts(xs)
    points = [
        PlotPoint(n, v, xs[n], shifts[n], y_of(v.score or 0), y_of(v.high), y_of(v.low))
        for n, v in shown
    ]
    cost_ticks = [(round(x_of(tick), 2), tick) for tick in ticks]
    return ScorePlot(points, cost_ticks, [(y_of(p / 100), p) for p in percents], is_log)


def _cost_axis(costs: list[float]) -> tuple[list[float], Callable[[float], float], bool]:
    """Return the ticks, the position of a cost, and whether the scale is logarithmic."""
    paid = [cost for cost in costs if cost > 0]
    if not paid:
        return [0], lambda _: 50, False
    if max(paid) <= _LOG_RATIO * min(paid):
        unit: float = 10 ** math.floor(math.log10(max(paid) / 4))
        step = min(each * unit for each in (1, 2, 5, 10, 20) if 4 * each * unit >= max(paid))
        ticks = [step * count for count in range(math.ceil(max(paid) / step) + 1)]
        return ticks, lambda cost: _LEFT + (_RIGHT - _LEFT) * cost / ticks[-1], False
    low, high = math.floor(math.log10(min(paid))), math.ceil(math.log10(max(paid)))
    # Zero has no place on this scale, so it gets one of its own at the left.
    zero = [0.0] * (len(paid) < len(costs))
    start = _FIRST_PAID if zero else _LEFT

    def x_of(cost: float) -> float:
        return start + (_RIGHT - start) * (math.log10(cost) - low) / (high - low) if cost else _LEFT

    powers = range(low, high + 1, math.ceil((high - low) / 4))
    return zero + [10.0**power for power in powers], x_of, True


def _score_ticks(low: float, high: float) -> list[int]:
    step = next(step for step in (1, 2, 5, 10, 20) if 5 * step >= 100 * (high - low))
    first, last = math.floor(100 * low / step), math.ceil(100 * high / step)
    return [step * count for count in range(first, last + 1)]


def _shifts(xs: dict[int, float]) -> dict[int, float]:
    groups: list[list[int]] = []
    for number in sorted(xs, key=xs.__getitem__):
        if not groups or xs[number] - xs[groups[-1][0]] > _SAME_PLACE:
            groups.append([])
        groups[-1].append(number)
    # A group spreads away from the nearer edge, so that it stays inside the plot.
    return {
        number: round(
            min(_MARKER_PX, _MAX_SPREAD_PX / len(group))
            * (at - (len(group) - 1) * xs[number] / 100),
            1,
        )
        for group in groups
        for at, number in enumerate(group)
    }
