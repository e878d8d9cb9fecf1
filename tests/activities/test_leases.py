"""What becomes of a running tool when Temporal drops its activity."""

import asyncio
import threading

import pytest
from temporalio.exceptions import ApplicationError

from tests.support.provider import Answer
from tests.support.stack import until

PLUGIN = """
import asyncio
import pathlib

from cerebrum import register_tool


@register_tool("until_released")
async def until_released(folder: str):
    with pathlib.Path(folder, "started").open("a") as file:
        file.write("x")
    try:
        while not pathlib.Path(folder, "released").exists():
            await asyncio.sleep(0.05)
    except asyncio.CancelledError:
        pathlib.Path(folder, "cancelled").touch()
        raise
    return "done"
"""


@pytest.fixture
def tool(engine, tmp_path):
    plugin = engine.scenarios / "plugins" / "until_released.py"
    plugin.write_text(PLUGIN)
    yield f"{{id: t, kind: tool, tool: until_released, args: {{folder: '{tmp_path}'}}}}"
    (tmp_path / "released").touch()
    plugin.unlink()


@pytest.mark.parametrize("end", ["cancel", pytest.param("terminate", marks=pytest.mark.slow)])
async def test_a_tool_stops_when_its_job_ends(engine, tool, tmp_path, end):
    # With a model call in flight, a cancelled job ends without cancelling each activity.
    marker = engine.script(Answer(hold=threading.Event()))
    body = f"levels: [{{id: both, kind: aggregator, fan_out: [{tool}, {{id: call}}]}}]"
    job = await engine.start(body, marker)
    await until(lambda: (tmp_path / "started").exists() and engine.calls(marker))

    await getattr(job.handle, end)()

    await until((tmp_path / "cancelled").exists, 40)


@pytest.mark.slow
async def test_a_tool_runs_on_when_only_its_attempt_is_lost(engine, tool, tmp_path):
    job = await engine.start(f"levels: [{tool}]")
    await until((tmp_path / "started").exists)
    pending = (await job.handle.describe()).raw_description.pending_activities
    (lost,) = [each.activity_id for each in pending if each.activity_type.name == "run_tool"]

    handle = engine.temporal.get_async_activity_handle(
        workflow_id=job.id, run_id=None, activity_id=lost
    )
    await handle.fail(ApplicationError("lost"))
    await asyncio.sleep(4)  # For a heartbeat to tell the attempt, and a renewal to follow.
    (tmp_path / "released").touch()

    assert (await job.ended()).output == "done"
    assert (tmp_path / "started").read_text() == "x"
