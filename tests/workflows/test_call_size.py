"""Room for reasoning, caps that do not fit the context, and sampling settings."""

import json

import pytest

from tests.support.engine import model
from tests.support.provider import Answer, stream
from tests.support.strict_provider import reasoner, within

SHORT = "levels: [{id: a, max_output_tokens: 1000}]"
EFFORTS = {"efforts": ["none", "low", "high"], "max_output_tokens": 64_000}


def sizes(engine, marker):
    return [(c.max_output_tokens, c.body.get("reasoning_effort")) for c in engine.calls(marker)]


@pytest.mark.parametrize(
    ("effort", "size"),
    [("null", (9_192, None)), ("low", (5_096, "low")), ("none", (1_000, "none"))],
)
async def test_a_model_that_reasons_gets_room_on_top(engine, effort, size):
    engine.configure([model("p:m", reasons_by_default=True, **EFFORTS)])
    marker = engine.script(reasoner({None: 3_000, "low": 2_000, "none": 0}))
    job = await engine.run(
        f"levels: [{{id: a, max_output_tokens: 1000, effort: {effort}}}]", marker
    )

    assert (job.output, sizes(engine, marker)) == ("Oslo", [size])


async def test_the_effort_is_lowered_only_if_the_budget_lacks_room(engine):
    engine.configure([model("p:m", price=(0, 1), reasons_by_default=True, **EFFORTS)])
    roomy, tight = (engine.script(reasoner({None: 3_000, "none": 0})) for _ in range(2))
    for marker, usd in ((roomy, 0.0051), (tight, 0.005)):
        assert (await engine.run(SHORT, marker, budget={"max_cost_usd": usd})).output == "Oslo"

    assert (sizes(engine, roomy), sizes(engine, tight)) == ([(5_100, None)], [(1_000, "none")])


@pytest.mark.parametrize("marked", ["usage", "tags", "hidden"])
async def test_a_model_that_the_catalog_misdescribes_gets_room_after_one_cut(engine, marked):
    engine.configure([model("p:m", max_output_tokens=64_000)])
    marker = engine.script(reasoner(3_000, marked))
    job = await engine.run(
        SHORT + "\nedges: [{from: a, to: a, max_visits: 1}, {from: a, to: end}]", marker
    )

    assert (job.output, job.level("a")["attempts"]) == ("Oslo", 1)
    assert [cap for cap, _ in sizes(engine, marker)] == [1_000, 9_192, 9_192]


@pytest.mark.parametrize(
    "reasoning",
    [{"content": f"<think>{'hmm ' * 700}</think>"}, {"reasoning_content": "hmm " * 700}],
    ids=["tags", "field"],
)
async def test_uncounted_reasoning_that_leaves_half_an_answer_gets_room(engine, reasoning):
    engine.configure([model("p:m", max_output_tokens=64_000)])
    half = {"delta": {"content": "word" * 300}, "finish_reason": "length"}
    usage = {"prompt_tokens": 10, "completion_tokens": 1_000}
    cut = stream({"choices": [{"delta": reasoning}]}, {"choices": [half], "usage": usage})
    marker = engine.script(lambda call: cut if call.max_output_tokens == 1_000 else "Oslo")

    assert (await engine.run(SHORT, marker)).output == "Oslo"
    assert [cap for cap, _ in sizes(engine, marker)] == [1_000, 9_192]


async def test_endless_reasoning_gets_more_room_then_less_effort_within_the_estimate(engine):
    engine.configure([model("p:m", reasons_by_default=True, **EFFORTS)])
    marker = engine.script(reasoner({None: 10**6, "low": 10**6, "none": 0}))
    scenario = engine.write("levels: [{id: a, max_output_tokens: 1000, on_fail: abort}]")
    told = engine.home.json("run", scenario, marker, "--dry-run")
    job = await (await engine.start_raw(scenario, marker)).ended()

    assert job.output == "Oslo"
    assert sizes(engine, marker) == [
        (9_192, None), (33_768, None), (33_768, "low"), (33_768, "none")
    ]  # fmt: skip
    assert 0.15 < job.result["cost_usd"] < told["worst_case_usd"] < 0.25


async def test_a_cut_request_is_not_sent_again_by_the_levels_retries(engine):
    marker = engine.script("word " * 2_000)
    job = await engine.run(SHORT, marker)

    first, second = engine.calls(marker)
    assert job.code == "reply_truncated"
    assert (first.max_output_tokens, second.max_output_tokens) == (1_000, 1_000)
    assert "was cut" in second.prompt and "was cut" not in first.prompt


async def test_a_model_that_cannot_stop_reasoning_gives_way_to_one_with_the_same_cap(engine):
    engine.configure([model("p:thinker", strength=90), model("p:plain")])
    marker = engine.by_model(thinker=reasoner(10**6))

    assert (await engine.run(SHORT, marker)).output == "plain"
    assert [cap for cap, _ in sizes(engine, marker)] == [1_000, 4_096, 1_000]


async def test_reasoning_is_no_part_of_a_text_output(engine):
    marker = engine.script(
        "<think>Bergen?</think>", Answer(calls=[("list_files", {})]), "Bergen? No.</think>\nOslo"
    )
    job = await engine.run("levels: [{id: a, tools: [list_files]}]", marker)

    assert (job.output, job.level("a")["attempts"]) == ("Oslo", 2)
    assert "only reasoning" in engine.calls(marker)[1].prompt
    assert "Bergen" not in json.dumps(job.data("level_finished"))


@pytest.mark.parametrize(
    ("catalog", "answer", "caps"),
    [
        (8_192, "Oslo", [4_096, 2_048]),
        (128_000, "Oslo", [4_096, 2_048]),
        # The first reply's usage shows what the prompt leaves.
        (8_192, "word" * 3_000, [4_096, 2_048, 3_642]),
    ],
    ids=["known", "overstated", "long"],
)
async def test_a_cap_that_overflows_the_context_is_lowered(engine, catalog, answer, caps):
    engine.configure([model("p:m", context_tokens=catalog)])
    marker = engine.script(within(8_192, answer))
    job = await engine.run("levels: [{id: a}]", marker.ljust(18_144, "x"))

    assert job.output == answer
    assert [cap for cap, _ in sizes(engine, marker)] == caps


async def test_a_cap_that_cannot_fit_is_not_sent(engine):
    engine.configure([model("p:m", context_tokens=8_192)])
    marker = engine.script()
    await engine.run("levels: [{id: a}]", marker + " word" * 4_999)

    assert sizes(engine, marker) == [(3_192, None)]


async def test_a_prompt_that_no_cap_makes_room_for_fails_after_a_few_free_tries(engine):
    marker = engine.script(within(10, "never"))
    job = await engine.run("levels: [{id: a}]", marker)

    assert (job.code, job.result["cost_usd"]) == ("context_overflow", 0)
    assert [cap for cap, _ in sizes(engine, marker)] == [4_096, 2_048, 1_024, 512, 256, 128]


async def test_sampling_settings_reach_every_turns_request(engine):
    marker = engine.script(Answer(calls=[("list_files", {})]), "done")
    body = "levels: [{id: a, tools: [list_files], temperature: 0, top_p: 0.9, stop: END}]"
    job = await engine.run(body, marker)

    rows = engine.sql("SELECT request FROM calls WHERE job_id = %s", job.id)
    settings = [[row["request"][key] for key in ("temperature", "top_p", "stop")] for row in rows]
    assert settings == [[0, 0.9, ["END"]]] * 2


@pytest.mark.parametrize(
    "block", ["[THINK]{}[/THINK]", "◁think▷{}◁/think▷", "\n<seed:think>{}</seed:think>\n"]
)
async def test_other_vendors_tags_are_reasoning_too(engine, block):
    flow = "levels: [{id: a, output_schema: {type: object}}]"
    text = engine.script(block.format("Bergen?") + "Oslo")
    data = engine.script(block.format('{"city": "Bergen"}') + '{"city": "Oslo"}')

    assert (await engine.run(SHORT, text)).output == "Oslo"
    assert (await engine.run(flow, data)).output == {"city": "Oslo"}
