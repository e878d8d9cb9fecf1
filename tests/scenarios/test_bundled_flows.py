"""The bundled scenarios, with scripted models and real git, compilers and sandbox."""

import pytest

from tests.support.engine import model, unique
from tests.support.golden import CALC, PASS, brief
from tests.support.projects import calls, git, repository, writes
from tests.support.provider import Answer
from tests.support.search import DOI, PAGE, SearchServer

MENDED = CALC["calc.py"].replace("a - b", "a + b")


@pytest.fixture(autouse=True)
def models(engine):
    engine.configure([model("acme:free", "free", price=(0, 0)), model("acme:paid")])


@pytest.fixture
def search(engine):
    with SearchServer() as server, engine.exporting(**server.env):
        yield server


async def start(engine, scenario, *answers, **fields):
    marker = engine.script(*answers)
    return marker, await engine.start_raw(scenario, {"prompt": marker, **fields})


async def test_a_routine_change_is_fixed_on_free_models(engine, tmp_path):
    repo = repository(tmp_path, CALC)
    broken, mended = writes("calc.py", "def add(a, b:\n"), writes("calc.py", MENDED)
    answers = (brief(), broken, "done", mended, "mended", PASS)
    marker, job = await start(engine, "code_build", *answers, project={"repo": repo})

    output = (await job.ended()).output
    assert job.path == ["brief", "execute", "build_verify", "execute", "build_verify", "accept"]
    assert [check["status"] for check in output["checks"].values()] == ["pass", "pass"]
    assert "calc.py:1" in engine.calls(marker)[3].prompt
    assert "+    return a + b" in engine.calls(marker)[-1].prompt
    assert set(engine.models_called(marker)) == {"free"}
    assert (await job.files())["calc.py"] == MENDED
    assert (git(repo, "status", "--short"), git(repo, "branch")) == ("", "* main")


@pytest.mark.slow
async def test_deltas_go_back_three_times_and_then_up(engine):
    def team(call):
        if "team lead of" in call.prompt:
            return brief(gate="clarify", question="Which file?")
        if "You plan" in call.prompt:
            return "THE PLAN"
        if "write_file" in call.tools:
            content = f"planned = {'THE PLAN' in call.prompt}\n"
            return "done" if call.results else writes("a.py", content)
        return PASS if "True" in call.prompt else {"verdict": "FAIL", "deltas": ["a.py is wrong"]}

    marker, job = await start(engine, "code_build", team, project={"name": unique()})
    assert await job.gates() == ["clarify"]
    await job.signal("answer", text="use a.py")

    output = (await job.ended()).output
    round_ = ["execute", "build_verify", "accept"]
    assert job.path == ["brief", "clarify", *round_ * 4, "plan", "plans", *round_]
    assert output["checks"]["test"]["status"] == "skipped"
    executing = [call for call in engine.calls(marker) if "write_file" in call.tools]
    assert "use a.py" in executing[0].prompt and "a.py is wrong" in executing[2].prompt
    assert (job.level("plan")["model"], job.level("execute")["model"]) == ("acme:paid",) * 2


async def test_the_strict_flow_plans_and_takes_a_poor_design_as_a_signal(engine, tmp_path):
    judgement = {"score": 0.4, "reasons": "tangled"}
    answers = (brief("non_trivial"), "plan", writes("calc.py", MENDED), "done", PASS, judgement)
    project = {"repo": repository(tmp_path, CALC)}
    marker, job = await start(engine, "code_build_strict", *answers, project=project)

    output = (await job.ended()).output
    assert job.path == ["brief", "plan", "plans", "execute", "build_verify", "accept"]
    statuses = {name: check["status"] for name, check in output["checks"].items()}
    assert statuses == dict.fromkeys(("build", "typecheck", "lint", "test"), "pass")
    assert output["architecture_score"] == 0.4
    assert engine.models_called(marker) == ["free", "paid", "paid", "paid", "free", "free"]
    assert job.data("routing_decision")[1]["role"] == "qa"


async def test_a_document_is_redrafted_until_its_facts_hold(engine, search):
    marker, job = await start(
        engine,
        "document_writing",
        "outline",
        calls("web_search", query="tides"),
        f"The moon pulls. {PAGE}",
        f"The sun pushes. {PAGE}",
        {"verdict": "FAIL", "problems": ["not the sun"]},
        f"The moon pulls. {PAGE}",
        PASS,
        {"score": 0.9},
        f"Polished: {PAGE}",
    )

    assert (await job.ended()).output == f"Polished: {PAGE}"
    assert job.path == ["outline", "research", *["draft", "fact_check"] * 2, "polish"]
    assert "not the sun" in engine.calls(marker)[5].prompt


async def test_a_brief_cites_only_what_was_retrieved(engine, search):
    invented, sound = "See https://example.org/invented", f"See {PAGE} and {DOI}"
    answers = ({"queries": ["tides"]}, invented, sound, {"score": 0.8})
    _, job = await start(engine, "research_brief", *answers)

    output = (await job.ended()).output
    assert (output["brief"], output["model"], output["rigor"]) == (sound, "acme:paid", 0.8)
    assert output["sources_used"] == ["web", "academic"]


@pytest.mark.slow
async def test_a_brief_names_the_sources_that_were_down(engine, search):
    search.answers = dict.fromkeys(search.answers, (503, "down"))
    answers = ({"queries": ["tides"]}, "Nothing was found.", Answer({"score": 0.5}))
    marker, job = await start(engine, "research_brief", *answers)

    output = (await job.ended()).output
    assert output["sources_used"] == []
    assert {"web", "academic"} <= output["sources_unavailable"].keys()
    assert "unavailable, wholly or in part: web" in engine.calls(marker)[1].prompt
