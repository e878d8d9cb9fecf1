"""Commands that list and decide gates."""

from __future__ import annotations

import sys
from collections.abc import Callable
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
    text = "\n".join(
        f"Job {gate.job_id}, since {gate.opened_at.astimezone():%Y-%m-%d %H:%M}\n"
        f"{gate_text(gate)}\n{how_to_decide(gate.job_id, gate)}\n"
        for gate in gates
    )
    output.result(as_json, [g.model_dump(mode="json") for g in gates], text or "No gate is open.")


def _decision_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        output.json_option,
        click.option("--comment", type=TEXT, help="Why. Later levels can read it."),
        click.option("--by", type=TEXT, help="Who decides. Default: your user name."),
        click.option("--gate", "gate_id", type=TEXT, help="Which gate, if several are open."),
    ):
        command = option(command)
    return command


@click.command()
@click.argument("job", type=TEXT)
@_decision_options
def approve(**options: Any) -> None:
    """Approve a job's open gate."""
    _decide("approve", **options)


@click.command()
@click.argument("job", type=TEXT)
@_decision_options
def reject(**options: Any) -> None:
    """Reject a job's open gate."""
    _decide("reject", **options)


@click.command()
@click.argument("job", type=TEXT)
@click.argument("text", type=TEXT)
@_decision_options
def answer(**options: Any) -> None:
    """Answer the question at a job's open gate."""
    _decide("answer", **options)


def _decide(choice: str, job: str, as_json: bool, **fields: str | None) -> None:
    decision = build_decision(choice, **fields)
    receipt = with_client(lambda client, _: client.decide(job, decision))
    if as_json:
        output.echo_json(receipt.model_dump())
    if receipt.refusal:
        output.note(f"refused ({receipt.refusal.code}): {receipt.refusal.message}", "red")
        sys.exit(1)
    if not as_json:
        output.echo(f"{_PAST_TENSE[choice]} gate {receipt.gate_id} of job {job}.")
