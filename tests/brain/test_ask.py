"""Routing's third step, plans, arguments and the `ask` command."""

import asyncio
import json

import pytest

from cerebrum.brain.arguments import resolve_arguments
from cerebrum.brain.shortlist import MAX_LISTED, shortlist
from cerebrum.policy import tasks
from cerebrum.stack import env_forwarding
from cerebrum.stack.home import Home
from tests.support.api import served
from tests.support.brain import Brain
from tests.support.engine import unique
from tests.support.vercel import Vercel

PLAN = {"route": "plan"}
SUMS = """
import threading
together = threading.Barrier(2)

def meet(x: int):
    together.wait(60)
    return {"n": x}

def divide(a: int, b: int):
    return a / b
"""
COUNTING = """
import itertools
calls = itertools.count(1)

def count(after: int):
    return 10 * after + next(calls)
"""


@pytest.fixture
def brain(engine):
    with Brain(engine) as made:
        yield made


@pytest.fixture
def sums(brain):
    module = brain.plugin(SUMS)
    python = {"kind": "python", "read_only": True}
    brain.offer(
        meet=python | {"function": f"{module}:meet"},
        divide=python | {"function": f"{module}:divide"},
        off={"target": {"kind": "llm"}, "enabled": False},
    )


def step(name, capability, *after, **arguments):
    return {"id": name, "capability": capability, "arguments": arguments, "depends_on": after}


async def test_a_plan_runs_side_by_side_passes_results_on_and_reports_failures(brain, engine, sums):
    steps = [
        step("a", "meet", x=6),
        step("b", "meet", x="3"),
        step("plan", "divide", a="$a.n", b="$b.n"),
        step("zero", "divide", a=1, b=0),
        step("after", "divide", "zero", a=1, b=1),
    ]
    marker = engine.script(PLAN, {"steps": steps}, "All went well.")

    output = (await brain.ask(marker)).output

    assert [s["status"] for s in output["steps"]] == [*["succeeded"] * 3, "failed", "skipped"]
    assert output["steps"][2]["output"] == 2
    assert output["reply"].startswith("All went well.")
    assert "Step 'zero' (divide) failed" in output["reply"]
    assert (output["decision"]["step"], output["decision"]["route"]) == (3, "plan")
    assert output["decision"]["error"]["code"] == "client_unavailable"
    assert "- off:" not in engine.calls(marker)[1].prompt


@pytest.mark.slow
async def test_a_plan_goes_on_in_a_new_run_and_repeats_no_step(brain, engine):
    module = brain.plugin(COUNTING)
    target = {"kind": "python", "function": f"{module}:count"}
    brain.offer(first=target, then=target | {"read_only": True})
    steps = [step("a", "first", after=0), step("b", "then", after="$a")]
    job = await brain.start(engine.script(PLAN, {"steps": steps}, "Done."))
    await job.gates()
    for _ in range(10):  # Temporal suggests a new run for a history of 4 MiB.
        await job.signal("padding", text="x" * 500_000)

    await job.signal("approve")

    assert [s["output"] for s in (await job.ended()).output["steps"]] == [1, 12]
    started = (await job.handle.fetch_history()).events[0]
    assert started.workflow_execution_started_event_attributes.continued_execution_run_id
    assert job.path == ["route", "classify", "plan", "a", "b", "reply"]


async def test_a_job_over_http_that_names_no_scenario_is_the_brains(brain, engine, sums):
    async with served(engine) as api:
        user = await api.user()
        started = await user.post("/v1/jobs", prompt="divide", inputs={"a": 6, "b": 4})
        job = await user.reaches(started.json()["job_id"], "succeeded")

    assert (job["scenario"]["id"], job["output"]["reply"]) == ("brain", 1.5)


@pytest.mark.slow
async def test_only_a_request_that_one_scenario_meets_is_deployed(brain, engine):
    put = "{id: a, kind: tool, tool: write_file, args: {path: index.html, content: hi}}"
    flow = engine.write(f"levels: [{put}]")
    brain.offer(site={"kind": "coding", "scenario": flow}, say={"kind": "llm"})
    options = ("--project", unique(), "--deploy", "--detach")

    with Vercel() as vercel, engine.exporting(**vercel.api_env):
        vercel.states = ["READY"]
        refused = await brain.ask("say", project={"name": unique(), "deploy": True})
        started = await asyncio.to_thread(
            engine.home.json, "ask", "site", *options, env=vercel.api_env
        )
        await (job := engine.job(started["job_id"])).gates()
        await job.signal("approve")

        assert (await job.ended()).result["status"] == "succeeded"

    assert refused.code == "deploy_refused"
    assert (len(vercel.posts), vercel.files) == (1, {"index.html": b"hi"})


async def test_nothing_of_an_invalid_plan_runs(brain, engine, sums):
    marker = engine.script(PLAN, {"steps": [step("a", "divide", a=1, b=1), step("b", "off")]})

    job = await brain.ask(marker)

    assert job.code == "invalid_plan"
    assert job.path == ["route", "classify", "plan", "plan", "plan"]
    assert "'off', which is no enabled capability" in engine.calls(marker)[-1].prompt


async def test_an_unusable_classifier_leads_to_a_direct_answer(brain, engine):
    output = (await brain.ask(f"こんにちは {engine.script('hm', 'やあ')}")).output

    assert (output["reply"], output["decision"]["route"]) == ("やあ", "direct")
    assert "classifier" in output["decision"]["warnings"][0]


@pytest.mark.slow
async def test_a_huge_request_reaches_its_target_whole(brain, engine):
    module = brain.plugin("def size(x: str):\n    return len(x)\n")
    brain.offer(size={"kind": "python", "function": f"{module}:size", "read_only": True})

    done = await asyncio.to_thread(engine.home.cli, "ask", "-", input="size " + "é" * 1_500_000)

    assert done.stdout == "1500000\n", done.stderr


async def test_an_empty_request_is_refused(brain):
    assert (await brain.ask(" \n")).code == "invalid_input"


async def test_arguments_come_from_a_model_then_a_person_under_the_pinned_registry(
    brain, engine, sums
):
    job = await brain.start(f"divide {engine.script({'a': 9, 'b': None})}")
    assert await job.gates() == ["divide"]
    brain.offer(other={"kind": "llm"})
    await job.decide("answer", text="many")
    await job.decide("answer", text="2", gate_id=await second_gate(job))

    assert (await job.ended()).output["reply"] == 4.5
    assert "integer" in job.data("ask_user")[1]["question"]


async def second_gate(job):
    while (gates := await job.gates()) == ["divide"]:
        await asyncio.sleep(0.03)
    return gates[0]


async def test_the_bundled_questions_need_no_model(brain):
    tenant = unique()
    jobs = await brain.ask("list my jobs", tenant=tenant)
    status, costs, approvals = [
        (await brain.reply(text, tenant=tenant))["rows"]
        for text in (f"show job {jobs.id}", "how much have we spent?", "show pending approvals")
    ]

    assert [row["job_id"] for row in jobs.output["reply"]["rows"]] == [jobs.id]
    assert status[0]["status"] == "succeeded"
    assert [row["cost_usd"] for row in costs] == [0] * 4
    assert approvals == []


async def test_the_command_prints_the_reply(engine):
    marker = engine.script({"answer": "Canberra"})

    done = await asyncio.to_thread(engine.home.cli, "ask", f"qa: {marker}")

    assert json.loads(done.stdout) == {"answer": "Canberra"}, done.stderr


@pytest.mark.slow
def test_a_request_found_by_meaning_can_be_rewarded(make_home):
    home = make_home(CEREBRUM_WITHOUT="api,learner")

    decision = home.json("ask", "is anything waiting for me to approve?")["output"]["decision"]

    assert (decision["capability"], decision["step"]) == ("open_approvals", 2)
    assert home.cli("reward", decision["decision_id"], "--score", 1).returncode == 0


@pytest.mark.parametrize(
    ("steps", "said"),
    [
        ([step("a", "c", "b"), step("b", "c", x=["$a"])], "circle"),
        ([step("a", "c", "z")], "not a step"),
        ([step("a", "c"), step("a", "c")], "two steps"),
        ([step("a/b", "c")], "letters"),
        ([step(f"s{n}", "c") for n in range(21)], "limit"),
    ],
)
def test_what_makes_a_plan_invalid(steps, said):
    (problem,) = tasks.problems(tasks.read_tasks(steps), ["c"])

    assert said in problem


def test_a_default_does_not_replace_a_wrong_value():
    schema = {"properties": {"n": {"type": "integer", "default": 7}}}

    assert resolve_arguments(schema, [{}]).arguments == {"n": 7}
    assert list(resolve_arguments(schema, [{"n": "many"}]).missing) == ["n"]


def test_a_large_registry_is_cut_to_what_the_request_is_about():
    entries = {f"c{n}": {"description": f"Do the thing{n}."} for n in range(1500)}

    listed = [c["id"] for c in shortlist(entries, "do thing700, then the thing1400", ["c9"])]

    assert (listed[:3], len(listed)) == (["c9", "c700", "c1400"], MAX_LISTED)


def test_the_registrys_secrets_and_local_rules_reach_the_worker(engine, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rules").mkdir()
    env = {"CEREBRUM_HOME": str(tmp_path), "CEREBRUM_CONFIG_DIR": str(engine.config)}
    env |= {"HOOK": "a", "FANG": "b", "OTHER": "c", "SEMGREP_RULES": "rules elsewhere"}

    with Brain(engine) as brain:
        brain.offer(hook={"kind": "n8n", "url": "${HOOK}", "api_key_env": "FANG"})
        handed = env_forwarding.merge(Home.of(env), env, starts_jobs=True, live=False)

    assert handed.keys() & {"HOOK", "FANG", "OTHER"} == {"HOOK", "FANG"}
    assert handed["SEMGREP_RULES"] == f"{tmp_path}/rules elsewhere"


@pytest.mark.slow
async def test_the_classifier_and_the_planner_see_the_teams_knowledge(brain, engine):
    tenant, rule = unique(), f"Always run {unique()} first."
    await asyncio.to_thread(engine.home.json, "knowledge", "add-rule", rule, "--tenant", tenant)
    write = {"kind": "database", "sql": "SELECT 1", "read_only": False}
    brain.offer(write={"target": write, "confirm": False})
    marker = engine.script(PLAN, {"steps": [step("a", "write")]})

    job = await brain.start(marker, tenant=tenant)

    assert await job.gates() == ["a"]  # The rule may be what asked for it.
    assert [rule in call.prompt for call in engine.calls(marker)] == [True, True]
    await job.signal("reject")
