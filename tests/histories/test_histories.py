"""The current workflow code must be able to resume every job that an earlier version began."""

import gzip
import json
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest
from temporalio import workflow
from temporalio.api.enums.v1 import EventType
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner

from cerebrum.payloads import events
from cerebrum.store.data_converter import data_converter
from cerebrum.workflows import interpreter
from cerebrum.workflows.job import JobWorkflow
from cerebrum.workflows.recorder import EventRecorder

FILES = sorted(Path(__file__).parent.glob("*/*.json.gz"))


@cache
def read(file):
    job_id, _, text = gzip.decompress(file.read_bytes()).decode().partition("\n")
    return WorkflowHistory.from_json(job_id, text)


async def replay(file):
    replayer = Replayer(
        workflows=[JobWorkflow],
        workflow_runner=UnsandboxedWorkflowRunner(),
        data_converter=replace(data_converter(None), payload_codec=None),
    )
    done = await replayer.replay_workflow(read(file), raise_on_replay_failure=False)
    return done.replay_failure


def stored_events(file):
    """Return the events that the history's activities stored in Postgres, by key."""
    found = {}
    for event in read(file).events:
        for payload in event.activity_task_scheduled_event_attributes.input.payloads:
            request = json.loads(payload.data)
            batch = request if "job_id" in request else request.get("events") or {"events": []}
            found |= {each["key"]: (each["type"], each["level_id"]) for each in batch["events"]}
    return found


async def changed_events(file, monkeypatch):
    """Replay, and return the stored events that today's code does not emit in the same position."""
    emitted, emit = {}, EventRecorder.emit

    def spy(recorder, *args, **options):
        emit(recorder, *args, **options)
        emitted.update({each.key: (each.type, each.level_id) for each in recorder._pending})

    monkeypatch.setattr(EventRecorder, "emit", spy)
    assert await replay(file) is None
    return stored_events(file).items() - emitted.items()


@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parent.name}/{file.name}")
async def test_a_committed_history_replays_with_the_same_events(file, monkeypatch):
    """An extra event may replay cleanly here, yet break a history with other timing."""
    assert not await changed_events(file, monkeypatch)


async def test_one_more_event_is_caught_even_where_the_replay_goes_through(monkeypatch):
    file = next(file for file in FILES if file.name == "escalation.json.gz")
    retrieve = interpreter.retrieve_context

    async def one_more_event(job, ctx):
        job.recorder.emit(events.OutageWait(waiting_for=[]))
        await retrieve(job, ctx)

    monkeypatch.setattr(interpreter, "retrieve_context", one_more_event)

    assert await changed_events(file, monkeypatch)


def test_the_histories_end_in_every_way_that_a_run_can():
    endings = {EventType.Name(read(file).events[-1].event_type) for file in FILES}

    ways = ("COMPLETED", "FAILED", "CANCELED", "CONTINUED_AS_NEW")
    assert endings >= {f"EVENT_TYPE_WORKFLOW_EXECUTION_{way}" for way in ways}


async def test_a_change_that_would_break_a_running_job_is_caught(monkeypatch):
    async def one_more_timer(job, ctx):
        await workflow.sleep(1)

    monkeypatch.setattr(interpreter, "retrieve_context", one_more_timer)

    assert isinstance(await replay(FILES[-1]), workflow.NondeterminismError)
