"""Commands that list and decide gates."""

from __future__ import annotations

import getpass
import shlex
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from cerebrum.cli import output
from cerebrum.cli.connect import TEXT, with_client
from cerebrum.errors import InputError

if TYPE_CHECKING:
    from cerebrum.client import Client
    from cerebrum.payloads.job import Decision, Gate
    from cerebrum.stack.control import Stack

_DONE = {"approve": "Approved", "reject": "Rejected", "answer": "Answered"}


@click.command()
@output.json_option
def approvals(as_json: bool) -> None:
    """List the gates that wait for a person."""

    async def work(client: Client, _: Stack) -> None:
        found = [await client.in_full(gate) for gate in await client.queries.approvals()]
        if as_json:
            output.emit([approval.model_dump(mode="json") for approval in found])
            return
        for approval in found:
            since = f"{approval.opened_at.astimezone():%Y-%m-%d %H:%M}"
            output.say(f"Job {approval.job_id}, since {since}\n{question(approval)}")
            output.say(f"{how_to_decide(approval.job_id, approval)}\n")
        if not found:
            output.say("No gate is open.")

    with_client(work)


def question(gate: Gate) -> str:
    role = f", for {gate.approver_role}" if gate.approver_role else ""
    options = f"\nOptions: {', '.join(gate.options)}" if gate.options else ""
    quoted = "\n".join(f"  | {line}".rstrip() for line in gate.prompt.splitlines())
    return f"Gate {gate.gate_id}{role}:\n{quoted}{options}"


def how_to_decide(job_id: str, gate: Gate) -> str:
    target = f"--gate {shlex.quote(gate.gate_id)} {'-- ' * job_id.startswith('-')}"
    target += shlex.quote(job_id)
    if gate.kind == "question" or gate.options:
        return f"Decide with: cerebrum answer {target} TEXT (or reject)"
    return f"Decide with: cerebrum approve {target} (or reject{', or answer' * gate.takes_answers})"


def decision_of(choice: str, **fields: str | None) -> Decision:
    """A decision by the person at this terminal, unless `by` names another."""
    from pydantic import ValidationError

    from cerebrum.payloads.job import Decision
    from cerebrum.payloads.mistakes import describe

    try:
        return Decision.model_validate(
            fields | {"decision": choice, "by": fields.get("by") or current_user()}
        )
    except ValidationError as error:
        raise InputError("malformed_decision", describe(error, Decision)) from None


def current_user() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return None


def _deciding(command: Callable[..., None]) -> Callable[..., None]:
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
@_deciding
def approve(**given: Any) -> None:
    """Approve a job's open gate."""
    _decide("approve", **given)


@click.command()
@click.argument("job", type=TEXT)
@_deciding
def reject(**given: Any) -> None:
    """Reject a job's open gate."""
    _decide("reject", **given)


@click.command()
@click.argument("job", type=TEXT)
@click.argument("text", type=TEXT)
@_deciding
def answer(**given: Any) -> None:
    """Answer the question at a job's open gate."""
    _decide("answer", **given)


def _decide(choice: str, job: str, as_json: bool, **fields: str | None) -> None:
    decision = decision_of(choice, **fields)
    receipt = with_client(lambda client, _: client.decide(job, decision))
    if as_json:
        output.emit(receipt.model_dump())
    if receipt.refusal:
        output.note(f"refused ({receipt.refusal.code}): {receipt.refusal.message}", "red")
        sys.exit(1)
    if not as_json:
        output.say(f"{_DONE[choice]} gate {receipt.gate_id} of job {job}.")
