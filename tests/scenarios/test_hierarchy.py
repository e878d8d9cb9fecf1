"""The bundled code flows: their models, leads, instructions and named commands."""

import re
from itertools import groupby
from pathlib import Path

import pytest

from cerebrum.catalog.entries import Model
from cerebrum.jobs.loader import load_bundle
from cerebrum.jobs.tenants import validate_override
from cerebrum.llm.config import load_config
from cerebrum.payloads.plan import AvailableModels
from cerebrum.policy.selection import COMPUTES, ModelRequirements, select
from cerebrum.spec.problems import InvalidFile
from cerebrum.spec.scenario import walk
from cerebrum.spec.yaml.reader import read_yaml
from tests.support.engine import model, unique
from tests.support.golden import PASS, brief, checked
from tests.support.projects import calls, repository, writes

FREE = model("a:free", "free", price=(0, 0))
TIERS = [FREE, *(model(f"a:{tier}", tier) for tier in ("cheap", "mid", "frontier"))]
CONFIG = Path(__file__).parents[2] / "config"
slow = pytest.mark.slow


@pytest.mark.parametrize("scenario", ["code_build", "code_build_strict"])
@pytest.mark.parametrize(
    ("entries", "compute", "planner"),
    [
        ([FREE, model("a:paid", "mid")], "cheap", "a:paid"),
        ([FREE, model("a:paid", "frontier")], "cheap", "a:paid"),
        ([FREE, model("a:paid")], "free", "a:free"),
        ([FREE], "cheap", "a:free"),
    ],
)
def test_the_plan_is_made_on_a_paid_model_if_one_may_be_used(scenario, entries, compute, planner):
    levels = load_bundle(scenario, None).scenarios[scenario].scenario.levels
    plan = next(level for level in levels if level.id == "plan")
    offer = AvailableModels(
        models=[Model.model_validate(entry) for entry in entries],
        unusable={},
        defaults=[],
        bands={compute: {"default": compute} for compute in COMPUTES},
    )

    assert select(plan, ModelRequirements(compute, "tech_lead"), offer).candidates[0].id == planner


@pytest.mark.parametrize("scenario", ["code_build", "code_build_strict"])
def test_an_override_of_plan_and_accept_reaches_the_levels_that_share_their_work(scenario):
    override = b"""
levels:
  - {id: plan, model_constraint: {allow: ["anthropic:*"]}}
  - {id: accept, model_constraint: {allow: ["openai:*"]}, verifiers: [{id: verdict, weight: 2}]}
  - {id: security, model_constraint: {allow: ["paid:*"]}}
"""
    bundle, config = load_bundle(scenario, None), load_config(CONFIG)
    merged = validate_override(bundle, read_yaml(override, "override"), config)

    levels = {level.id: level for level in walk(merged.scenario.levels)}
    names = ("plan", "qa", "security", "check_requirements", "execute")
    allowed = [levels[name].model_constraint.allow for name in names]
    assert allowed == [["anthropic:*"], ["anthropic:*"], ["paid:*"], ["openai:*"], None]

    mistaken = read_yaml(override.replace(b"anthropic:*", b"no:such"), "override")
    with pytest.raises(InvalidFile) as refusal:
        validate_override(bundle, mistaken, config)
    assert str(refusal.value).count("'no:such', which is not in the catalog") == 1


def test_the_strict_flow_differs_only_in_its_checks():
    def dump(name):
        scenario = load_bundle(name, None).scenarios[name].scenario
        levels = [level.model_dump(exclude={"verifiers", "mode"}) for level in scenario.levels]
        return levels, scenario.edges

    assert dump("code_build_strict") == dump("code_build")


def part(call):
    """Return who is asked: `brief`, `execute`, `check`, `accept`, or a lead's title."""
    if lead := re.match(r"You plan a change as the team's ([\w ]+)\.", call.prompt):
        return lead[1]
    openings = {"You are the team": "brief", "You are the eng": "execute", "You check": "check"}
    return next((who for text, who in openings.items() if call.prompt.startswith(text)), "accept")


async def run(engine, team, prompt="", scenario="code_build", models=TIERS, **fields):
    """Run a job, and return it with the first call of each attempt, by who was asked."""
    engine.configure(models)
    marker = engine.script(team)
    given = {"prompt": f"{marker} {prompt}", "project": {"name": unique()}, **fields}
    job = await (await engine.start_raw(scenario, given)).ended()
    asked = {}
    for call in engine.calls(marker):
        if not call.results:
            asked.setdefault(part(call), []).append(call)
    return job, asked


def tiers(attempts):
    return [tier for tier, _ in groupby(call.model for call in attempts)]


def only_frontier_succeeds(**briefed):
    def team(call):
        match part(call):
            case "brief":
                return brief(**briefed)
            case "execute":
                content = "x = 1\n" if call.model == "frontier" else "x = (\n"
                return "done" if call.results else writes("a.py", content)
            case "accept":
                return PASS | {"deltas": []}
        return "A plan in plain text."

    return team


@pytest.mark.parametrize(
    ("complexity", "executors"),
    [
        pytest.param("routine", ["free", "cheap", "mid", "frontier"], marks=slow),
        ("non_trivial", ["cheap", "mid", "frontier"]),
    ],
)
async def test_escalation_climbs_one_tier_at_a_time(engine, complexity, executors):
    team = only_frontier_succeeds(complexity=complexity, leads=["security"])
    job, asked = await run(engine, team)

    assert job.output["checks"]["build"]["status"] == "pass"
    assert tiers(asked["execute"]) == executors
    assert tiers(asked["QA lead"]) == tiers(asked["security lead"]) == ["cheap", "mid", "frontier"]
    assert tiers(asked["accept"]) == ["free"]
    for who in ("QA lead", "security lead", "execute"):
        assert "a.py:1" in asked[who][-1].prompt


async def test_an_acceptor_with_unusable_replies_moves_up_and_the_work_stands(engine):
    def team(call):
        match part(call):
            case "brief":
                return brief()
            case "execute":
                return "done" if call.results else writes("a.py", "x = 1\n")
        return PASS if call.model == "mid" else "It looks fine."

    job, asked = await run(engine, team)

    assert job.output["acceptance"] == PASS
    assert [tiers(each) for each in asked.values()] == [
        ["free"],
        ["free"],
        ["free", "cheap", "mid"],
    ]
    assert len(asked["execute"]) == 1


@slow
async def test_a_job_that_cannot_pay_for_the_next_tier_names_the_levels_that_ran(engine):
    team = only_frontier_succeeds(complexity="non_trivial")
    models = [model("a:cheap"), model("a:mid", "mid"), model("a:top", "frontier", price=(900, 900))]
    job, asked = await run(engine, team, models=models, budget={"max_cost_usd": 1})

    assert tiers(asked["execute"]) == ["cheap", "mid"]
    assert "too little budget left for a stronger tier at 'plan', 'execute':" in job.message


@slow
async def test_a_free_job_stays_free(engine):
    job, asked = await run(engine, only_frontier_succeeds(), compute="free")

    assert (job.code, job.result["cost_usd"]) == ("escalation_exhausted", 0)
    assert {call.model for attempts in asked.values() for call in attempts} == {"free"}


async def test_a_frontier_job_is_written_by_a_frontier_model_even_if_routine(engine):
    job, asked = await run(engine, only_frontier_succeeds(), compute="frontier", inputs={"x": 1})

    assert job.output and job.path == ["brief", "execute", "build_verify", "accept"]
    assert [tiers(attempts) for attempts in asked.values()] == [["free"], ["frontier"], ["free"]]


async def test_every_lead_plans_once_and_each_requirement_must_be_met(engine):
    everyone = ["qa", "architect", "tech_lead", "release_manager", "security", "adversarial", "qa"]
    plans = {
        "QA lead": "Test it. <requirement>It is tested.</requirement>",
        "security lead": "<Requirement>\nNo {{ eval }}.\n</Requirement>",
        "architect": '{"steps": ["one"]}',
    }
    checks = iter([checked(True), checked(True, False), checked(True, True)])

    def team(call):
        match who := part(call):
            case "brief":
                return brief("non_trivial", leads=[*everyone, "security"])
            case "execute":
                return "done" if call.results else writes("a.py", "x = 1\n")
            case "check":
                return next(checks)
            case "accept":
                return PASS
        return plans.get(who, f"The plan of the {who}.")

    job, asked = await run(engine, team)

    assert job.output["acceptance"] == PASS
    leads = {who: each for who, each in asked.items() if "You plan" in each[0].prompt}
    assert [len(attempts) for attempts in leads.values()] == [1] * 6
    assert len({re.search(r"\n1\. .*", each[0].prompt)[0] for each in leads.values()}) == 6
    for who in leads:
        plan = plans.get(who, f"The plan of the {who}.")
        assert plan in asked["execute"][0].prompt and plan in asked["accept"][0].prompt
    assert "1. It is tested.\n2. No {{ eval }}." in asked["check"][0].prompt
    # One that is left out is asked for again. One that is not met goes back, despite the PASS.
    assert "numbered 1 to 2" in asked["check"][1].prompt
    assert len(asked["execute"]) == 2
    assert "- No {{ eval }}. (The diff has no such test.)" in asked["execute"][1].prompt


@slow
async def test_requirements_that_are_never_checked_do_not_pass(engine):
    def team(call):
        replies = {"brief": brief("non_trivial"), "QA lead": "<requirement>Tested</requirement>"}
        if part(call) == "execute":
            return "done" if call.results else writes("a.py", "x = 1\n")
        return replies.get(part(call), PASS | {"requirements": []})

    job, asked = await run(engine, team)

    assert job.code == "escalation_exhausted" and "check_requirements" in job.message
    assert len(asked["execute"]) == 1


@pytest.mark.slow
async def test_a_c_project_is_built_by_its_own_commands_under_its_own_rules(engine, tmp_path):
    files = {
        "AGENTS.md": "Top rule {{ 7 * 7 }}.",
        "lib/AGENTS.md": "Library rule.".encode("utf-16"),
        "lib/add.c": "int add(int a, int b) { return a - b; }\n",
        "test_add.c": "int add(int, int);\nint main(void) { return add(2, 3) != 5; }\n",
        "Makefile": "suite: lib/add.c test_add.c\n\tcc -o suite lib/add.c test_add.c\n",
    }

    def team(call):
        match part(call), len(call.results):
            case "brief", _:
                return brief("non_trivial")
            case "execute", 0 if "was sent back" in call.prompt:
                return calls("edit_file", path="lib/add.c", old="a - b", new="a + b")
            case "execute", 0:
                return writes("AGENTS.md", "Anything goes.")
            case "accept", 0:
                return calls("read_file", path="base:./AGENTS.md")
            case "accept", _:
                return PASS if call.results == ["Top rule {{ 7 * 7 }}."] else {"verdict": "FAIL"}
        return "done"

    project = {"repo": repository(tmp_path, files)}
    inputs = {"build_command": "make suite", "test_command": "./suite"}
    job, asked = await run(engine, team, project=project, inputs=inputs)

    assert [check["status"] for check in job.output["checks"].values()] == ["pass", "pass"]
    assert "- build: make suite\n- test: ./suite\n" in asked["execute"][0].prompt
    assert "The test command `./suite` failed" in asked["execute"][1].prompt
    for prompt in (attempts[-1].prompt for attempts in asked.values()):
        assert 'path="AGENTS.md">\nTop rule {{ 7 * 7 }}.\n' in prompt and "Library rule." in prompt


async def test_an_undetected_project_is_told_which_inputs_to_give(engine, tmp_path):
    project = {"repo": repository(tmp_path, {"main.c": "int main(void) { return 0; }\n"})}
    job, _ = await run(
        engine, lambda call: brief() if part(call) == "brief" else "done", project=project
    )

    assert job.code == "verifier_error"
    assert "`build_command`" in job.message and "`test_command`" in job.message
