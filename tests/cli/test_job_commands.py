"""The `cerebrum` commands that run, show and decide jobs."""

import asyncio
import json
import os
import pty
import subprocess
import sys

import pytest

from cerebrum.jobs.client import connect
from cerebrum.payloads.job import GateDecision
from tests.support.engine import model, unique
from tests.support.provider import Answer
from tests.support.tree import ROOT


def test_run_prints_the_answer_its_progress_and_a_link(engine):
    marker = engine.script({"answer": "Paris\x1b[2J"})

    done = engine.home.cli("run", "quick_qa", marker, "--id", marker)

    assert (done.returncode, json.loads(done.stdout)) == (0, {"answer": "Paris\x1b[2J"})
    assert f"{engine.stack.temporal_ui}/namespaces/default/workflows/{marker}" in done.stderr
    assert "acme:small" in done.stderr and "$0.0" in done.stderr
    listed = engine.home.json("jobs", "--scenario", "quick_qa", "--status", "succeeded")
    assert listed[0]["job_id"] == marker
    again = engine.home.cli("run", "quick_qa", marker, "--id", marker, "--json")
    assert (again.returncode, json.loads(again.stdout)["error"]["code"]) == (2, "job_id_taken")


def test_a_models_text_cannot_drive_the_terminal(engine):
    engine.provider.on("Review 1: x", "\x1b]0;owned\x07 [bold]")
    done = engine.home.cli("run", "parallel_review_demo", engine.script("x"))

    assert done.stdout == "\\x1b]0;owned\\x07 [bold]\n"


def test_a_file_runs_with_its_own_prompts_plugins_and_typed_inputs(engine, tmp_path):
    marker = engine.script("fine")
    for folder in ("prompts", "plugins"):
        (tmp_path / folder).mkdir()
    (tmp_path / "prompts" / "ask.md").write_text("{{ prompt }} {{ inputs.n + 1 }} {{ inputs.zip }}")
    (tmp_path / "plugins" / "mine.py").write_text(
        "from cerebrum import Verifier\n"
        "class Never(Verifier):\n"
        "    name = 'never'\n"
        "    def verify(self, subject): return False\n"
    )
    (tmp_path / "flow.yml").write_text(
        "id: mine\nversion: 1.0.0\ninputs: {properties: {n: {type: integer}}}\n"
        "levels: [{id: a, prompt_ref: ask, on_fail: abort, verifiers: [{name: never}]}]"
    )

    done = engine.home.cli(
        "run", "flow.yml", marker, "--input", "n=2", "--input", "zip=007", "--json", cwd=tmp_path
    )

    assert (done.returncode, json.loads(done.stdout)["error"]["code"]) == (1, "verifier_failed")
    assert engine.calls(marker)[0].prompt == f"{marker} 3 007\n"


def test_a_three_megabyte_prompt_runs(engine):
    engine.configure([model("acme:small", context_tokens=900_000)])
    scenario = engine.write("levels: [{id: a}]")
    prompt = engine.script("read") + "y" * 3_000_000

    assert engine.home.json("run", scenario, "-", input=prompt)["output"] == "read"
    assert engine.provider.calls[-1].prompt == prompt


@pytest.mark.parametrize(
    ("args", "code"),
    [
        (["run", "quick_q", "x"], "unknown_scenario"),
        (["run", "quick_qa", "x", "--input", "novalue"], "invalid_input"),
        (["run", "quick_qa", "x", "--deploy"], "invalid_config"),
        (["run", "quick_qa", "x", "--compute", "free"], "no_model"),
        (["show", "no'such"], "unknown_job"),
        (["approve", "nothing"], "unknown_job"),
    ],
)
def test_bad_input_exits_with_2(engine, args, code):
    done = engine.home.cli(*args, "--json")

    assert (done.returncode, json.loads(done.stdout)["error"]["code"]) == (2, code)


async def test_gates_are_listed_and_decided_from_a_bare_terminal(engine):
    scenario = engine.write("""
        levels:
          - {id: pick, kind: human_approval, prompt: "Which?", options: [red, blue]}
          - {id: a, prompt: "{{ prompt }} {{ output.text }} {{ output.by }}"}
    """)
    marker = engine.script()
    job = engine.job(engine.home.json("run", scenario, marker, "--detach")["job_id"])
    await job.gates()
    bare = dict.fromkeys(["ACME_KEY", "CEREBRUM_CONFIG_DIR", "CEREBRUM_SCENARIOS_DIR"])

    listed = [row for row in engine.home.json("approvals", env=bare) if row["job_id"] == job.id]
    refused = engine.home.cli("answer", job.id, "green", env=bare)
    taken = engine.home.cli("answer", job.id, "blue", "--by", "ana", "--gate", "pick", env=bare)
    await job.ended()
    late = engine.home.cli("reject", job.id, env=bare)

    assert [(row["gate_id"], row["prompt"]) for row in listed] == [("pick", "Which?")]
    assert (refused.returncode, taken.returncode, late.returncode) == (1, 0, 1)
    assert "red, blue" in refused.stderr and "already ended" in late.stderr
    assert engine.calls(marker)[0].prompt == f"{marker} blue ana"


async def test_run_asks_at_a_gate_on_a_terminal(engine):
    scenario, job = engine.write("levels: [{id: g, kind: human_approval}]"), engine.job(unique())
    keyboard, terminal = pty.openpty()
    command = [sys.executable, "-m", "cerebrum", "run", scenario, "x", "--id", job.id, "--json"]
    with subprocess.Popen(command, env=engine.home.env, stdin=terminal, stdout=-1) as running:
        os.write(keyboard, b"nope\nN: too soon: wait\n")
        printed, _ = await asyncio.to_thread(running.communicate, timeout=60)
    os.close(keyboard)
    os.close(terminal)

    assert (running.returncode, json.loads(printed)["status"]) == (1, "rejected")
    trail = engine.home.cli("events", job.id).stdout
    assert job.data("approval_decided")[0]["comment"] == "too soon: wait"
    assert "g: gate g: " in trail and trail.endswith("rejected: $0.0000, 0 tokens\n")


async def test_a_decision_that_is_cancelled_in_flight_is_not_reported_as_lost(engine):
    handle = await engine.temporal.start_workflow("any", id=unique(), task_queue="nobody-polls")
    async with connect(engine.stack.env) as client:
        deciding = asyncio.create_task(client.decide(handle.id, GateDecision(decision="approve")))
        await asyncio.wait([deciding], timeout=0.5)
        deciding.cancel()
        await asyncio.wait([deciding])
    await handle.terminate()

    assert deciding.cancelled()


def test_a_dry_run_hands_nothing_to_the_running_stack(engine, tmp_path):
    for file in engine.config.iterdir():
        (tmp_path / file.name).write_text(file.read_text().replace("small", "other"))
    trial = {"CEREBRUM_CONFIG_DIR": str(tmp_path), "ACME_KEY": "sk-trial-0123456789"}
    before = engine.home.stack().env

    told = engine.home.json("run", "quick_qa", "x", "--dry-run", env=trial)

    assert told["levels"][0]["candidates"] == ["acme:other"]
    assert engine.home.stack().env == before


def test_a_key_exported_after_the_stack_started_is_used_by_the_next_run(engine):
    catalog = engine.config / "model_catalog.yaml"
    catalog.write_text(catalog.read_text().replace("ACME_KEY", "LATE_KEY"))
    marker = engine.script(Answer({"answer": "yes"}))

    without = engine.home.cli("run", "quick_qa", marker)
    with_key = engine.home.cli("run", "quick_qa", marker, env={"LATE_KEY": "sk-late-0123456789"})

    assert (without.returncode, with_key.returncode) == (2, 0)
    assert "LATE_KEY" in without.stderr
    assert engine.calls(marker)[0].headers["authorization"] == "Bearer sk-late-0123456789"


def test_the_plain_worker_names_what_it_lacks(engine, tmp_path):
    def worker(**env):
        command = [sys.executable, ROOT / "worker.py"]
        return subprocess.run(command, env=engine.home.env | env, capture_output=True, text=True)

    (tmp_path / "model_catalog.yaml").write_text((engine.config / "model_catalog.yaml").read_text())
    no_controls, no_addresses = worker(CEREBRUM_CONFIG_DIR=str(tmp_path)), worker()

    assert (no_controls.returncode, no_addresses.returncode) == (2, 2)
    assert "team_controls.yaml" in no_controls.stderr
    assert "TEMPORAL_ADDRESS" in no_addresses.stderr
