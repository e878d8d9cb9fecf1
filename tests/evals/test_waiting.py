"""A job that waited out an outage, or gave up on one, replays without the waiting."""

import pytest

from tests.support.engine import model
from tests.support.provider import Answer
from tests.support.search import SearchServer
from tests.support.stack import until

DOWN = Answer(status=503)


async def replayed(author):
    """Replay the job, and return how many timers it set besides the one for its duration."""
    assert (await author.eval())["passed"]
    listed = author.engine.temporal.list_workflows(f"WorkflowType = '{author.id}'")
    (replay,) = [found async for found in listed if found.id.startswith("eval-")]
    history = await author.engine.job(replay.id).handle.fetch_history()
    summaries = [event.user_metadata.summary.data for event in history.events]
    return sum(b"wait for" in summary or b"retry later" in summary for summary in summaries)


async def test_one_level_waits_and_the_next_gives_up(author, engine):
    engine.configure([model("acme:big", strength=50), model("other:small")])
    flow = """
        levels:
          - {id: a}
          - {id: b, patience_s: 1, escalate_to: c}
          - {id: c, prompt: "mend {{ feedback }}"}
    """
    job = await author.start(flow, DOWN, DOWN, "ok", DOWN)

    assert (await author.record(job))["expected"]["path"] == ["a", "b", "c"]
    assert await replayed(author) == 0


@pytest.mark.slow
async def test_a_job_that_gave_up_without_sending_replays(author, engine):
    resting = engine.script(Answer(status=429, headers={"retry-after": "60"}))
    await engine.run("levels: [{id: a, patience_s: 0}]", resting)
    fixture = await author.record(await author.start("levels: [{id: a, patience_s: 1}]"))

    assert (fixture["expected"]["error"], "calls" in fixture["cassette"]) == (
        "models_failed",
        False,
    )
    assert await replayed(author) == 0


@pytest.mark.slow
@pytest.mark.parametrize("cancelled", [False, True])
async def test_a_batch_that_was_waiting_replays(author, engine, cancelled):
    flow = f"""
        levels:
          - id: all
            kind: aggregator
            for_each: inputs.items
            fan_out:
              - id: c
                patience_s: {900 if cancelled else 2}
                prompt: "{{{{ prompt }}}} {{{{ item }}}}"
    """
    job = await author.start(
        flow,
        lambda call: DOWN if "lost" in call.prompt else "ok",
        inputs={"items": ["a", "lost"] * 2},
    )
    if cancelled:
        await until(lambda: len(engine.calls(author.marker)) > 5)
        await job.handle.cancel()
    await author.record(job)

    assert await replayed(author) == 0


@pytest.mark.slow
async def test_a_tool_level_that_waited_and_retried_replays(author, engine):
    flow = """
        levels:
          - id: a
            kind: tool
            tool: web_search
            args: {query: tides}
            patience_s: 2
            max_retries: 1
            escalate_to: b
          - {id: b, prompt: "{{ prompt }} {{ feedback }}"}
    """
    with SearchServer() as search, engine.exporting(SEARXNG_URL=search.env["SEARXNG_URL"]):
        search.answers["searxng"] = 503, "down"
        fixture = await author.record(await author.start(flow, "ok"))

    assert "a.1.1+2" in fixture["cassette"]["tools"]
    assert "patience_s" in engine.calls(author.marker)[0].prompt
    assert await replayed(author) == 0
