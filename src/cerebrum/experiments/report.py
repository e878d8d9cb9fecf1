"""Summarizes an experiment's trials: each variant's figures, and how the variants compare."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from math import fsum

from pydantic import BaseModel

from cerebrum.experiments import statistics
from cerebrum.payloads.experiments import EstimatedUsd, Experiment, Trial, Variant
from cerebrum.payloads.job import UNFINISHED, Fault, ScenarioStamp, Status
from cerebrum.util.text import clip

_FEW_ROWS = 6  # With fewer rows that differ, no split of them is significant.
_MESSAGE_CHARS = 300


class VariantSummary(BaseModel):
    name: str
    scenario: ScenarioStamp
    rows: int
    """The rows that it ran at least once."""
    not_run: int
    """The rows that it has not run."""
    jobs: int
    """One for each repeat of each row."""
    failed: int
    """The jobs that did not succeed. Each scores 0."""
    unscored: int
    """The jobs that a scorer could not check. That scorer gives them 0."""
    score: float | None
    """The mean of the rows' scores, or None if it ran no row."""
    low: float
    high: float
    """The ends of the score's 95% interval."""
    cost_usd: float
    """What its jobs would cost on their own, without scorers."""
    cost_per_job_usd: float | None
    latency_median_s: float | None
    latency_p95_s: float | None
    scorers: dict[str, float]
    """Each scorer's mean score."""
    errors: dict[str, int]
    """How many jobs failed with each error code."""


class VariantComparison(BaseModel):
    """Two variants on the rows that both ran. `a` scored at least as high as `b` on those."""

    a: str
    b: str
    rows: int
    wins: int
    """The rows on which `a` scored higher."""
    losses: int
    difference: float
    low: float
    high: float
    """The ends of the difference's 95% interval, for this pair alone."""
    p_value: float
    """Adjusted for the number of comparisons."""
    better: str | None
    """`a`, or None if the data cannot tell the two apart."""
    summary: str


class ExperimentReport(BaseModel):
    id: str
    status: Status
    error: Fault | None
    spent_usd: float
    estimated_usd: EstimatedUsd = None
    max_cost_usd: float
    rows: int
    """The size of the data set."""
    repeat: int
    jobs: int
    """The jobs that have ended."""
    planned_jobs: int
    variants: list[VariantSummary]
    comparisons: list[VariantComparison]
    simulated: dict[str, int]
    """What was done in place of each gate, wait and effect, and in how many jobs."""
    notes: list[str]
    """What limits the figures: rows not run, failed jobs and scorers, and estimated spend."""


def build_report(experiment: Experiment) -> ExperimentReport:
    trials = trials_by_variant(experiment)
    ended = [trial for each in trials.values() for trial in each]
    variants = [
        _summarize(variant, trials[variant.name], len(experiment.rows))
        for variant in experiment.variants
    ]
    return ExperimentReport(
        id=experiment.id,
        status=experiment.status,
        error=experiment.error,
        spent_usd=experiment.spent_usd,
        estimated_usd=experiment.estimated_usd,
        max_cost_usd=experiment.max_cost_usd,
        rows=len(experiment.rows),
        repeat=experiment.repeat,
        jobs=len(ended),
        planned_jobs=len(experiment.rows) * len(variants) * experiment.repeat,
        variants=variants,
        comparisons=_compare_all({name: row_scores(each) for name, each in trials.items()}),
        simulated=Counter(line for trial in ended for line in dict.fromkeys(trial.simulated)),
        notes=[
            *_coverage_notes(experiment, variants),
            *_failure_notes(trials),
            *spend_notes(experiment),
        ],
    )


def trials_by_variant(experiment: Experiment) -> dict[str, list[Trial]]:
    """Return each variant's trials that have ended, by row and repeat."""
    grouped: dict[str, list[Trial]] = {variant.name: [] for variant in experiment.variants}
    for trial in sorted(experiment.trials, key=lambda trial: (trial.row, trial.repeat)):
        if trial.status not in UNFINISHED:
            grouped[trial.variant].append(trial)
    return grouped


def nothing_checked(trial: Trial) -> bool:
    """Whether the job succeeded, and every scorer was optional and skipped. It then scores 0."""
    return {report.status for report in trial.scorers.values()} == {"skipped"}


def row_scores(trials: Sequence[Trial]) -> dict[int, float]:
    """Return each row's mean score over one variant's repeats, which are not independent."""
    return _row_means(trials, [trial.score for trial in trials])


def _row_means(trials: Sequence[Trial], values: Sequence[float]) -> dict[int, float]:
    by_row = defaultdict(list)
    for trial, value in zip(trials, values, strict=True):
        by_row[trial.row].append(value)
    return {row: fsum(each) / len(each) for row, each in by_row.items()}


def _summarize(variant: Variant, trials: list[Trial], row_count: int) -> VariantSummary:
    scores = row_scores(trials)
    interval = statistics.score_interval(list(scores.values()))
    cost, latencies = fsum(t.cost_usd for t in trials), [t.latency_s for t in trials]
    failed = [trial for trial in trials if trial.status != "succeeded"]
    keys = dict.fromkeys(key for trial in trials for key in trial.scorers)
    return VariantSummary(
        name=variant.name,
        scenario=variant.scenario,
        rows=len(scores),
        not_run=row_count - len(scores),
        jobs=len(trials),
        failed=len(failed),
        unscored=sum(any(r.status == "error" for r in t.scorers.values()) for t in trials),
        score=interval.mean if trials else None,
        low=interval.low,
        high=interval.high,
        cost_usd=round(cost, 9),
        cost_per_job_usd=round(cost / len(trials), 9) if trials else None,
        latency_median_s=round(statistics.percentile(latencies, 0.5), 3) if trials else None,
        latency_p95_s=round(statistics.percentile(latencies, 0.95), 3) if trials else None,
        scorers={key: _scorer_mean(trials, key) for key in keys},
        errors=Counter(map(_error_code, failed)),
    )


def _scorer_mean(trials: list[Trial], key: str) -> float:
    values = [trial.scorers[key].score if key in trial.scorers else 0.0 for trial in trials]
    means = _row_means(trials, values)
    return fsum(means.values()) / len(means)


def _error_code(trial: Trial) -> str:
    return trial.error.code if trial.error else trial.status


def _compare_all(scores: dict[str, dict[int, float]]) -> list[VariantComparison]:
    pairs = []
    for a, b in combinations(scores, 2):
        differences = [
            score - scores[b][row] for row, score in scores[a].items() if row in scores[b]
        ]
        if fsum(differences) < 0:
            a, b, differences = b, a, [-difference for difference in differences]
        pairs.append((a, b, differences))
    p_values = [statistics.paired_p_value(differences) for *_, differences in pairs]
    adjusted = statistics.holm_adjusted(p_values)
    return [
        _compare(*pair, alone, p_value)
        for pair, alone, p_value in zip(pairs, p_values, adjusted, strict=True)
    ]


def _compare(
    a: str, b: str, differences: list[float], p_alone: float, p_value: float
) -> VariantComparison:
    interval = statistics.difference_interval(differences)
    unequal = [each for each in differences if not statistics.is_tie(each)]
    wins = sum(each > 0 for each in unequal)
    losses, rows = len(unequal) - wins, counted(len(differences), "row")
    lead = f"{100 * interval.mean:.1f} points"
    span = f"95% interval {100 * interval.low:+.1f} to {100 * interval.high:+.1f}"
    split = f"higher on {wins:,} and lower on {losses:,} of {rows}"
    is_clear = p_value <= statistics.ALPHA
    if is_clear and interval.low < 0:
        # The interval is made for the worst case, and the test for differences of the size seen.
        caveat = f"A rare large difference would not show in so few rows ({span})"
        summary = f"{a} is better than {b}, by {lead}: {split}. {caveat}."
    elif is_clear:
        summary = f"{a} is better than {b}, by {lead} ({span}): {split}."
    else:
        why = f"{a} is {split}, a lead of {lead} ({span})"
        if not differences:
            why = "they have no row in common"
        elif not unequal:
            why = f"they score the same on every row, of {len(differences):,} ({span})"
        elif len(unequal) < _FEW_ROWS:
            why += ". Too few rows differ"
        elif p_alone <= statistics.ALPHA:
            why += ". Among this many comparisons, that can be chance"
        else:
            why += ". That can be chance"
        summary = f"The data cannot tell {a} and {b} apart: {why}."
    return VariantComparison(
        a=a,
        b=b,
        rows=len(differences),
        wins=wins,
        losses=losses,
        difference=interval.mean,
        low=interval.low,
        high=interval.high,
        p_value=p_value,
        better=a if is_clear else None,
        summary=summary,
    )


def _coverage_notes(experiment: Experiment, variants: list[VariantSummary]) -> Iterator[str]:
    if experiment.status in UNFINISHED:
        yield "The experiment is still running, so these figures will change."
        return
    total = len(experiment.rows)
    for variant in variants:
        if variant.not_run:
            yield f"{variant.name}: {variant.not_run:,} of {counted(total, 'row')} not run."
        if repeats := variant.rows * experiment.repeat - variant.jobs:
            yield f"{variant.name}: {counted(repeats, 'repeat')} of the other rows not run."
    if len({variant.rows for variant in variants}) > 1:
        yield "The variants ran different rows. Each comparison uses only those that both ran."


def _failure_notes(trials: dict[str, list[Trial]]) -> Iterator[str]:
    """Yield a line for each cause of a score of 0 that is not a wrong answer, with an example."""
    for name, each in trials.items():
        causes: dict[str, list[tuple[int, str]]] = defaultdict(list)
        for trial in each:
            if trial.status != "succeeded":
                message = trial.error.message if trial.error else ""
                cause = f"failed with {_error_code(trial)}, and scored 0"
                causes[cause].append((trial.row, message))
            for key, report in trial.scorers.items():
                if report.status in ("error", "skipped"):
                    is_left_out = report.status == "skipped" and not nothing_checked(trial)
                    effect = "was left out" if is_left_out else "gave 0"
                    cause = f"where the scorer {key} could not run, and {effect}"
                    causes[cause].append((trial.row, report.message))
        for cause, found in causes.items():
            row, message = found[0]
            example = f" Row {row + 1}: {clip(' '.join(message.split()), _MESSAGE_CHARS)}"
            yield f"{name}: {counted(len(found), 'job')} {cause}.{example if message else ''}"


def spend_notes(experiment: Experiment) -> Iterator[str]:
    if experiment.estimated_usd:
        yield (
            f"{usd(experiment.estimated_usd)} of the {usd(experiment.spent_usd)} spent is an "
            "estimate: the worst case of calls that were interrupted or reported no usage."
        )


def usd(amount: float) -> str:
    return f"${amount:.4f}" if amount >= 0.001 or not amount else f"${amount:.6f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
