"""Experiments on a real stack: variants, scores, money, and going on after a stop."""

import asyncio
import json
import threading
from dataclasses import replace

import pytest

from cerebrum.errors import InputError
from cerebrum.experiments import runs
from cerebrum.experiments.report import build_report
from cerebrum.jobs.client import connect
from cerebrum.jobs.erasure.eraser import Eraser
from cerebrum.jobs.erasure.selection import JobSelection
from tests.support.engine import model, unique
from tests.support.experiments import design, ended, run, start
from tests.support.projects import git, repository
from tests.support.provider import Answer
from tests.support.stack import until
from tests.support.stores import places_with

SAY = "levels: [{id: say}]"
MODELS = [
    model("acme:a"),
    model("acme:b", "frontier", 90, (10.0, 20.0)),
    model("acme:judge", strength=30),
]


def billed(text, **more):
    return Answer(text, input_tokens=50, output_tokens=1_000, **more)


async def test_each_model_answers_every_level_and_only_scorers_see_expected(engine):
    engine.configure(MODELS)
    secret, marker = unique("secret"), unique()

    def answer(call):
        if "<rubric>" in call.prompt:
            return json.dumps({"reasons": "", "score": 0.5})
        return Answer(status=400) if "broken" in call.prompt else f"by {call.model}"

    engine.provider.on(marker, answer)
    child = engine.write("levels: [{id: inner, model_constraint: {allow: ['acme:judge']}}]")
    body = f"""
        scorers: [{{name: equals, weight: 3}}, {{name: llm_judge}}]
        levels:
          - {{id: first, model_constraint: {{min_strength: 80}}}}
          - {{id: sub, kind: scenario, scenario: {child}}}
    """
    rows = [
        {"prompt": f"{marker} 1", "expected": "BY A"},
        {"prompt": f"{marker} 2", "expected": secret},
        {"prompt": f"{marker} broken", "expected": "by a"},
    ]
    done = await run(engine, design(engine, body, rows, models=["acme:a", "acme:b"]))

    assert done.status == "succeeded", done.error
    assert [(t.variant, t.row, t.status, t.output, t.score) for t in done.trials] == [
        ("acme:a", 0, "succeeded", "by a", 0.875),
        ("acme:b", 0, "succeeded", "by b", 0.125),
        ("acme:a", 1, "succeeded", "by a", 0.125),
        ("acme:b", 1, "succeeded", "by b", 0.125),
        ("acme:a", 2, "failed", None, 0),
        ("acme:b", 2, "failed", None, 0),
    ]
    trial = done.trials[1]
    assert {name: (m.passed, m.calls) for name, m in trial.levels.items()} == {
        "first": (True, {"acme:b": 1}),
        f"{child}/inner": (True, {"acme:b": 1}),
    }
    assert trial.cost_usd == pytest.approx(sum(m.cost_usd for m in trial.levels.values()))
    assert trial.latency_s > 0 and not done.trials[4].levels["first"].passed
    judged = [call for call in engine.calls(marker) if "<rubric>" in call.prompt]
    assert [call.model for call in judged] == ["judge"] * 4
    assert [call for call in engine.calls(secret) if call not in judged] == []
    (judges,) = engine.sql("SELECT sum(micro_usd) AS n FROM calls WHERE job_id = %s", done.id)
    flows = sum(trial.cost_usd for trial in done.trials)
    assert judges["n"] and done.spent_usd == pytest.approx(flows + int(judges["n"]) / 1e6)
    row_job = done.trials[2].job_id
    history = await engine.job(row_job).handle.fetch_history()
    assert f"{marker} 2".encode() in b"".join(e.SerializeToString() for e in history.events)
    assert secret.encode() not in b"".join(e.SerializeToString() for e in history.events)
    (row,) = engine.sql("SELECT labels FROM jobs WHERE job_id = %s", row_job)
    assert row["labels"] == {"experiment": done.id, "variant": "acme:a"}


async def test_a_small_budget_leaves_whole_rows_and_more_money_buys_nothing_again(engine):
    engine.configure([model("acme:a"), model("acme:b")])
    marker = engine.script(billed("ok"))
    body = """
        levels:
          - {id: one, prompt: "one {{ prompt }}", max_output_tokens: 1000}
          - {id: two, prompt: "two {{ prompt }}", max_output_tokens: 1000}
    """
    rows = [f"{marker} {n}" for n in range(4)]
    planned = design(engine, body, rows, models=["acme:a", "acme:b"], max_cost_usd=0.02)
    engine.provider.on(
        marker, lambda call: billed("ok") if call.max_output_tokens == 1000 else cut(call)
    )

    def cut(call):
        return Answer("o", input_tokens=50, output_tokens=call.max_output_tokens, ending="length")

    short = await run(engine, planned)
    assert short.status == "budget_exceeded" and 0.016 < short.spent_usd <= 0.02
    assert short.trials and {trial.status for trial in short.trials} == {"succeeded"}
    assert (await run(engine, planned, short.id)).spent_usd == short.spent_usd
    with pytest.raises(InputError, match="other rows, variants or options"):
        await start(engine, replace(planned, repeat=2), short.id)

    whole = await run(engine, replace(planned, max_cost_usd=0.05), short.id)
    assert whole.status == "succeeded" and [trial.score for trial in whole.trials] == [1] * 8
    full = [(c.model, c.prompt) for c in engine.calls(marker) if c.max_output_tokens == 1000]
    assert len(full) == len(set(full)) == 16
    async with connect(engine.stack.env) as client:
        with pytest.raises(InputError, match="every row"):
            await runs.resume(client, whole.id, 1)


async def test_the_report_says_how_much_of_the_spend_is_a_worst_case(engine):
    known, unknown = engine.script(), engine.script(Answer("ok", usage=False))
    done = await run(engine, design(engine, SAY, [known, unknown]))

    report = build_report(done)
    assert 0 < report.estimated_usd == done.trials[1].cost_usd < report.spent_usd
    assert "spent is an estimate" in report.notes[-1]


@pytest.mark.slow
async def test_a_budget_below_one_worst_case_still_runs_the_rows_on_their_own_model(engine):
    engine.configure([model("acme:dear", price=(30, 60)), model("acme:cheap", strength=10)])
    marker = engine.script()
    done = await run(engine, design(engine, SAY, [marker] * 3, max_cost_usd=0.05))
    assert [trial.score for trial in done.trials] == [1, 1, 1]
    assert engine.models_called(marker) == ["dear"] * 3


@pytest.mark.slow
async def test_a_rows_own_budget_fails_it_and_a_broken_scorer_is_reported(engine):
    body = """
        budget: {max_tokens: 2000}
        scorers: [{name: raises}, {name: equals}]
        levels: [{id: say}]
    """
    done = await run(engine, design(engine, body, ["short", "long " * 3_000]))
    assert done.status == "succeeded"
    scored, over = done.trials
    assert [(r.status, r.score) for r in scored.scorers.values()] == [("error", 0), ("pass", 1)]
    assert (over.status, over.score) == ("budget_exceeded", 0)

    async with connect(engine.stack.env) as client:
        await runs.resume(client, done.id)
    again = await ended(engine, done.id)
    scorings = engine.job(done.id).data("verifier_finished")
    assert [each["verifier"] for each in scorings] == ["raises", "equals"] * 2
    assert (len(again.trials), again.spent_usd) == (2, done.spent_usd)


@pytest.mark.slow
async def test_a_tenants_cap_stops_it_without_failing_a_row(engine):
    tenant, marker = unique("t"), engine.script()
    assert engine.home.cli("cap", "set", tenant, "--usd", 0.000001, "--per", "day").returncode == 0
    done = await run(engine, design(engine, SAY, [marker], tenant=tenant))
    assert (done.status, done.error.code, done.trials) == ("budget_exceeded", "cap_exceeded", [])


async def test_a_pinned_level_has_one_attempt_and_shares_earlier_answers(engine):
    engine.configure(MODELS)
    marker = engine.script(lambda call: f"{call.model} {unique()}")
    body = """
        levels:
          - {id: plan, prompt: "plan {{ prompt }}"}
          - id: write
            prompt: "write {{ prompt }} {{ levels.plan.output }}"
            verifiers: [{name: contains, params: {word: "b m"}}]
    """
    models = ["acme:judge", "acme:b"]
    done = await run(engine, design(engine, body, [marker], models=models, level="write", repeat=2))

    assert sorted(engine.models_called(marker)) == ["a", "a", "b", "b", "judge", "judge"]
    assert [(t.repeat, t.levels["write"].passed, t.levels["write"].calls) for t in done.trials] == [
        (repeat, name == "acme:b", {name: 1}) for repeat in (0, 1) for name in models
    ]
    first, second = (trial.levels["plan"] for trial in done.trials[:2])
    assert first == second and first.cost_usd > 0
    shared = sum(trial.levels["plan"].cost_usd for trial in done.trials[1::2])
    assert done.spent_usd == pytest.approx(sum(t.cost_usd for t in done.trials) - shared)


@pytest.mark.parametrize(
    "how",
    [
        "",
        pytest.param("retry_from: plan", marks=pytest.mark.slow),
        pytest.param("on_fail: escalate, escalate_to: plan", marks=pytest.mark.slow),
    ],
)
async def test_no_later_level_sends_a_pinned_level_back(engine, how):
    marker = engine.script("no")
    body = f"""
        levels:
          - {{id: plan, kind: set, values: {{a: 1}}}}
          - {{id: write, prompt: "{{{{ prompt }}}}"}}
          - {{id: check, kind: verify, verifiers: [{{name: contains, params: {{word: x}}}}], {how}}}
    """
    done = await run(engine, design(engine, body, [marker], models=["acme:small"], level="write"))
    assert (done.trials[0].error.code, len(engine.calls(marker))) == ("verifier_failed", 1)


@pytest.mark.slow
async def test_a_model_that_stays_down_is_waited_for_briefly_and_resuming_asks_it_again(engine):
    marker = engine.script(Answer(status=503))
    done = await run(engine, design(engine, SAY, [marker] * 2, parallel=1))
    first, second = (trial.error.message for trial in done.trials)
    assert "in 60 s of waiting" in first and "in 5 s of waiting" in second

    engine.provider.on(marker, "ok")
    async with connect(engine.stack.env) as client:
        await runs.resume(client, done.id)
    again = await ended(engine, done.id)
    assert [(trial.score, trial.failed_in_outage) for trial in again.trials] == [(1, False)] * 2


@pytest.mark.slow
async def test_each_row_starts_from_the_repository_and_is_scored_on_its_own_files(engine, tmp_path):
    repo = repository(tmp_path, {"a.txt": "old\n"})
    head = git(repo, "for-each-ref")
    scorer = SHELL_SCORER.replace("echo {subject.expected}", "cat a.txt").replace("echoes", "cats")
    (engine.scenarios / "plugins" / "cats.py").write_text(scorer.replace(".text", ".expected"))
    body = """
        scorers: [{name: cats}]
        levels:
          - {id: add, kind: tool, tool: run_command, args: {command: "echo {{ prompt }} >> a.txt"}}
    """
    rows = [{"prompt": word, "expected": f"old\n{word}"} for word in "xy"]
    done = await run(engine, design(engine, body, rows, repo=repo, parallel=1))
    assert [trial.score for trial in done.trials] == [1, 1]
    assert (git(repo, "for-each-ref"), git(repo, "status", "--short")) == (head, "")


@pytest.mark.slow
async def test_rows_keep_their_own_files_and_nest_sub_jobs_as_deeply_as_alone(engine):
    inner = engine.write(
        "levels: [{id: read, kind: tool, tool: read_document, args: {file: a.txt}}]"
    )
    middle = engine.write(f"levels: [{{id: sub, kind: scenario, scenario: {inner}}}]")
    (engine.scenarios / "plugins" / "shell_scorer.py").write_text(SHELL_SCORER)
    body = f"""
        scorers: [{{name: echoes}}]
        levels: [{{id: sub, kind: scenario, scenario: {middle}}}]
    """
    async with connect(engine.stack.env) as client:
        files = {text: await client.files.add("default", "a.txt", text.encode()) for text in "xy"}
    rows = [{"files": [file.id], "expected": text} for text, file in files.items()]
    done = await run(engine, design(engine, body, rows))
    assert [(trial.output.strip(), trial.score) for trial in done.trials] == [("x", 1), ("y", 1)]


SHELL_SCORER = """
from cerebrum import Verifier

class Echoes(Verifier):
    name = "echoes"
    runs_code = True

    async def verify(self, subject):
        done = await subject.shell.run(f"echo {subject.expected}")
        return done.output.strip() == subject.text.strip()
"""


@pytest.mark.slow
async def test_a_cancelled_experiment_resumes_and_erasure_leaves_nothing(engine):
    hold, marker = threading.Event(), unique()
    engine.provider.on(
        marker, lambda call: Answer("ok", hold=hold if "slow" in call.prompt else None)
    )
    rows = [{"prompt": f"{marker} {pace}", "expected": marker} for pace in ("quick", "slow")]
    name = await start(engine, design(engine, SAY, rows))
    await until(lambda: engine.sql("SELECT FROM trials WHERE job_id = %s", name))
    await until(lambda: len(engine.calls(marker)) == 2)
    async with connect(engine.stack.env) as client:
        await client.cancel(name, 60)
        cancelled = await ended(engine, name)
        assert (cancelled.status, len(cancelled.trials)) == ("cancelled", 1)
        hold.set()
        await runs.resume(client, name)
        done = await ended(engine, name)
        assert [trial.output for trial in done.trials] == ["ok", "ok"]
        assert len(engine.calls(f"{marker} quick")) == 1

        assert {"experiment_rows", "trials"} <= await places_with(engine, marker)
        env = {**engine.stack.env, "CEREBRUM_HOME": str(engine.home.path)}
        await Eraser(client.database, env).erase(JobSelection([name]), "ana", 90)
    assert await places_with(engine, marker) == set()


@pytest.mark.slow
@pytest.mark.timeout(600)
async def test_many_rows_survive_kills_and_continue_as_new(engine):
    marker = engine.script()
    rows = [f"{marker} {n}." for n in range(400)]
    name = await start(engine, design(engine, SAY, rows, max_cost_usd=5))
    for count, process in ((40, "worker"), (150, "temporal"), (250, "postgres")):
        await until(lambda n=count: len(engine.calls(marker)) >= n, 600)
        await asyncio.to_thread(engine.home.kill, process)
    done = await ended(engine, name)
    assert done.status == "succeeded" and [t.score for t in done.trials] == [1] * 400
    answers = engine.sql(
        "SELECT count(reply) AS n FROM calls WHERE starts_with(job_id, %s) GROUP BY path", name
    )
    assert {row["n"] for row in answers} == {1} and len(engine.calls(marker)) <= 400 + 8
    history = await engine.job(name).handle.fetch_history()
    assert history.events[0].workflow_execution_started_event_attributes.continued_execution_run_id
