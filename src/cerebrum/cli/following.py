"""Watching a job from a terminal."""

from __future__ import annotations

import asyncio
import os
import sys
from collections.abc import AsyncIterator
from contextlib import suppress

from cerebrum.cli import describing, output
from cerebrum.cli.gates import decision_of, how_to_decide, question
from cerebrum.client import Client
from cerebrum.errors import CerebrumError, InputError
from cerebrum.payloads.events import Event
from cerebrum.payloads.job import UNFINISHED, Decision, Gate

_POLL_S = 0.05
_QUIET_POLL_S = 0.3
_ACTIVITY_S = 2
_CHOICES = {
    **dict.fromkeys(("y", "yes", "approve"), "approve"),
    **dict.fromkeys(("n", "no", "reject"), "reject"),
}


async def job_events(client: Client, job_id: str, *, follow: bool) -> AsyncIterator[Event]:
    seq, pause = 0, _POLL_S
    while True:
        # Read before the events, so that none can be stored unseen between the two.
        ended = await client.queries.status(job_id) not in (None, *UNFINISHED)
        found = await client.queries.events(job_id, after=seq)
        for event in found:
            yield event
        if found:
            seq, pause = found[-1].seq, _POLL_S
        elif ended or not follow:
            return
        else:
            await asyncio.sleep(pause)
            pause = min(_QUIET_POLL_S, pause * 1.2)


async def watch(client: Client, job_id: str) -> None:
    """Show progress until the job ends, and ask at its gates if a person is at the terminal."""
    work = [asyncio.create_task(step(client, job_id)) for step in (_narrate, _show_activity)]
    try:
        done, _ = await asyncio.wait(work, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        for task in work:
            task.cancel()


async def _narrate(client: Client, job_id: str) -> None:
    asking: dict[str, asyncio.Task[None]] = {}
    terminal = asyncio.Lock()
    try:
        async for event in job_events(client, job_id, follow=True):
            if event.type == "approval_requested":
                gate = await client.in_full(Gate.model_validate(event.data))
                asking[gate.gate_id] = asyncio.create_task(_ask(client, job_id, gate, terminal))
            elif event.type == "approval_decided" and event.data["gate_id"] in asking:
                asking.pop(event.data["gate_id"]).cancel()
            if line := describing.line(event):
                output.note(f"  {line}")
    finally:
        for task in asking.values():
            task.cancel()


async def _show_activity(client: Client, job_id: str) -> None:
    """Show downloads, and give up on a job that Temporal closed with no record of its own."""
    shown: list[str] = []
    while True:
        await asyncio.sleep(_ACTIVITY_S)
        with suppress(CerebrumError):  # Temporal may be restarting; the job is safe meanwhile.
            lines = await client.activity(job_id)
            if lines is None and await client.queries.status(job_id) is None:
                break
            for line in lines or []:
                if line not in shown:
                    output.note(f"  {line}")
            shown = lines or []
    raise CerebrumError("job_lost", f"Temporal closed '{job_id}' before a worker recorded it.")


async def _ask(client: Client, job_id: str, gate: Gate, terminal: asyncio.Lock) -> None:
    async with terminal:
        output.note(question(gate), "yellow")
        while sys.stdin.isatty() and (typed := await _read_line(gate)) is not None:
            try:
                if (decision := _decision(gate, typed)) is None:
                    continue
                refusal = (await client.decide(job_id, decision)).refusal
            except CerebrumError as error:
                output.note(error.message, "red")
                continue
            if refusal is None or refusal.code in ("gate_not_open", "no_open_gate"):
                return
        output.note(f"Waiting. {how_to_decide(job_id, gate)}")


def _decision(gate: Gate, typed: str) -> Decision | None:
    if not typed:
        return None
    if gate.kind == "question":
        return decision_of("answer", gate_id=gate.gate_id, text=typed.removeprefix(">").strip())
    word, _, comment = typed.partition(":")
    if (choice := _CHOICES.get(word.strip().lower())) and typed not in (gate.options or ()):
        return decision_of(choice, gate_id=gate.gate_id, comment=comment.strip() or None)
    if not gate.takes_answers:
        raise InputError("answer_not_taken", "Type y or n.")
    if gate.options is None and not typed.startswith(">"):
        # Otherwise "nope" would count as an answer, and let the job go on.
        raise InputError("malformed_decision", "Type y or n, or put > before an answer.")
    return decision_of("answer", gate_id=gate.gate_id, text=typed.removeprefix(">").strip())


async def _read_line(gate: Gate) -> str | None:
    """Without blocking, as the gate may be decided from somewhere else."""
    other = ", or an option" if gate.options else ", or > and an answer" * gate.takes_answers
    usual = f'Type y to approve, n or "n: the reason" to reject{other}:'
    output.note("Type your answer:" if gate.kind == "question" else usual)
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(sys.stdin.fileno(), ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(sys.stdin.fileno())
    typed = os.read(sys.stdin.fileno(), 65_536)
    return typed.decode(errors="replace").strip() if typed else None
