"""Choosing models, and what happens when providers fail."""

import json
import threading

import pytest
from redis import Redis

from tests.support.engine import model
from tests.support.provider import Answer
from tests.support.stack import until

ONE = "levels: [{id: a}]"
TIERS = [
    model("p:gratis", "free", 10, (0, 0)),
    model("p:small", "cheap", 40),
    model("p:medium", "mid", 60),
    model("p:large", "frontier", 90),
]
BAND = [
    model("p:first", strength=50),
    model("p:second", strength=40),
    model("q:third", strength=30),
]
NEEDS_MEDIUM = "[{name: contains, params: {word: medium}}]"


def error(status, **body):
    return Answer(status=status, error_body={"error": {"message": "No.", **body}})


async def test_a_role_and_compute_can_follow_an_earlier_classification(engine):
    engine.configure(TIERS)
    body = """
        levels:
          - {id: sort, prompt: "{{ inputs.sort }}", compute: free, output_schema: {type: object}}
          - {id: work, role: "{{ output.role }}", compute: "{{ output.compute }}"}
    """

    async def run(**said):
        inputs = {"sort": engine.script(said)}
        return await engine.run(body, engine.by_model(), compute="frontier", inputs=inputs)

    assert (await run(role="architect", compute="frontier")).output == "large"
    assert (await run(role="QA", compute="frontier")).output == "small"
    routine = await run(role="architect", compute="free")
    assert (routine.output, routine.result["cost_usd"]) == ("gratis", 0)
    decision = routine.data("routing_decision")[1]
    assert (decision["band"], decision["candidates"]) == ("free", ["p:gratis", "p:small"])
    assert "outside the band" in decision["excluded"]["p:large"]
    assert (await run(role="king", compute="free")).code == "template_error"


@pytest.mark.parametrize(
    "levels",
    [
        f"[{{id: a, verifiers: {NEEDS_MEDIUM}}}]",
        f"[{{id: a}}, {{id: check, kind: verify, verifiers: {NEEDS_MEDIUM}}}]",
        f"[{{id: all, kind: aggregator, fan_out: [{{id: a}}], verifiers: {NEEDS_MEDIUM}}}]",
        f"[{{id: all, kind: aggregator, fan_out: [{{id: a, verifiers: {NEEDS_MEDIUM}}}]}}]",
    ],
)
async def test_after_four_attempts_the_author_runs_one_tier_stronger(engine, levels):
    engine.configure(TIERS)
    marker = engine.script(lambda call: call.model)
    job = await engine.run(f"levels: {levels}", marker)

    assert job.result["status"] == "succeeded"
    assert engine.models_called(marker) == ["small"] * 4 + ["medium"]
    assert [event["stronger_tier"] for event in job.data("level_escalated")] == [True]


@pytest.mark.parametrize(
    ("compute", "called"), [("cheap", ["gratis", "small"]), ("free", ["gratis"])]
)
async def test_escalation_lifts_a_lowered_compute_once_but_not_in_a_free_job(
    engine, compute, called
):
    engine.configure(TIERS)
    marker = engine.by_model()
    job = await engine.run(
        f"levels: [{{id: a, compute: free, on_fail: escalate, verifiers: {NEEDS_MEDIUM}}}]",
        marker,
        compute=compute,
    )

    assert (job.code, engine.models_called(marker)) == ("escalation_exhausted", called)


@pytest.mark.parametrize(
    ("failure", "reason", "then"),
    [
        (error(500), "unavailable", "second"),
        (error(429), "rate_limited", "second"),
        (Answer("half an ans", ending="cut"), "stream_cut", "second"),
        (Answer("half", ending="error"), "unavailable", "second"),
        (Answer(ending="refusal"), "refused", "second"),
        (error(403, message="Your input was flagged by moderation"), "refused", "second"),
        (error(401), "auth", "third"),
        (error(403), "auth", "third"),
        (error(402), "billing", "third"),
        (error(429, code="1113"), "billing", "third"),
        (error(429, type="insufficient_quota"), "billing", "third"),
        (error(400, message="Your credit balance is too low"), "billing", "third"),
    ],
)
async def test_a_failure_moves_to_the_next_model_or_the_next_provider(
    engine, failure, reason, then
):
    engine.configure(BAND)
    marker = engine.by_model(first=failure)
    job = await engine.run(ONE, marker)

    assert (job.output, engine.models_called(marker)) == (then, ["first", then])
    moved = [
        (e["from"], e["to"].partition(":")[2], e["reason"]) for e in job.data("model_fallback")
    ]
    assert moved == [("p:first", then, reason)]
    assert job.level("a")["attempts"] == 1


async def test_an_empty_account_is_not_retried_and_the_error_lists_each_candidate(engine):
    engine.configure([*BAND, model("r:default", "mid", 99)], defaults=["r:default"])
    marker = engine.script(error(402))
    job = await engine.run(ONE, marker)

    assert engine.models_called(marker) == ["first", "third", "default"]
    assert (job.code, job.result["cost_usd"]) == ("models_failed", 0)
    lines = job.message.splitlines()[1:]
    assert len(lines) == 4 and all("billing" in line for line in lines)


async def test_a_prompt_that_is_too_long_moves_to_a_larger_context_in_any_tier(engine):
    engine.configure([*BAND, model("q:roomy", "mid", context_tokens=10**6)])
    marker = engine.by_model(first=error(400, code="context_length_exceeded"))

    assert (await engine.run(ONE, marker)).output == "roomy"
    assert engine.models_called(marker) == ["first", "roomy"]


@pytest.mark.parametrize(
    ("ending", "code"), [("refusal", "refused"), ("length", "reply_truncated")]
)
async def test_a_refusal_and_a_cut_reply_have_their_own_codes(engine, ending, code):
    job = await engine.run(ONE, engine.script(Answer("part", ending=ending)))

    assert (job.code, job.result["outputs"]) == (code, {})


async def test_passing_failures_are_retried_on_a_timer_a_bounded_number_of_times(engine):
    mended = engine.script(error(503), error(503), "back")
    broken = engine.script(Answer("half", ending="cut"))
    jobs = [await engine.start(ONE, marker) for marker in (mended, broken)]
    recovered, failed = [await job.ended() for job in jobs]

    assert (recovered.output, recovered.level("a")["attempts"]) == ("back", 1)
    assert (failed.code, len(engine.calls(broken))) == ("models_failed", 5)


async def test_after_a_429_every_job_leaves_that_model_alone(engine):
    engine.configure(BAND)
    limited = Answer(status=429, headers={"retry-after": "600"})
    first, second, pinned = (engine.by_model(first=limited) for _ in range(3))
    await engine.run(ONE, first)
    await engine.run(ONE, second)
    waiting = await engine.start("levels: [{id: a, model_constraint: {allow: [p:first]}}]", pinned)

    assert 500 < await until(waiting.sleeping_s) <= 600
    assert [engine.models_called(marker) for marker in (first, second, pinned)] == [
        ["first", "second"],
        ["second"],
        [],
    ]
    await waiting.handle.cancel()


async def test_a_failing_provider_moves_down_the_order_until_its_failures_fade(engine):
    engine.configure([BAND[0], BAND[2]])
    failing = engine.by_model(first=error(500))
    for _ in range(4):
        job = await engine.run(ONE, failing)

    assert engine.models_called(failing) == ["first", "third"] * 3 + ["third"]
    assert job.data("model_fallback")[0]["reason"] == "unhealthy"
    last_resort = engine.by_model(third=error(400))
    with Redis.from_url(engine.stack.redis_url) as redis:
        (key,) = redis.keys("cerebrum:traffic:*:health")
        health = redis.hgetall(key)
        assert (await engine.run(ONE, last_resort)).output == "first"
        assert not redis.exists(key)
        redis.hset(key, mapping=health | {b"at": float(health[b"at"]) - 60})  # A minute passes.
    assert (await engine.run(ONE, engine.by_model())).output == "first"


async def test_effort_and_each_kind_of_token_are_recorded_at_their_own_price(engine):
    priced = model("p:thinker", efforts=["none", "high"])
    priced["price"] |= {"cache_read": 0.1}
    engine.configure([priced])
    marker = engine.script(
        Answer("x", input_tokens=10, cache_read=20, output_tokens=7, reasoning=5)
    )
    job = await engine.run("levels: [{id: a, effort: low}]", marker)

    (charge,) = job.data("budget_consumed")
    assert engine.calls(marker)[0].body["reasoning_effort"] == charge["effort"] == "high"
    assert (charge["reasoning_tokens"], charge["tokens"], charge["cost_usd"]) == (5, 37, 0.000026)


async def test_a_large_budget_needs_a_yes_before_the_first_level(engine):
    engine.configure(controls={"confirm_above_usd": 1})
    marker = engine.script()
    agreed, refused = await engine.start(ONE, marker), await engine.start(ONE, marker)
    assert await agreed.gates() == await refused.gates() == ["confirm_budget"]
    assert (agreed.approvals()[0]["approver_role"], engine.calls(marker)) == ("admin", [])

    await agreed.signal("approve")
    await refused.signal("reject")

    assert (await agreed.ended()).output == "ok"
    assert ((await refused.ended()).code, refused.path) == ("rejected", [])
    assert (await engine.run(ONE, budget={"max_cost_usd": 1})).output == "ok"


async def test_a_bad_edit_is_refused_and_the_last_good_config_stays(engine):
    scenario = engine.write(ONE)
    await engine.run(ONE)
    catalog = engine.config / "model_catalog.yaml"
    catalog.write_text(catalog.read_text().replace("tier: cheap", "tier: cheep"))

    done = engine.home.cli("run", scenario, "hello", "--json")

    assert json.loads(done.stdout)["levels"][0]["model"] == "acme:small"
    assert "model_catalog.yaml:" in done.stderr and "cheep" in done.stderr
    assert "cheep" in engine.home.log("worker")
    assert engine.home.cli("up").returncode == 2


def test_models_says_what_is_usable_and_what_each_role_gets(engine):
    engine.configure(TIERS, controls={"deny": ["p:large"]})

    report = engine.home.json("models")

    assert [row["usable"] for row in report["models"]] == [True, True, True, False]
    assert "team controls" in report["models"][3]["reason"]
    assert report["bands"]["frontier"]["architect"]["candidates"] == ["p:medium"]


async def test_a_dry_run_calls_nothing_and_is_not_below_the_real_worst_case(engine):
    engine.configure([TIERS[1], model("p:dear", "mid", price=(3.0, 9.0))])
    marker = engine.script(Answer("bad", output_tokens=100))
    scenario = engine.write(f"""
        levels:
          - id: all
            kind: aggregator
            for_each: inputs.items
            on_fail: abort
            fan_out: [{{id: a, max_output_tokens: 100, verifiers: {NEEDS_MEDIUM}}}]
        inputs: {{properties: {{items: {{default: [1, 2]}}}}}}
    """)

    told = engine.home.json("run", scenario, marker, "--dry-run")

    assert (told["levels"][0]["candidates"], engine.calls(marker)) == (["p:small"], [])
    job = await (await engine.start_raw(scenario, marker)).ended()
    assert len(engine.calls(marker)) == 16 <= told["levels"][0]["most_calls"]
    assert job.result["cost_usd"] < told["worst_case_usd"] < 1.3  # As if each reply reasoned.


async def test_costs_sums_spend_by_day_scenario_tenant_and_model(engine):
    tenant = engine.script(Answer("x", input_tokens=20, output_tokens=40))
    inner = engine.write(ONE)
    outer = engine.write(f"levels: [{{id: a}}, {{id: b, kind: scenario, scenario: {inner}}}]")
    for scenario in (inner, outer):
        await (await engine.start_raw(scenario, {"prompt": tenant, "tenant": tenant})).ended()

    costs = engine.home.json("costs", "--tenant", tenant)

    def sums(heading):
        return {row[heading]: row["cost_usd"] for row in costs[f"by_{heading}"]}

    assert (costs["cost_usd"], costs["tokens"], costs["calls"]) == (0.0003, 180, 3)
    assert sums("scenario") == {outer: 0.0002, inner: 0.0001}
    assert (sums("tenant"), sums("model")) == ({tenant: 0.0003}, {"acme:small": 0.0003})
    assert sum(sums("day").values()) == pytest.approx(0.0003)
    assert engine.home.json("costs", "--since", "2999-01-01")["calls"] == 0


@pytest.mark.parametrize(
    "failure",
    [
        error(504),
        error(413, message="Request too large on tokens per minute", code="rate_limit_exceeded"),
        error(500, message="context deadline exceeded (Client.Timeout or context cancellation)"),
    ],
)
async def test_these_failures_pass_and_use_up_no_retry(engine, failure):
    job = await engine.run("levels: [{id: a, max_retries: 0}]", engine.script(failure, "back"))

    assert job.output == "back"


async def test_a_levels_own_timeout_does_not_count_against_the_provider(engine):
    marker = engine.script(Answer(hold=threading.Event()))
    job = await engine.run("levels: [{id: a, timeout_s: 0.2}]", marker)

    assert (job.code, job.level("a")["attempts"]) == ("escalation_exhausted", 4)
    assert not Redis.from_url(engine.stack.redis_url).keys("cerebrum:traffic:*:health")


async def test_a_reply_cut_by_the_models_own_limit_moves_to_a_larger_one(engine):
    engine.configure([model("p:terse", strength=90, max_output_tokens=50), *BAND])
    marker = engine.script(lambda call: Answer(call.model, output_tokens=600))

    assert (await engine.run(ONE, marker)).output == "first"


@pytest.mark.parametrize(("usd", "called"), [(0.02, ["thrifty"]), (0.3, ["dear", "thrifty"])])
async def test_an_expensive_model_leaves_money_for_the_next(engine, usd, called):
    dear = model("p:dear", strength=90, price=(10, 40), max_output_tokens=9_000)
    engine.configure([dear, model("q:thrifty")])
    marker = engine.by_model(dear=Answer("half", ending="cut"))
    job = await engine.run(ONE, marker, budget={"max_cost_usd": usd})

    assert (job.output, engine.models_called(marker)) == ("thrifty", called)


async def test_an_over_budget_default_does_not_hide_an_empty_account(engine):
    engine.configure([BAND[0], model("q:gold", "mid", price=(9e4, 9e4))], defaults=["q:gold"])
    job = await engine.run(ONE, engine.script(error(402)), budget={"max_cost_usd": 0.05})

    assert job.code == "models_failed"
    assert "[billing]" in job.message and "[budget]" in job.message


async def test_running_out_of_time_says_what_the_job_was_waiting_for(engine):
    marker = engine.script(Answer(status=429, headers={"retry-after": "7200"}))
    job = await engine.run(ONE, marker, budget={"max_duration_s": 5})

    assert job.code == "budget_exceeded"
    assert "acme:small: rate limited" in job.message
