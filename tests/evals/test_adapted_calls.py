"""Replaying jobs whose calls were resized, counted, shortened or moved to another model."""

import pytest

from tests.support.engine import model
from tests.support.projects import calls, writes
from tests.support.provider import Answer
from tests.support.strict_provider import counting_handler, reasoner, within


async def test_a_count_lets_a_tight_job_run_and_is_asked_for_only_then(author, engine, monkeypatch):
    asked = []
    handler = counting_handler("/v1/messages/count_tokens", asked)
    monkeypatch.setattr(engine.provider, "RequestHandlerClass", handler)
    engine.configure([model("counting:m")])
    catalog = engine.config / "model_catalog.yaml"
    catalog.write_text(catalog.read_text().replace("openai_chat", "anthropic"))
    flow = f"levels: [{{id: a, max_output_tokens: 100, system: {'word ' * 2_000}}}]"

    assert ((await engine.run(flow)).output, asked) == ("ok", [])
    job = await author.start(flow, "ok", budget={"max_cost_usd": 0.005})
    await author.record(job)
    assert (job.output, len(asked)) == ("ok", 1)
    assert (await author.eval())["passed"] and len(asked) == 1


async def test_settings_and_resized_calls_replay(author, engine):
    engine.configure([model("p:m", max_output_tokens=64_000)])
    flow = "levels: [{id: a, max_output_tokens: 1000, temperature: 0.5, stop: [END]}]"
    fixture = await author.record(await author.start(flow, within(6_000, reasoner(2_000, "tags"))))

    sends = fixture["cassette"]["calls"]["a.1.1"]
    assert [sent["request"]["max_output_tokens"] for sent in sends] == [1_000, 9_192, 4_596]
    assert (await author.eval())["passed"]
    author.edit("0.5", "0")
    assert "temperature" in await author.problems()


@pytest.mark.slow
async def test_a_providers_figure_sets_the_lower_cap(author):
    flow = "levels: [{id: a}]"
    await author.record(await author.start(flow, within(4_000, "ok")))
    author.edit('"fault":', '"fitting_cap": 3333, "fault":', author.golden)
    author.edit('"max_output_tokens": 2048', '"max_output_tokens": 3333', author.golden)

    assert (await author.eval())["passed"]


@pytest.mark.slow
async def test_replies_that_are_always_cut_replay(author, engine):
    engine.configure([model("p:a", strength=50), model("p:b")])
    job = await author.start("levels: [{id: a}]", reasoner(10**6))

    assert (await author.record(job))["expected"]["error"] == "reply_truncated"
    assert (await author.eval())["passed"]


@pytest.mark.slow
@pytest.mark.parametrize("status", [402, 503])
async def test_a_loop_that_was_shortened_and_restarted_replays(author, engine, status):
    small = {"context_tokens": 4_000, "max_output_tokens": 1_100}
    engine.configure([model("p:a", strength=50, **small), model("q:b", **small)])
    read = calls("read_file", path="a")
    answers = [writes("a", "x" * 4_000), read, read, read, Answer(status=status), read, "done"]
    flow = "levels: [{id: a, tools: [write_file, read_file], patience_s: 0}]"
    job = await author.start(flow, *(within(4_000, answer) for answer in answers))
    await author.record(job, "--skip-scan")

    assert job.output == "done" and "were cut" in engine.calls(author.marker)[4].results[1]
    assert (await author.eval())["passed"]


@pytest.mark.slow
async def test_a_call_that_the_provider_rejected_is_not_run(author):
    flow = "levels: [{id: a, tools: [write_file]}]"
    await author.record(await author.start(flow, writes("a", "x"), "ok"), "--skip-scan")
    author.edit(
        '"name": "write_file",\n              "arg',
        '"rejection": "No path.", "name": "write_file", "arg',
        author.golden,
    )

    assert "rejected this call, so it was not made: No path." in await author.problems()
