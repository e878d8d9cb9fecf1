"""Today's workflow code must carry on every job that an earlier version began."""

import gzip
from dataclasses import replace
from pathlib import Path

import pytest
from temporalio import workflow
from temporalio.api.enums.v1 import EventType
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner

from cerebrum.runtime.converter import data_converter
from cerebrum.workflows import interpreter
from cerebrum.workflows.job import JobWorkflow

FILES = sorted(Path(__file__).parent.glob("*/*.json.gz"))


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


@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parent.name}/{file.name}")
async def test_a_committed_history_replays(file):
    assert await replay(file) is None


def test_the_histories_end_in_every_way_that_a_run_can():
    endings = {EventType.Name(read(file).events[-1].event_type) for file in FILES}

    ways = ("COMPLETED", "FAILED", "CANCELED", "CONTINUED_AS_NEW")
    assert endings >= {f"EVENT_TYPE_WORKFLOW_EXECUTION_{way}" for way in ways}


async def test_a_change_that_would_break_a_running_job_is_caught(monkeypatch):
    async def one_more_step(job, place):
        await workflow.sleep(1)

    monkeypatch.setattr(interpreter, "retrieve_context", one_more_step)

    assert isinstance(await replay(FILES[-1]), workflow.NondeterminismError)
