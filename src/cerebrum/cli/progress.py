"""Following a job in the terminal: its progress, and prompts at its gates."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

from cerebrum.cli import output
from cerebrum.cli.formats import progress_line
from cerebrum.cli.gate_prompt import prompt_at_gate
from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.jobs.client import JobClient
from cerebrum.payloads.event import Event
from cerebrum.payloads.job import UNFINISHED, Gate

_POLL_S = 0.015
_MAX_POLL_S = 0.3
_ACTIVITY_POLL_S = 2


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
                prompts[gate.gate_id] = asyncio.create_task(
                    prompt_at_gate(client, job_id, gate, terminal)
                )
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
