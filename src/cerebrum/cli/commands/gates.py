"""Commands that list and decide gates."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import click

from cerebrum.cli import output
from cerebrum.cli.connection import TEXT, with_client
from cerebrum.cli.formats import gate_text, how_to_decide
from cerebrum.cli.job_options import build_decision

if TYPE_CHECKING:
    from cerebrum.jobs.client import JobClient
    from cerebrum.stack.control import Stack
    from cerebrum.store.jobs.queries import Approval

_PAST_TENSE = {"approve": "Approved", "reject": "Rejected", "answer": "Answered"}


@click.command()
@output.json_option
def approvals(as_json: bool) -> None:
    """List the gates that wait for a person."""

    async def work(client: JobClient, _: Stack) -> list[Approval]:
        return [await client.with_full_prompt(gate) for gate in await client.queries.approvals()]

    gates = with_client(work)
    if as_json:
        output.echo_json([gate.model_dump(mode="json") for gate in gates])
        return
    text = "\n".join(
        f"Job {gate.job_id}, since {gate.opened_at.astimezone():%Y-%m-%d %H:%M}\n"
        f"{gate_text(gate)}\n{how_to_decide(gate.job_id, gate)}\n"
        for gate in gates
    )
    output.echo(text or "No gate is open.")


def _decision_options(command: Callable[..., None]) -> Callable[..., None]:
    gate_help = "Which gate, if several are open. Repeatable."
    for option in (
        output.json_option,
        click.option("--comment", type=TEXT, help="Why. Later levels can read it."),
        click.option("--by", type=TEXT, help="Who decides. Default: your user name."),
        click.option(
            "--all", "every", is_flag=True, help="Every gate of the job that is open now."
        ),
        click.option("--gate", "gate_ids", type=TEXT, multiple=True, help=gate_help),
    ):
        command = option(command)
    return command


def _form_options(command: Callable[..., None]) -> Callable[..., None]:
    value_help = "Set a field of the gate's form, such as total=12.5 or lines[0].qty=2. Repeatable."
    unset_help = "Leave an optional field without a value. Repeatable."
    for option in (
        click.option("--unset", metavar="K", type=TEXT, multiple=True, help=unset_help),
        click.option("--value", "pairs", metavar="K=V", type=TEXT, multiple=True, help=value_help),
    ):
        command = option(command)
    return command


@click.command()
@click.argument("job", type=TEXT)
@_form_options
@_decision_options
def approve(**options: Any) -> None:
    """Approve a job's open gate, or several."""
    _decide("approve", **options)


@click.command()
@click.argument("job", type=TEXT)
@_decision_options
def reject(**options: Any) -> None:
    """Reject a job's open gate, or several."""
    _decide("reject", **options)


@click.command()
@click.argument("job", type=TEXT)
@click.argument("text", type=TEXT)
@_form_options
@_decision_options
def answer(**options: Any) -> None:
    """Answer the question at a job's open gate."""
    _decide("answer", **options)


def _decide(
    choice: str,
    job: str,
    as_json: bool,
    gate_ids: Sequence[str],
    every: bool,
    pairs: Sequence[str] = (),
    unset: Sequence[str] = (),
    **fields: str | None,
) -> None:
    from cerebrum.cli.gate_decisions import decide_gates

    if every and gate_ids:
        raise click.UsageError("Give --gate or --all, not both.")
    decision = build_decision(choice, **fields).model_copy(update={"unset": list(unset) or None})
    selection = None if every else gate_ids
    receipts = with_client(lambda client, _: decide_gates(client, job, decision, selection, pairs))
    is_many = every or len(gate_ids) > 1
    if as_json:
        output.echo_json(
            [r.model_dump() for r in receipts] if is_many else receipts[0].model_dump()
        )
    for receipt in receipts:
        if refusal := receipt.refusal:
            which = f"{receipt.gate_id}: " if is_many and receipt.gate_id else ""
            output.note(f"{which}refused ({refusal.code}): {refusal.message}", "red")
        elif not as_json:
            output.echo(f"{_PAST_TENSE[choice]} gate {receipt.gate_id} of job {job}.")
    refusals = sum(not receipt.accepted for receipt in receipts)
    if len(receipts) > 1:
        output.note(f"{_PAST_TENSE[choice]} {len(receipts) - refusals} of {len(receipts)} gates.")
    if refusals:
        sys.exit(1)
