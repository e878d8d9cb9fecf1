"""Human gates."""

import asyncio
import json
from contextlib import suppress

import psycopg
import pytest
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.service import RPCError

from tests.support.engine import model
from tests.support.stack import until

SIGN_OFF = """
    levels:
      - {id: draft}
      - id: sign_off
        kind: human_approval
        prompt: "Send {{ levels.draft.output }}?"
        metadata: {approver_role: lead}
      - {id: send, prompt: "{{ prompt }} by {{ levels.sign_off.output.by }}"}
"""


async def test_the_temporal_cli_alone_starts_queries_and_approves(engine):
    marker, scenario = engine.script("it"), engine.write(SIGN_OFF)

    def temporal(*args):
        done = engine.home.cli("temporal", "workflow", *args, "-w", marker)
        assert done.returncode == 0, done.stderr
        return done.stdout

    prompt = json.dumps({"prompt": marker})
    temporal("start", "--task-queue", "cerebrum", "--type", scenario, "--input", prompt)
    job = engine.job(marker)
    await job.gates()
    status = json.loads(temporal("query", "--name", "status", "-o", "json"))["queryResult"][0]
    assert status["status"] == "waiting"
    assert [(g["gate_id"], g["prompt"], g["approver_role"]) for g in status["gates"]] == [
        ("sign_off", "Send it?", "lead")
    ]
    assert engine.home.json("show", marker) == status | {"warnings": []}  # Temporal prints null.
    assert "sign_off" in temporal("metadata", "-o", "json")
    waiting = f"CerebrumWaiting = true AND CerebrumScenario = '{scenario}'"

    async def listed():
        return [found.id async for found in engine.temporal.list_workflows(waiting)]

    assert await until(listed) == [marker]

    temporal("signal", "--name", "approve", "--input", '{"by": "ana", "comment": "ok"}')
    await job.ended()
    assert engine.calls(marker)[1].prompt == f"{marker} by ana"
    assert [(row["status"], row["decided_by"], row["comment"]) for row in job.approvals()] == [
        ("approved", "ana", "ok")
    ]


async def test_a_rejection_takes_only_edges_that_test_for_it(engine):
    edges = "    edges: [%s{from: sign_off, to: send}]"
    plain = await engine.start(SIGN_OFF + edges % "")
    tested = "{from: sign_off, to: end, when: \"decision == 'rejected'\"}, "
    handled = await engine.start(SIGN_OFF + edges % tested)
    for job in (plain, handled):
        await job.gates()
        await job.handle.signal("reject")
        await job.ended()

    assert (plain.result["status"], plain.path) == ("rejected", ["draft", "sign_off"])
    assert (handled.output, handled.path) == ("ok", ["draft", "sign_off"])


async def test_a_malformed_decision_changes_nothing(engine):
    job = await engine.start(SIGN_OFF)
    await job.gates()
    sent = [
        ("approve", ["yes"]),
        ("approve", [{"by": 7}]),
        ("approve", [{"gate": "sign_off"}]),
        ("approve", [{}, {}]),
        ("approve", [b"\xff"]),
        ("approve", [{"decision": "reject"}]),
        ("aprove", []),
        ("answer", [{"text": "yes"}]),
        ("approve", [{"gate_id": "other"}]),
    ]
    for name, args in sent:
        await job.handle.signal(name, args=args)

    await until(lambda: len(job.data("decision_refused")) == len(sent))
    assert [event["code"] for event in job.data("decision_refused")] == [
        *["malformed_decision"] * 7,
        "answer_not_taken",
        "gate_not_open",
    ]
    assert (await job.status())["status"] == "waiting"


async def test_an_early_decision_is_refused_and_not_kept(engine):
    job = await engine.start_raw(engine.write(SIGN_OFF), "hello", start_signal="approve")

    assert await job.gates() == ["sign_off"]
    assert [event["type"] for event in job.events()][:2] == ["scenario_started", "decision_refused"]


async def test_of_decisions_that_arrive_together_one_wins(engine):
    job = await engine.start("""
        levels: [{id: gate, kind: human_approval}, {id: next}, {id: hold, kind: human_approval}]
        edges:
          - {from: gate, to: next, when: "decision == 'rejected'"}
          - {from: gate, to: next}
    """)
    await job.gates()

    choices = ["approve", "reject"] * 3
    receipts = await asyncio.gather(*(job.decide(c, gate_id="gate") for c in choices))

    assert sorted(receipt["accepted"] for receipt in receipts) == [False] * 5 + [True]
    await until(lambda: len(job.data("decision_refused")) == 5 and "hold" in job.path)
    assert job.path == ["gate", "next", "hold"]


async def test_an_old_approval_is_stale_on_a_second_visit(engine):
    job = await engine.start("""
        levels: [{id: gate, kind: human_approval, options: [again, done]}]
        edges:
          - {from: gate, to: gate, when: "output.text == 'again'", max_visits: 3}
          - {from: gate, to: end}
        output: levels.gate.output
    """)
    await job.gates()
    assert (await job.decide("answer", text="Again"))["refusal"]["code"] == "not_an_option"
    await job.signal("answer", text="again")
    await until(lambda: len(job.approvals()) == 2)

    assert (await job.decide("approve", gate_id="gate"))["refusal"]["code"] == "gate_not_open"
    await job.signal("answer", text="done", gate_id="gate@2", by="bo")
    assert (await job.ended()).output == {"by": "bo", "comment": "", "text": "done"}


async def test_with_two_gates_open_a_decision_must_name_one(engine):
    job = await engine.start("""
        levels:
          - id: both
            kind: aggregator
            fan_out: [{id: legal, kind: human_approval}, {id: finance, kind: human_approval}]
    """)
    await job.gates(2)

    refusal = (await job.decide("approve"))["refusal"]
    assert "legal" in refusal["message"] and "finance" in refusal["message"]
    await job.signal("approve", gate_id="finance", by="f")
    assert await job.gates(1) == ["legal"]
    await job.signal("approve", by="l")
    assert [output["by"] for output in (await job.ended()).output] == ["l", "f"]


@pytest.mark.parametrize(("action", "status"), [("reject", "rejected"), ("approve", "succeeded")])
async def test_a_gate_times_out(engine, action, status):
    job = await engine.run(
        f"levels: [{{id: g, kind: human_approval, timeout_s: 0.3, on_timeout: {action}}}]"
    )

    assert job.result["status"] == status
    assert [row["status"] for row in job.approvals()] == ["timed_out"]


@pytest.mark.parametrize(("how", "code"), [("cancel", "cancelled"), ("terminate", "terminated")])
async def test_a_gate_closes_when_its_job_is_stopped(engine, how, code):
    job = await engine.start(SIGN_OFF)
    await job.gates()

    await getattr(job.handle, how)()

    await until(lambda: job.events("final"))
    assert [row["status"] for row in job.approvals()] == ["withdrawn"]
    shown = engine.home.json("show", job.id)
    assert (shown["status"], shown["error"]["code"], shown["gates"]) == ("cancelled", code, [])
    assert shown["tokens"] > 0


async def test_a_waiting_job_keeps_its_scenario_prompt_file_and_prices(engine):
    old, new = engine.script(), engine.script()
    prompt = engine.scenarios / "prompts" / f"{old}.md"
    prompt.parent.mkdir(exist_ok=True)
    prompt.write_text(old)
    body = f"levels: [{{id: g, kind: human_approval}}, {{id: a, prompt_ref: {old}}}]"
    scenario = engine.write(body)
    job = await engine.start_raw(scenario, "hello")
    await job.gates()

    prompt.write_text(new)
    engine.write(f"levels: [{{id: b, prompt_ref: {old}}}]", scenario)
    engine.configure([model("acme:small", price=(100.0, 100.0))])
    await job.signal("approve")
    await job.ended()
    later = await (await engine.start_raw(scenario, "hello")).ended()

    assert (job.path, later.path) == (["g", "a"], ["b"])
    assert (len(engine.calls(old)), len(engine.calls(new))) == (1, 1)
    assert (job.result["cost_usd"], later.result["cost_usd"]) == (0.000005, 0.0004)
    assert job.result["scenario"]["checksum"] != later.result["scenario"]["checksum"]


async def test_a_job_terminated_to_make_way_for_its_id_is_closed(engine):
    job = await engine.start(SIGN_OFF)
    await job.gates()

    policy = WorkflowIDConflictPolicy.TERMINATE_EXISTING
    await engine.start_raw("quick_qa", "again", job_id=job.id, id_conflict_policy=policy)

    assert (await until(lambda: job.data("final")))[0]["error"]["code"] == "terminated"
    assert [row["status"] for row in job.approvals()] == ["withdrawn"]


async def test_final_is_the_last_event_however_late_a_decision_comes(engine):
    for _ in range(4):
        job = await engine.start("levels: [{id: g, kind: human_approval}]")
        await job.gates()
        await job.signal("appr\0ove")
        await job.signal("approve")
        with suppress(RPCError):
            await job.signal("reject")

        assert (await job.ended()).result["status"] == "succeeded"
        assert [event["type"] for event in job.events()][-2:] == ["scenario_finished", "final"]


async def test_the_status_query_holds_many_long_questions(engine):
    job = await engine.start(
        """
        levels:
          - id: all
            kind: aggregator
            for_each: inputs.items
            fan_out: [{id: g, kind: human_approval, prompt: "{{ prompt }}"}]
        """,
        "😀" * 7_000,
        inputs={"items": list(range(30))},
    )
    await job.gates(30)

    assert len((await job.status())["gates"]) == 30
    await job.handle.cancel()


async def test_an_update_is_in_history_before_the_end_that_it_brings_is_stored(engine):
    """A signal that arrives while a job closes fails that workflow task, and its updates."""
    job = await engine.start("levels: [{id: g, kind: human_approval}]")
    await job.gates()
    # Or it would be the relay that waits for the lock.
    caught_up = "SELECT 1 FROM jobs WHERE job_id = %s AND relayed_seq = event_seq"
    await until(lambda: engine.sql(caught_up, job.id))
    blocked = "SELECT 1 FROM pg_stat_activity WHERE %s = ANY(pg_blocking_pids(pid))"

    with psycopg.connect(engine.stack.database_url) as holder:
        holder.execute("SELECT FROM jobs WHERE job_id = %s FOR UPDATE", [job.id])
        deciding = asyncio.create_task(job.decide("approve"))
        await until(lambda: engine.sql(blocked, holder.info.backend_pid))
        await job.signal("reject")

    assert (await deciding)["accepted"]
    assert (await job.ended()).result["status"] == "succeeded"
    assert [row["status"] for row in job.approvals()] == ["approved"]
