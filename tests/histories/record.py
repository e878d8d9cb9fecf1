"""Records the histories that `test_histories.py` replays. Run it with `make freeze`.

They go in a folder named for the package's version. Those of a released version stay as they are.
"""

import base64
import gzip
import json
import threading
from importlib.metadata import version
from pathlib import Path

import pytest

from cerebrum.jobs.client import connect
from cerebrum.jobs.fork import ForkOptions, start_fork
from cerebrum.jobs.retry import RetryOptions, start_retry
from cerebrum.payloads.job import Fork
from tests.support import experiments
from tests.support.attachments import add_files, picture
from tests.support.brain import Brain
from tests.support.engine import KEY, model
from tests.support.forges import TOKEN, WRITER, GitLab, configured
from tests.support.golden import CALC
from tests.support.projects import calls, repository, writes
from tests.support.provider import Answer
from tests.support.service import Reply, Service
from tests.support.stack import until
from tests.support.tree import ROOT
from tests.support.vercel import Vercel

FOLDER = Path(__file__).parent / version("cerebrum-flows")
_STORED = base64.b64encode(b"stored").decode()


@pytest.fixture(scope="module", autouse=True)
def new_folder():
    assert not FOLDER.exists(), "This version is frozen. Raise the version in pyproject.toml."
    FOLDER.mkdir()


@pytest.fixture
def desk(engine):
    file = engine.config / "tools.yaml"
    with Service() as service:
        file.write_text(f"connections: {{desk: {{url: '{service.url}'}}}}")
        yield service
        file.unlink()


async def save(job, name):
    """Save each of the job's runs with its offloaded payloads inlined, and return how many."""

    def inline(node):
        if node.get("metadata", {}).get("cerebrum") == _STORED:
            ref = json.loads(base64.b64decode(node["data"]))
            (row,) = job.engine.sql("SELECT content FROM blobs WHERE ref = %s", ref)
            node["data"] = base64.b64encode(row["content"]).decode()
        if "metadata" in node and "data" in node:
            content = base64.b64decode(node["data"]).decode(errors="replace")
            assert not [private for private in (str(ROOT), KEY, TOKEN) if private in content]
        return {key: value for key, value in node.items() if key not in ("identity", "stackTrace")}

    run_id, runs = None, []
    while not runs or run_id:
        history = await job.engine.temporal.get_workflow_handle(
            job.id, run_id=run_id
        ).fetch_history()
        runs.insert(0, json.loads(history.to_json(), object_hook=inline))
        run_id = history.events[
            0
        ].workflow_execution_started_event_attributes.continued_execution_run_id
    for number, run in enumerate(runs, 1):
        text = f"{job.id}\n{json.dumps(run)}"
        file = FOLDER / f"{name}{f'-run{number}' * (len(runs) > 1)}.json.gz"
        file.write_bytes(gzip.compress(text.encode(), mtime=0))
    return len(runs)


async def decide(job, count, decision="approve", **fields):
    await until(lambda: len(job.approvals()) == count)
    assert (await job.decide(decision, **fields))["accepted"]


async def test_every_kind_of_level(engine):
    inner = engine.write("levels: [{id: a}, {id: gate, kind: human_approval}]")
    marker = engine.script(
        lambda call: {"score": 0.9} if "<rubric>" in call.prompt else {"items": [1, 2]}
    )
    job = await engine.start(
        f"""
        levels:
          - {{id: ask, role: "{{{{ 'qa' }}}}", output_schema: {{type: object}}}}
          - id: check
            kind: verify
            mode: parallel
            verifiers:
              - {{name: scored, params: {{score: 1}}}}
              - {{name: llm_judge, params: {{rubric_ref: rigor}}}}
          - id: all
            kind: aggregator
            for_each: levels.ask.output.items
            fan_out:
              - id: put
                kind: tool
                tool: write_file
                args: {{path: "f{{{{ item }}}}", content: x}}
          - {{id: sub, kind: scenario, scenario: {inner}}}
          - {{id: gate, kind: human_approval, options: [a, b]}}
          - {{id: late, kind: human_approval, timeout_s: 0.1, on_timeout: approve}}
        """,
        marker,
    )
    await decide(job, 1)
    await until(lambda: len(job.approvals()) == 2)
    await save(job, "waiting")
    await job.signal("answer", text="neither")
    await decide(job, 2, "answer", text="a")
    assert (await job.ended()).output
    await save(job, "kinds")
    await save(engine.job(f"{job.id}:sub"), "sub_job")

    async with connect(engine.stack.env) as client:
        forking = ForkOptions(Fork(job_id=job.id, level="gate"), engine.scenarios)
        await start_fork(client, "forked", forking)
    await decide(forked := engine.job("forked"), 1, "reject")
    assert (await forked.ended()).code == "rejected"
    await save(forked, "fork_rejected")


async def test_a_tool_loop_and_a_deploy(engine):
    marker = engine.script(calls("ask_user", question="Which?"), writes("a", "x"), "done")
    with Vercel() as vercel, engine.exporting(**vercel.api_env):
        job = await engine.start(
            """
            budget: {max_cost_usd: 50}
            levels: [{id: a, tools: [ask_user, write_file], approve_tools: [write_file]}]
            """,
            marker,
            project={"name": "site", "deploy": True},
        )
        for count in range(1, 5):
            await decide(job, count)
        assert (await job.ended()).output == "done"
    await save(job, "tools")


async def test_retries_fallbacks_and_escalation(engine):
    engine.configure([model("acme:small"), model("acme:big", "mid")])
    job = await engine.run(
        """
        levels:
          - {id: a}
          - id: check
            kind: verify
            max_retries: 1
            verifiers: [{name: contains, params: {word: good}}]
          - id: b
            on_fail: escalate
            escalate_to: c
            verifiers: [{name: contains, params: {word: never}}]
          - {id: c}
        """,
        engine.script(Answer(status=503), "bad", "bad", "good"),
    )
    assert len(job.events("level_escalated")) == 2
    await save(job, "escalation")


async def test_a_cascade_and_lifts(engine):
    engine.configure([model("acme:small"), model("acme:big", "mid"), model("acme:top", "frontier")])
    job = await engine.run(
        """
        levels:
          - id: a
            model_constraint: {cascade: [acme:small, acme:big]}
            verifiers: [{name: contains, params: {word: good}}]
          - id: b
            on_fail: escalate
            escalation_lifts: [b]
            verifiers: [{name: contains, params: {word: good}}]
        """,
        engine.script(Answer(status=429), "bad", "good", "bad", "bad", "good"),
    )
    assert job.level("b")["model"] == "acme:top"
    await save(job, "cascade")


async def test_a_reply_cut_by_reasoning_and_a_loop_that_restarts(engine):
    large = {"max_output_tokens": 64_000}
    engine.configure([model("acme:first", strength=50, **large), model("other:second", **large)])
    answers = Answer("", reasoning=2_000), writes("a", "x"), Answer(status=401), "done"
    job = await engine.run(
        "levels: [{id: a, tools: [write_file], max_output_tokens: 1000}]", engine.script(*answers)
    )
    assert (job.output, job.level("a")["model"]) == ("done", "other:second")
    await save(job, "restart")


async def test_endings(engine):
    stalled = engine.script(Answer(hold=threading.Event()))
    job = await engine.start(
        "levels: [{id: f, kind: aggregator, fan_out: [{id: a}, {id: b}]}]", stalled
    )
    await until(lambda: len(engine.calls(stalled)) == 2)
    await job.handle.cancel()
    assert (await job.ended()).code == "cancelled"
    await save(job, "cancelled")

    for name, budget in [("no_tokens", {"max_tokens": 1}), ("no_time", {"max_duration_s": 1})]:
        job = await engine.run("levels: [{id: a}]", stalled, budget=budget)
        assert job.code == "budget_exceeded"
        await save(job, name)


async def swell(job):
    """Until Temporal suggests a new run, as it does for a history of 4 MiB."""
    for _ in range(10):
        await job.signal("padding", text="x" * 500_000)
    await until(lambda: len(job.events("decision_refused")) % 10 == 0)


async def test_continue_as_new(engine):
    """Between two levels, and then in the middle of an aggregator."""
    job = await engine.start(
        """
        levels:
          - {id: first, kind: human_approval}
          - id: all
            kind: aggregator
            max_parallel: 1
            fan_out: [{id: second, kind: human_approval}, {id: a}]
          - {id: b}
        """
    )
    for count in (1, 2):
        await until(lambda count=count: len(job.approvals()) == count)
        await swell(job)
        await decide(job, count)
    assert (await job.ended()).output == "ok"
    assert await save(job, "continued") == 3


async def test_steps_that_need_no_model(engine):
    inner = engine.write("levels: [{id: paid, kind: wait, event: paid}]")
    job = await engine.start(
        f"""
        levels:
          - {{id: never, when: "has(inputs.x)"}}
          - {{id: facts, kind: set, values: {{xs: [0, 1, 2]}}}}
          - id: all
            kind: aggregator
            for_each: levels.facts.output.xs
            max_parallel: 1
            fan_in: {{params: {{of: row}}}}
            fan_out:
              - {{id: row, kind: set, depends_on: [check, pause], values: {{n: "{{{{ item }}}}"}}}}
              - id: check
                kind: set
                values: {{}}
                verifiers: [{{name: assert, params: {{that: item > 0}}}}]
              - {{id: pause, kind: wait, seconds: 0.1, when: "item == 1"}}
          - {{id: sub, kind: scenario, scenario: {inner}}}
          - {{id: late, kind: wait, event: late, timeout_s: 0.1}}
          - {{id: last, kind: wait, event: last}}
        """
    )
    await job.signal("event", data="it has no name")
    await job.handle.signal("event", {"name": "paid", "id": "1"})
    await until(lambda: "last" in [event["level_id"] for event in job.events("wait_started")])
    await swell(job)
    await job.handle.signal("event", {"name": "last", "data": 1})
    assert (await job.ended()).output == {"data": 1, "timed_out": False}
    assert await save(job, "steps") == 2
    await save(engine.job(f"{job.id}:sub"), "steps_sub_job")


async def test_the_turns_of_a_session(engine):
    first = await engine.start("levels: [{id: gate, kind: human_approval}]", session="recorded")
    long = [{"prompt": "word " * 2_000}]
    levels, budget = "levels: [{id: chat, history: true}]", {"max_tokens": 8_000}
    job = await engine.start(levels, session="recorded", history=long, budget=budget)
    await first.gates()
    await until(lambda: job.data("turn_waiting"))
    await first.signal("approve")
    assert (await job.ended()).output and job.data("history_cut")
    await save(job, "turn")


async def test_the_brain(engine):
    steps = [
        {"id": "a", "capability": "count", "arguments": {}, "depends_on": []},
        {"id": "b", "capability": "sub", "arguments": {}, "depends_on": []},
        {"id": "c", "capability": "say", "arguments": {}, "depends_on": ["a", "b"]},
    ]
    with Brain(engine) as brain:
        brain.offer(
            count={"target": {"kind": "database", "sql": "SELECT 1 AS n"}, "confirm": True},
            sub={"kind": "scenario", "scenario": engine.write("levels: [{id: a}]")},
            say={"kind": "llm"},
        )
        job = await brain.start(engine.script({"route": "plan"}, {"steps": steps}, "ok"))
        await decide(job, 1)
        assert [step["status"] for step in (await job.ended()).output["steps"]] == ["succeeded"] * 3
    await save(job, "brain")


async def test_an_action_of_the_brain(engine):
    target = await engine.start("levels: [{id: gate, kind: human_approval}]", tenant="acting")
    await target.gates()
    job = await engine.start_raw(
        "brain", {"prompt": f"approve job {target.id}", "tenant": "acting"}
    )
    await decide(job, 1)
    assert (await job.ended()).output and target.approvals()[0]["status"] == "approved"
    await save(job, "brain_action")


async def test_requests_a_form_and_notifications(engine, desk):
    desk.on("GET /ticket", Reply(503), {"text": "Late"})
    desk.on("POST /lost", Reply(503))
    job = await engine.start(
        """
        notify: {connection: desk, path: /jobs, on: [waiting, ended]}
        levels:
          - {id: find, kind: http, connection: desk, path: /ticket}
          - id: review
            kind: human_approval
            form: {type: object, properties: {reply: {type: string}}}
            defaults: {reply: "{{ levels.find.output.body.text }}"}
          - {id: send, kind: http, connection: desk, method: POST, path: /replies, body: {}}
          - {id: lost, kind: http, connection: desk, method: POST, path: /lost}
        """,
        labels={"team": "north"},
    )
    await job.gates()
    assert not (await job.decide("approve", values={"reply": 1}))["accepted"]
    await decide(job, 1, values={"reply": "Sorry"})
    assert (await job.ended()).code == "outcome_unknown"
    await save(job, "http")


async def test_files_an_outage_a_lost_item_and_its_retry(engine):
    engine.configure([model("acme:small", features=["vision"])])
    files = await add_files(engine, {"rows.csv": b"n\n1\n2\n", "a.png": picture()})
    job = await engine.run(
        """
        levels:
          - {id: rows, kind: tool, tool: read_table, args: {file: "{{ files[0] }}"}}
          - id: all
            kind: aggregator
            for_each: levels.rows.output
            max_parallel: 1
            fan_in: {require: all}
            fan_out: [{id: a, attach: "files[1]", prompt: "{{ prompt }} {{ item.n }}"}]
        """,
        engine.script(Answer(status=529), Answer(status=529), "ok", Answer(status=400), "ok"),
        files=files,
    )
    assert job.code == "children_failed" and job.data("outage_wait")
    await save(job, "lost_item")

    async with connect(engine.stack.env) as client:
        await start_retry(client, "retried", job.id, RetryOptions(engine.scenarios))
    retried = await engine.job("retried").ended()
    assert retried.output == ["ok", "ok"]
    await save(retried, "retry")


async def test_a_cap(engine):
    done = engine.home.cli("cap", "set", "capped", "--usd", "0.000001", "--per", "day")
    assert done.returncode == 0, done.stderr
    job = await engine.run("levels: [{id: a}]", tenant="capped")
    assert job.code == "cap_exceeded"
    await save(job, "capped")


async def test_an_experiment(engine, desk):
    body = """
        levels:
          - {id: gate, kind: human_approval}
          - {id: paid, kind: wait, event: paid}
          - {id: send, kind: http, connection: desk, method: POST, path: /replies}
          - {id: a}
    """
    done = await experiments.run(engine, experiments.design(engine, body, ["one", "two"]))
    assert [trial.score for trial in done.trials] == [1, 1]
    await save(await engine.job(done.id).ended(), "experiment")
    await save(engine.job(done.trials[0].job_id), "experiment_trial")


async def test_a_pull_request_and_its_review(engine, tmp_path):
    levels = """
        levels:
          - {id: put, kind: tool, tool: write_file, args: {path: a.txt, content: "{{ prompt }}"}}
    """
    with GitLab(tmp_path) as forge, configured(engine, forge):
        project = {"repo": forge.repo, "pull_request": True}
        first = await engine.run(levels, project=project)
        forge.comment(WRITER, "Use capitals")
        project |= {"ref": first.result["workspace"]["branch"], "review_comments": True}
        job = await engine.run(levels, project=project)
    assert job.output and job.result["workspace"]["pull_request_url"]
    await save(job, "pull_request")


async def test_a_change_to_a_projects_tests(engine, tmp_path):
    job = await engine.start(
        """
        levels:
          - id: put
            kind: tool
            tool: write_file
            args: {path: test_calc.py, content: "def test_nothing(): pass"}
          - {id: check, kind: verify, verifiers: [{name: test, params: {protect_tests: true}}]}
        """,
        project={"repo": repository(tmp_path, CALC)},
    )
    assert await job.gates() == ["confirm_tests"]
    await decide(job, 1, "reject")
    assert (await job.ended()).code == "rejected"
    await save(job, "confirm_tests")
