"""`escalation_lifts`: an escalation that also moves levels to a stronger tier."""

import asyncio

from tests.support.engine import model

TIERS = [
    model("p:gratis", "free", 10, (0, 0)),
    model("p:small", "cheap", 40),
    model("p:medium", "mid", 60, (10, 20)),
    model("p:large", "frontier", 90, (100, 200)),
]
FLOW = """
    levels:
      - {id: start, kind: set, values: {}}
      - {id: plan, prompt: "{{ inputs.plan }}"}
      - {id: work, compute: "{{ '' if levels.plan is defined else 'free' }}"}
      - id: check
        kind: verify
        verifiers: [{name: contains, params: {word: large}}]
        max_retries: 0
        escalate_to: plan
        escalation_lifts: [plan, work]
    edges: [{from: start, to: work}, {from: plan, to: work}]
    output: levels.work.output
"""


async def run(engine, **fields):
    engine.configure(TIERS)
    work, plan = engine.by_model(), engine.by_model()
    job = await engine.run(FLOW, work, inputs={"plan": plan}, **fields)
    return job, engine.models_called(plan), engine.models_called(work)


async def test_a_job_climbs_one_tier_at_a_time_to_the_model_that_can_finish_it(engine):
    job, plan, work = await run(engine)

    assert job.output == "large"
    assert (plan, work) == (["small", "medium", "large"], ["gratis", "small", "medium", "large"])
    assert [event["lifted"] for event in job.data("level_escalated")] == [
        {"plan": tier, "work": tier} for tier in ("cheap", "mid", "frontier")
    ]


async def test_a_free_job_stays_free(engine):
    job, plan, work = await run(engine, compute="free")

    assert (job.code, plan, work) == ("escalation_exhausted", ["gratis"], ["gratis"] * 2)


async def test_a_tier_that_the_budget_cannot_pay_for_is_not_tried(engine):
    job, _, work = await run(engine, budget={"max_cost_usd": 0.2})

    assert work == ["gratis", "small", "medium"]
    assert "too little budget left for a stronger tier at 'plan', 'work'" in job.message


async def test_a_retry_keeps_the_lifts_and_goes_on_climbing(engine):
    job, _, _ = await run(engine, budget={"max_cost_usd": 0.2})
    again = await asyncio.to_thread(engine.home.json, "retry", job.id, "--max-cost", "5")

    bought = [event["model"] for event in engine.job(again["job_id"]).data("budget_consumed")]
    assert (again["output"], bought) == ("large", ["p:large"] * 2)
