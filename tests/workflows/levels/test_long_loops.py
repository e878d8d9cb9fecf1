"""Tool loops that outgrow their model's context, their budget's byte bound, or their model."""

from itertools import pairwise

import pytest

from tests.support.engine import model
from tests.support.projects import calls, writes
from tests.support.provider import Answer
from tests.support.provider_refusals import rejected_tool_call
from tests.support.strict_provider import within

LOOP = "levels: [{id: a, tools: [write_file, read_file, note], max_turns: 40, patience_s: 0}]"
TWO = [model("one:a", strength=60), model("one:sibling", strength=55), model("two:b")]


def reader(turns):
    """Writes a file of about 1,000 tokens, and reads it until that turn."""

    def answer(call):
        if call.turn == 1:
            return writes("a.txt", "start " + "x" * 4_000 + " end")
        return "done" if call.turn == turns else calls("read_file", path="a.txt")

    return answer


@pytest.mark.parametrize("catalog", [12_000, 128_000], ids=["foreseen", "refused"])
async def test_old_results_are_cut_in_a_few_large_steps(engine, catalog):
    engine.configure([model("p:m", context_tokens=catalog, max_output_tokens=1_100)])
    marker = engine.script(within(12_000, reader(20)))
    job = await engine.run(LOOP, marker)

    sent = engine.calls(marker)
    answered = [call.body["messages"] for call in sent if call.billed]
    edits = sum(now[: len(before)] != before for before, now in pairwise(answered))
    assert (job.output, len(answered)) == ("done", 20)
    assert 1 <= edits <= 4 and len(sent) - 20 == (edits if catalog > 12_000 else 0)
    oldest, newest = sent[-1].results[1], sent[-1].results[-1]
    assert "were cut" in oldest and "start" in oldest and len(oldest) < 500
    assert "x" * 4_000 in newest


async def test_a_rejected_call_with_no_usage_does_not_get_results_cut(engine):
    engine.configure([model("p:m", context_tokens=20_000, max_output_tokens=1_100)])
    rejected = rejected_tool_call("read_file", {}, mid_stream=True)
    marker = engine.script(lambda call: rejected if call.turn == 5 else reader(6)(call))

    assert (await engine.run(LOOP, marker)).output == "done"
    assert "were cut" not in str(engine.calls(marker)[-1].body)


async def test_a_retry_follows_a_shortened_loop_without_paying_again(engine):
    engine.configure([model("p:m", context_tokens=4_000, max_output_tokens=1_100)])
    down = Answer(status=402)
    marker = engine.script(within(4_000, lambda call: down if call.turn == 7 else reader(7)(call)))
    failed = await engine.run(LOOP, marker)
    engine.provider.on(marker, "done")
    before = len(engine.calls(marker))

    assert engine.home.json("retry", failed.id)["output"] == "done"
    assert [call.turn for call in engine.calls(marker)[before:]] == [7]
    assert "were cut" in engine.calls(marker)[-1].results[1]


async def test_a_budget_near_the_real_cost_is_enough_for_a_loop(engine):
    engine.configure([model("p:m", price=(1, 0), max_output_tokens=1_100)])
    first, second = (engine.script(within(10**6, reader(8))) for _ in range(2))
    real = (await engine.run(LOOP, first)).result["cost_usd"]
    job = await engine.run(LOOP, second, budget={"max_cost_usd": real * 1.15})

    assert (job.output, job.result["cost_usd"]) == ("done", real)


@pytest.mark.parametrize(
    ("status", "reason", "heir"),
    [(402, "billing", "b"), (404, "model_not_found", "sibling"), (503, "unavailable", "sibling")],
)
async def test_the_next_candidate_takes_over_and_repeats_no_effect(
    engine, tmp_path, status, reason, heir
):
    engine.configure(TWO)
    log = tmp_path / "log"
    once, other = (calls("note", path=str(log), text=text) for text in ("once", "other"))
    marker = engine.script(
        *(writes("a.txt", "kept"), once, Answer(status=status)),
        *(calls("read_file", path="a.txt"), once, other, "done"),
    )
    job = await engine.run(LOOP, marker)

    last = engine.calls(marker)[-1]
    assert (job.output, job.level("a")["attempts"]) == ("done", 1)
    assert engine.models_called(marker) == ["a"] * 3 + [heir] * 4
    assert log.read_text() == "once\nother\n"
    assert "write_file" in last.prompt and '"once"' in last.prompt
    assert "kept" in last.results[0] and "not made again" in last.results[1]
    assert [(e["from"], e["reason"]) for e in job.data("model_fallback")] == [("one:a", reason)]


async def test_with_no_candidate_left_the_error_names_each_model(engine):
    engine.configure(TWO)
    marker = engine.script(lambda call: writes("a", "") if call.turn == 1 else Answer(status=401))
    job = await engine.run(LOOP, marker)

    assert (job.code, engine.models_called(marker)) == ("models_failed", ["a", "a", "b", "b"])
    assert job.message.count("[auth]") == 2


async def test_a_retry_follows_the_restart_and_can_return_to_the_first_model(engine, tmp_path):
    engine.configure([TWO[0], TWO[2]])
    log, broke = tmp_path / "log", Answer(status=402)
    noted = calls("note", path=str(log), text="once")
    failed = await engine.run(LOOP, marker := engine.script(writes("a", ""), broke, noted, broke))
    answers = iter([noted, "done"])
    engine.provider.on(marker, lambda call: next(answers) if call.model == "a" else broke)

    assert engine.home.json("retry", failed.id)["output"] == "done"
    assert engine.models_called(marker)[4:] == ["b", "a", "a"]
    assert log.read_text() == "once\n"
