"""Mistakes fail the job once, with a stable code and their cause."""

import pytest
from temporalio.client import WorkflowFailureError

from tests.support.engine import model, unique


async def test_an_unknown_scenario_lists_the_known_ones(engine):
    job = await (await engine.start_raw("quick_q", "hello")).ended()

    assert job.code == "unknown_scenario"
    assert "quick_qa" in job.message
    assert engine.home.json("show", job.id) == job.result
    assert [event["type"] for event in job.events()] == ["scenario_failed", "final"]


@pytest.mark.parametrize(
    ("args", "named"),
    [
        ([], "0 inputs"),
        (["a", "b"], "2 inputs"),
        ([[1]], "neither an object nor a string"),
        ([b"\x00\xff"], "not JSON"),
        ([{"promt": "x"}], "Did you mean 'prompt'"),
        ([{"prompt": 7}], "`prompt`"),
        ([{"prompt": "x", "compute": "max"}], "`compute`"),
        ([{"prompt": "x", "budget": {"max_cost_usd": -1}}], "budget.max_cost_usd"),
        ([{"prompt": "x", "inputs": {"n": float("nan")}}], "inputs.n"),
        ([{"prompt": "x", "inputs": {"n": "one"}}], "integer"),
    ],
)
async def test_a_malformed_input(engine, args, named):
    scenario = engine.write("inputs: {properties: {n: {type: integer}}}\nlevels: [{id: a}]")
    job = await (await engine.start_raw(scenario, *args)).ended()

    assert (job.code, job.path) == ("invalid_input", [])
    assert named in job.message


@pytest.mark.parametrize(
    ("level", "code", "named"),
    [
        ('{id: a, prompt: "{{ inputs.absent }}"}', "template_error", "inputs.absent"),
        ("{id: a, prompt_ref: explode}", "plugin_error", "no such thing"),
        ("{id: a, max_retires: 1}", "invalid_scenario", "max_retries"),
        ("{id: a, tools: [absent.tool]}", "tool_unavailable", "absent"),
        (
            "{id: a, verifiers: [{name: llm_judge, params: {rubric_ref: rigour}}]}",
            "invalid_scenario",
            "rigor",
        ),
        ("{id: a, model_constraint: {min_strength: 99}}", "no_model", "strength"),
    ],
)
async def test_a_mistake_in_the_scenario(engine, level, code, named):
    marker = engine.script()
    job = await engine.run(f"levels: [{level}]", marker)

    assert (job.code, engine.calls(marker)) == (code, [])
    assert named in job.message
    assert len(job.path) <= 1


@pytest.mark.parametrize(
    ("project", "named"),
    [({"repo": "/no/such/repo"}, "/no/such/repo"), ({"name": "x", "deploy": True}, "VERCEL_TOKEN")],
)
async def test_a_mistake_in_the_project(engine, project, named):
    job = await engine.run("levels: [{id: a}]", project=project)

    assert named in job.message
    assert job.path == []


async def test_a_paid_only_level_in_a_free_job_is_refused_before_the_first_level(engine):
    engine.configure([model("acme:small"), model("acme:gratis", "free", price=(0, 0))])
    job = await engine.run(
        'levels: [{id: a}, {id: b, model_constraint: {allow: ["paid:*"]}}]', compute="free"
    )

    assert (job.code, job.path) == ("no_model", [])


async def test_a_used_id_leaves_the_first_record_untouched(engine):
    scenario, job_id = engine.write("levels: [{id: a}]"), unique("j")
    first = await (await engine.start_raw(scenario, "hello", job_id=job_id)).ended()
    events = first.events()

    second = await engine.start_raw(scenario, "again", job_id=job_id)
    with pytest.raises(WorkflowFailureError) as failure:
        await second.handle.result()

    assert failure.value.cause.type == "job_id_taken"
    assert (engine.home.json("show", job_id), first.events()) == (first.result, events)
