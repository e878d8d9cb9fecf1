"""Following a job in the terminal: its progress, and prompts at its gates."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator
from contextlib import suppress

from cerebrum.cli import output
from cerebrum.cli.formats import gate_text, how_to_decide, progress_line
from cerebrum.cli.job_options import build_decision
from cerebrum.errors import CerebrumError, ErrorCode, InputError
from cerebrum.jobs.client import JobClient
from cerebrum.payloads.events import Event
from cerebrum.payloads.job import UNFINISHED, Gate, GateDecision

_POLL_S = 0.05
_MAX_POLL_S = 0.3
_ACTIVITY_POLL_S = 2
_CHOICES = {
    **dict.fromkeys(("y", "yes", "approve"), "approve"),
    **dict.fromkeys(("n", "no", "reject"), "reject"),
}


async def job_events(client: JobClient, job_id: str, *, follow: bool) -> AsyncIterator[Event]:
    seq, pause = 0, _POLL_S
    while True:
        # Read the status first, so that no event stored between the two reads is missed.
        ended = await client.queries.status(job_id) not in (None, *UNFINISHED)
        events = await client.queries.events(job_id, after=seq)
        for event in events:
            yield event
        if events:
            seq, pause = events[-1].seq, _POLL_S
        elif ended or not follow:
            return
        else:
            await asyncio.sleep(pause)
            pause = min(_MAX_POLL_S, pause * 1.2)


async def watch(client: JobClient, job_id: str) -> None:
    """Show progress until the job ends, and prompt at its gates if stdin is a terminal."""
    tasks = [asyncio.create_task(show(client, job_id)) for show in (_show_events, _show_activity)]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        for task in tasks:
            task.cancel()


async def _show_events(client: JobClient, job_id: str) -> None:
    prompts: dict[str, asyncio.Task[None]] = {}
    terminal = asyncio.Lock()
    try:
        async for event in job_events(client, job_id, follow=True):
            if event.type == "approval_requested":
                gate = await client.with_full_prompt(Gate.model_validate(event.data))
                prompts[gate.gate_id] = asyncio.create_task(_prompt(client, job_id, gate, terminal))
            elif event.type == "approval_decided" and event.data["gate_id"] in prompts:
                prompts.pop(event.data["gate_id"]).cancel()
            if line := progress_line(event):
                output.note(f"  {line}")
    finally:
        for task in prompts.values():
            task.cancel()


async def _show_activity(client: JobClient, job_id: str) -> None:
    """Show downloads in progress. Raise if Temporal closed the job before it was recorded."""
    shown: list[str] = []
    while True:
        await asyncio.sleep(_ACTIVITY_POLL_S)
        with suppress(CerebrumError):  # Temporal may be restarting, which is harmless.
            lines = await client.heartbeat_messages(job_id)
            if lines is None and await client.queries.status(job_id) is None:
                break
            for line in lines or []:
                if line not in shown:
                    output.note(f"  {line}")
            shown = lines or []
    raise CerebrumError(
        ErrorCode.JOB_LOST, f"Temporal closed '{job_id}' before a worker recorded it."
    )


async def _prompt(client: JobClient, job_id: str, gate: Gate, terminal: asyncio.Lock) -> None:
    async with terminal:
        output.note(gate_text(gate), "yellow")
        while sys.stdin.isatty() and (line := await _read_line(gate)) is not None:
            try:
                if (decision := _parse_decision(gate, line)) is None:
                    continue
                refusal = (await client.decide(job_id, decision)).refusal
            except CerebrumError as error:
                output.note(error.message, "red")
                continue
            if refusal is None or refusal.code in (ErrorCode.GATE_NOT_OPEN, ErrorCode.NO_OPEN_GATE):
                return
        output.note(f"Waiting. {how_to_decide(job_id, gate)}")


def _parse_decision(gate: Gate, line: str) -> GateDecision | None:
    if not line:
        return None
    if gate.kind == "question":
        return build_decision("answer", gate_id=gate.gate_id, text=line.removeprefix(">").strip())
    word, _, comment = line.partition(":")
    if (choice := _CHOICES.get(word.strip().lower())) and line not in (gate.options or ()):
        return build_decision(choice, gate_id=gate.gate_id, comment=comment.strip() or None)
    if not gate.takes_answers:
        raise InputError(ErrorCode.ANSWER_NOT_TAKEN, "Type y or n.")
    if gate.options is None and not line.startswith(">"):
        # Otherwise "nope" would count as an answer, and the job would continue.
        raise InputError(ErrorCode.MALFORMED_DECISION, "Type y or n, or put > before an answer.")
    return build_decision("answer", gate_id=gate.gate_id, text=line.removeprefix(">").strip())


async def _read_line(gate: Gate) -> str | None:
    """Read a line without blocking, because the gate may be decided elsewhere meanwhile."""
    alternative = ", or an option" if gate.options else ", or > and an answer" * gate.takes_answers
    instructions = f'Type y to approve, n or "n: the reason" to reject{alternative}:'
    output.note("Type your answer:" if gate.kind == "question" else instructions)
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(sys.stdin.fileno(), ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(sys.stdin.fileno())
    line = os.read(sys.stdin.fileno(), 65_536)
    return line.decode(errors="replace").strip() if line else None
