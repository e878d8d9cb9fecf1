"""Printing the cost estimate of a dry run."""

from cerebrum.cli import output
from cerebrum.cli.formats import dollars
from cerebrum.jobs.estimate import CascadeEstimate, CostEstimate


def print_cost_estimate(estimate: CostEstimate, as_json: bool) -> None:
    if as_json:
        output.echo_json(estimate.model_dump())
        return
    output.table(
        ("LEVEL", "BAND", "ONE CALL", "COSTLIEST CALL", "MOST CALLS", "MODELS, IN ORDER"),
        (
            (
                *(level.id, level.band, dollars(level.first_call_usd)),
                dollars(level.worst_call_usd),
                "unknown" if level.most_calls is None else level.most_calls,
                ", ".join(level.candidates),
            )
            for level in estimate.levels
        ),
    )
    output.echo("")
    for level in estimate.levels:
        if level.note:
            output.echo(f"{level.id}: {level.note}")
        if level.lifts_to:
            output.echo(f"{level.id}: escalations can lift it to {', then '.join(level.lifts_to)}.")
        if level.cascade:
            _print_cascade(level.id, level.cascade)
    limit = dollars(estimate.budget.max_cost_usd)
    output.echo(f"Each level once: up to {dollars(estimate.each_level_once_usd)}.")
    output.echo(f"Worst case: {dollars(estimate.worst_case_usd)}, if no provider fails.")
    output.echo(f"The budget, which cannot be exceeded: {limit}.")
    if estimate.needs_confirmation:
        output.echo("A person must confirm that budget before the first level.")


def _print_cascade(level_id: str, cascade: CascadeEstimate) -> None:
    output.echo(
        f"{level_id}: its cascade costs up to {dollars(cascade.best_usd)} if the first answer "
        f"passes, and {dollars(cascade.worst_usd)} if every model is reached."
    )
    for number, step in enumerate(cascade.models, 1):
        guess = (
            "every run" if number == 1 else f"the runs that {number - 1} fails (not measured yet)"
        )
        share = guess if step.share is None else f"{step.share:.0%} of {cascade.runs:,} past runs"
        output.echo(f"  {number}. {step.model}: up to {dollars(step.once_usd)}, reached in {share}")
