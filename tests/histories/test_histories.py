"""Today's workflow code must carry on every job that an earlier version began."""

import gzip
from dataclasses import replace
from pathlib import Path

import pytest
from temporalio import workflow
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner

from cerebrum.runtime.converter import data_converter
from cerebrum.workflows import interpreter
from cerebrum.workflows.job import JobWorkflow

FILES = sorted(Path(__file__).parent.glob("*/*.json.gz"))


async def replay(file):
    job_id, _, text = gzip.decompress(file.read_bytes()).decode().partition("\n")
    replayer = Replayer(
        workflows=[JobWorkflow],
        workflow_runner=UnsandboxedWorkflowRunner(),
        data_converter=replace(data_converter(None), payload_codec=None),
    )
    history = WorkflowHistory.from_json(job_id, text)
    return (await replayer.replay_workflow(history, raise_on_replay_failure=False)).replay_failure


@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parent.name}/{file.name}")
async def test_a_committed_history_replays(file):
    assert await replay(file) is None


async def test_a_change_that_would_break_a_running_job_is_caught(monkeypatch):
    async def one_more_step(job, place):
        await workflow.sleep(1)

    monkeypatch.setattr(interpreter, "retrieve_context", one_more_step)

    assert isinstance(await replay(FILES[-1]), workflow.NondeterminismError)
