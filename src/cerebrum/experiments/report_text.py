"""An experiment's report as text for a terminal."""

from collections.abc import Iterator

from cerebrum.experiments.report import ExperimentReport, VariantSummary, counted, usd
from cerebrum.util.text import printable

_HEADINGS = (
    "VARIANT",
    "SCORE",
    "95% INTERVAL",
    "ROWS",
    "FAILED",
    "COST",
    "PER JOB",
    "MEDIAN",
    "P95",
)


def report_text(report: ExperimentReport) -> str:
    sections = {
        "Scorers": list(_scorer_lines(report)),
        "Compared row by row": [comparison.summary for comparison in report.comparisons],
        "Not really run": simulated_lines(report),
        "Notes": report.notes,
    }
    parts = [headline(report), _table([list(_HEADINGS), *map(_variant_cells, report.variants)])]
    parts += [
        "\n".join([f"{title}:", *(f"  {line}" for line in lines)])
        for title, lines in sections.items()
        if lines
    ]
    return printable("\n\n".join(parts))


def headline(report: ExperimentReport) -> str:
    repeats = f", {report.repeat} times each" * (report.repeat > 1)
    return (
        f"Experiment {report.id}: {report.status}. {counted(report.rows, 'row')}{repeats}, "
        f"in {report.jobs:,} of {counted(report.planned_jobs, 'job')}. "
        f"Spent {usd(report.spent_usd)} of {usd(report.max_cost_usd)}."
    ) + (f"\n{report.error.message}" if report.error else "")


def _variant_cells(variant: VariantSummary) -> list[str]:
    """Return the variant's figures, in the order of _HEADINGS."""
    if variant.score is None:
        return [variant.name, "-", "-", "0", *["-"] * 5]
    return [
        variant.name,
        f"{variant.score:.1%}",
        f"{variant.low:.1%} to {variant.high:.1%}",
        f"{variant.rows:,}",
        failed_jobs(variant),
        usd(variant.cost_usd),
        usd(variant.cost_per_job_usd or 0),
        f"{variant.latency_median_s:.2f} s",
        f"{variant.latency_p95_s:.2f} s",
    ]


def failed_jobs(variant: VariantSummary) -> str:
    """With repeats, a count alone would be taken for a share of the rows beside it."""
    return f"{variant.failed:,}" + f" of {variant.jobs:,}" * (variant.jobs != variant.rows)


def simulated_lines(report: ExperimentReport) -> list[str]:
    return [f"{line} ({counted(jobs, 'job')})" for line, jobs in report.simulated.items()]


def _scorer_lines(report: ExperimentReport) -> Iterator[str]:
    for variant in report.variants:
        if len(variant.scorers) > 1:
            scores = ", ".join(f"{key} {score:.1%}" for key, score in variant.scorers.items())
            yield f"{variant.name}: {scores}"


def _table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([name.ljust(widths[0]), *map(str.rjust, figures, widths[1:])])
        for name, *figures in rows
    )
