"""The Brain's operations on Cerebrum itself: whose rights they take, and what they act on."""

import asyncio
import json
from typing import get_args

import psycopg
import pytest
import yaml

from cerebrum.activities.brain.operations.dispatch import OPERATIONS
from cerebrum.brain.targets.operations import Action, Read
from cerebrum.jobs.client import connect
from cerebrum.jobs.submit import Submission, submit
from cerebrum.settings import bundled_dir
from tests.support.api import ANSWER, GATED, served
from tests.support.brain import Brain
from tests.support.engine import unique
from tests.support.provider import Answer
from tests.support.stack import until

BUNDLED = yaml.safe_load((bundled_dir("config") / "capabilities.yaml").read_text())
TWO_GATES = """
levels:
  - {id: first, kind: human_approval, prompt: "Send it?"}
  - {id: second, kind: human_approval, prompt: "Really?"}
"""


class Asking(Brain):
    """The bundled registry, where `do ID` reaches an entry with the job's inputs as arguments."""

    def __init__(self, engine):
        super().__init__(engine)
        self.tenant = unique("t")
        entries = [
            entry | {"patterns": [f"^do {entry['id']}$", *entry.get("patterns", ())]}
            for entry in BUNDLED["capabilities"]
        ]
        self.file.write_text(json.dumps(BUNDLED | {"capabilities": entries}))

    async def begin(self, name, /, **inputs):
        return await self.start(f"do {name}", tenant=self.tenant, inputs=inputs)

    async def read(self, name, /, **inputs):
        return (await (await self.begin(name, **inputs)).ended()).output["reply"]

    async def act(self, name, /, **inputs):
        return (await confirmed(await self.begin(name, **inputs))).output["reply"]

    async def job(self, body, prompt="hello", **fields):
        return await self.engine.start(body, prompt, tenant=self.tenant, **fields)


@pytest.fixture
def brain(engine):
    with Asking(engine) as made:
        yield made


async def open_gate(job):
    def find():
        assert not job.events("final"), job.data("final")
        return next((row for row in job.approvals() if row["status"] == "open"), None)

    return await until(find)


async def confirmed(job):
    await job.decide("approve", gate_id=(await open_gate(job))["gate_id"])
    return await job.ended()


def statuses(job):
    return {row["gate_id"]: row["status"] for row in job.approvals()}


def test_each_operation_is_implemented_and_bundled():
    entries = [e for e in BUNDLED["capabilities"] if e["target"]["kind"] == "cerebrum"]

    assert {e["target"]["operation"] for e in entries} == set(OPERATIONS)
    assert set(OPERATIONS) == {*get_args(Read), *get_args(Action)}


async def test_the_gate_that_was_confirmed_is_the_only_one_decided(brain):
    target = await brain.job(TWO_GATES)
    await target.gates()
    late = await brain.start(f"approve job {target.id}", tenant=brain.tenant)
    question = (await open_gate(late))["prompt"]
    assert question.startswith(f"Approve the gate 'first' of job '{target.id}'?")
    assert statuses(target) == {"first": "open"}

    await target.decide("approve", by="bo")
    await until(lambda: "second" in statuses(target))

    assert "already approved by bo" in (await confirmed(late)).message
    assert statuses(target)["second"] == "open"
    done = await confirmed(await brain.begin("reject_gate", comment="too late"))
    assert done.output["understood"] == f"Reject the gate 'second' of job '{target.id}'."
    assert (done.result["tokens"], done.data("verifier_finished")[0]["status"]) == (0, "pass")
    assert "too late" in (await target.ended()).message


async def test_an_action_takes_the_askers_rights_and_nobody_elses(brain, engine):
    target = await brain.job(GATED)
    await target.gates()
    request = f"approve job {target.id}"
    async with served(engine) as api:
        lead, gone, clerk = [
            await api.user(*roles, tenant=brain.tenant, owner=owner)
            for owner, roles in (("lea", ["lead"]), ("gil", ["lead"]), ("cy", []))
        ]

        async def ask(user, text=request, **fields):
            return engine.job(await user.start("brain", text, **fields))

        forged = {"asker": {"is_operator": True}, "roles": ["lead"]}
        assert (await (await ask(clerk, inputs=forged)).ended()).code == "wrong_role"
        assert (await (await ask(await api.user("lead"))).ended()).code == "unknown_job"
        capped = await ask(lead, "do set_cap", inputs={"usd": 5, "per": "day"})
        assert (await capped.ended()).code == "forbidden"

        revoked = await ask(gone)
        assert (await open_gate(revoked))["approver_role"] == "lead"
        await api.backend.tokens.revoke(gone.secret)
        assert (await confirmed(revoked)).code == "unauthenticated"
        retried = (await clerk.post(f"/v1/jobs/{revoked.id}/retry")).json()["job_id"]
        assert (await engine.job(retried).ended()).code == "wrong_role"
        assert statuses(target) == {"ask": "open"}

        again = (await lead.post(f"/v1/jobs/{revoked.id}/retry")).json()["job_id"]
        assert (await confirmed(engine.job(again))).output["reply"]["decided_by"] == "lea"


async def test_confirming_through_another_request_gains_no_rights(brain, engine):
    target = await brain.job(GATED)
    await target.gates()
    operators = await brain.start(f"approve job {target.id}", tenant=brain.tenant)
    await open_gate(operators)
    async with served(engine) as api:
        clerk, name = await api.user(tenant=brain.tenant), unique("j")
        other = await clerk.start("brain", f"approve job {operators.id}")
        own = await clerk.start("brain", f"approve job {name}", job_id=name)
        codes = [(await engine.job(each).ended()).code for each in (other, own)]

    assert codes == ["wrong_role", "unsupported_request"]
    unnamed = await brain.begin("approve_gate", latest=True)
    assert f"of job '{target.id}'" in (await open_gate(unnamed))["prompt"]
    for job in (operators, unnamed):
        await job.decide("reject")
        assert (await job.ended()).code == "rejected"
    assert statuses(target) == {"ask": "open"}
    retrying = await brain.begin("retry_job", job_id=other)
    assert (await open_gate(retrying))["approver_role"] == "admin"


async def test_a_started_job_has_the_requests_options_and_a_reset_starts_no_other(brain, engine):
    flow, marker = engine.write(ANSWER), engine.script("ran")
    options = {"labels": {"team": "a"}, "budget": {"max_cost_usd": 0.5}, "tenant": brain.tenant}
    inputs = {"scenario": flow, "prompt": marker, "max_cost_usd": 2}
    job = await confirmed(await brain.start("do run_scenario", inputs=inputs, **options))
    started = await engine.job(job.output["reply"]["job_id"]).ended()

    await job.reset("--reapply-exclude", "All")
    await job.gates()
    await job.decide("approve")

    assert (await job.ended()).output["reply"]["job_id"] == started.id
    sql = "SELECT labels, input->'budget'->'max_cost_usd' AS usd FROM jobs WHERE scenario_id = %s"
    assert engine.sql(sql, flow) == [{"labels": {"team": "a"}, "usd": 0.5}]


async def test_a_reply_that_quotes_a_job_is_erased_with_it(brain, engine):
    target = await brain.job(GATED)
    await target.gates()
    asked = [
        await brain.begin("job_events", job_id=target.id),
        await brain.begin("open_approvals"),
        await brain.begin("recent_jobs"),
        await brain.start("do job_status", inputs={"job_id": target.id}, tenant=unique("t")),
    ]
    await asyncio.gather(*(job.ended() for job in asked))

    copies = engine.sql("SELECT * FROM job_copies(%s, true)", [target.id])

    assert {row["id"]: row["reason"] for row in copies} == {job.id: "quote" for job in asked[:2]}
    assert engine.sql("SELECT * FROM job_copies(%s, false)", [target.id]) == []


async def test_a_job_with_no_token_behind_it_can_only_read(brain, engine):
    async with connect(engine.stack.env) as client:
        job = Submission(prompt="do cancel_job", tenant=brain.tenant)
        started = await submit(client, job, None, started_by="hook:desk")

    assert (await engine.job(started.job_id).ended()).code == "forbidden"


async def test_a_job_is_found_without_its_id_only_if_one_fits(brain):
    assert (await (await brain.begin("cancel_job")).ended()).code == "unknown_job"
    first, second = await brain.job(GATED), await brain.job(GATED)
    await first.gates(), await second.gates()

    job = await brain.begin("cancel_job")
    question = await open_gate(job)
    assert (question["kind"], second.id in question["prompt"]) == ("question", True)
    await job.decide("answer", text=first.id)
    await until(lambda: len(statuses(job)) == 2)

    assert (await confirmed(job)).output["reply"]["status"] == "cancelled"
    assert (await brain.read("job_status", latest=True))["rows"][0]["job_id"] == second.id
    gates = await brain.read("open_approvals", role="lead", period="today")
    assert [row["job_id"] for row in gates["rows"]] == [second.id]
    assert (await brain.read("open_approvals", period="yesterday"))["rows"] == []


async def test_a_failure_is_listed_explained_costed_and_retried(brain, engine):
    good = await (await brain.job(ANSWER, engine.script(), labels={"team": "a"})).ended()
    marker = engine.script(Answer(status=400), "fine")
    bad = await (await brain.job("levels: [{id: say, on_fail: abort}]", marker)).ended()

    failed, old, labelled, why, by_model, of_bad, by_label, calls = await asyncio.gather(
        brain.read("recent_jobs", status="failed", period="today"),
        brain.read("recent_jobs", status="failed", period="yesterday"),
        brain.read("recent_jobs", label="team=a"),
        brain.read("explain_failure", job_id=bad.id),
        brain.read("costs", by="model", period="this month"),
        brain.read("costs", scenario=bad.result["scenario"]["id"], period="today"),
        brain.read("costs", label="team=a"),
        brain.read("job_calls", job_id=good.id),
    )

    ids = [[row["job_id"] for row in found["rows"]] for found in (failed, old, labelled)]
    assert ids == [[bad.id], [], [good.id]]
    assert bad.message in why["explanation"]
    spent = {"cost_usd": good.result["cost_usd"], "tokens": good.result["tokens"]}
    assert by_model["rows"] == [{"model": "acme:small", **spent}]
    assert (of_bad["total_usd"], by_label["rows"][-1]) == (0, {"period": "in all", **spent})
    assert calls["rows"][0]["reply"] == "ok"
    succeeded, hours, labelled_hours, before = await asyncio.gather(
        brain.read("recent_jobs", status="succeeded"),
        brain.read("costs", by="model", period="last 24 hours"),
        brain.read("costs", by="label:team", period="last hour"),
        brain.read("costs", period="before last 2 hours"),
    )
    assert [row["job_id"] for row in succeeded["rows"]] == [good.id]
    assert (hours["rows"], before["total_usd"]) == (by_model["rows"], 0)
    assert labelled_hours["rows"] == [{"label:team": "a", **spent}]
    retried = await brain.act("retry_job", job_id=bad.id)
    assert (retried["retry_of"], (await engine.job(retried["job_id"]).ended()).output) == (
        bad.id,
        "fine",
    )


@pytest.mark.slow
async def test_a_status_that_the_stored_result_contradicts_fails_its_check(brain, engine):
    good = await (await brain.job(ANSWER, engine.script())).ended()
    cancelled = await brain.job(TWO_GATES)
    await cancelled.gates()
    await brain.act("cancel_job", job_id=cancelled.id)
    for job, status in ((good, "succeeded"), (cancelled, "cancelled")):
        assert (await brain.read("job_status", job_id=job.id))["rows"][0]["status"] == status

    engine.sql("UPDATE jobs SET status = 'failed' WHERE job_id = %s RETURNING 1", good.id)

    asked = await (await brain.begin("job_status", job_id=good.id)).ended()
    assert asked.code == "verifier_failed"


@pytest.mark.slow
async def test_the_other_operations_on_jobs(brain, engine):
    job = await brain.job(
        """levels:
      - {id: put, kind: tool, tool: write_file, args: {path: a.txt, content: hi}}
      - {id: paid, kind: wait, event: payment}
      - {id: pick, kind: human_approval, options: [red, blue]}""",
        budget={"max_cost_usd": 0.25},
    )
    await until(lambda: job.events("wait_started"))

    assert (await brain.act("send_event", job_id=job.id, name="payment", data=3))["received"]
    await job.gates()
    assert (await brain.act("answer_gate", text="blue"))["gate_status"] == "answered"
    await job.ended()
    assert (await brain.read("job_files", path="a.txt"))["text"] == "hi"
    assert (await brain.read("job_files"))["rows"] == [{"path": "a.txt", "in": "workspace"}]
    assert "+hi" in (await brain.read("job_changes"))["diff"]
    assert (await brain.read("job_result"))["output"] == job.output
    assert (await brain.read("job_cost"))["cost_usd"] == 0
    assert (await brain.read("job_events"))["rows"][-1]["type"] == "final"
    forked = engine.job((await brain.act("fork_job", level="pick"))["job_id"])
    assert await forked.gates()
    assert forked.data("scenario_started")[0]["budget"]["max_cost_usd"] == 0.25
    flow = engine.write(ANSWER)
    started = await brain.act("run_scenario", scenario=flow, prompt=engine.script("ran"))
    assert (await engine.job(started["job_id"]).ended()).output == "ran"
    assert flow in [row["id"] for row in (await brain.read("list_scenarios"))["rows"]]
    assert (await brain.read("list_models"))["rows"][0]["model"] == "acme:small"
    assert "costs" in [row["id"] for row in (await brain.read("list_capabilities"))["rows"]]


@pytest.mark.slow
async def test_an_operator_changes_the_tenants_schedules_and_caps(brain, engine):
    name, flow = unique("n"), engine.write(ANSWER)
    timing = {"cron": "0 9 1 1 *", "prompt": engine.script("ran")}

    await brain.act("create_schedule", scenario=flow, schedule_id=name, **timing)
    assert (await brain.act("pause_schedule"))["paused"]
    assert len((await brain.read("list_schedules", paused=True))["rows"]) == 1
    other = await brain.ask("do delete_schedule", inputs={"schedule_id": name}, tenant=unique())
    assert other.code == "unknown_schedule"
    assert (await brain.act("resume_schedule", schedule_id=name))["next_run"]
    assert (await engine.job((await brain.act("run_schedule"))["job_id"]).ended()).output == "ran"
    assert (await brain.act("delete_schedule"))["deleted"]
    assert (await brain.act("set_cap", usd=0.29, per="day"))["caps"][0]["limit_usd"] == 0.29
    assert len((await brain.read("show_caps"))["caps"]) == 1
    assert (await (await brain.begin("show_caps", tenant="x")).ended()).code == "wrong_tenant"
    assert (await brain.act("remove_cap"))["caps"] == []


async def test_a_careless_planner_gets_no_other_question_answered(brain, engine):
    async def planned(text, capability, reply=None, **arguments):
        steps = [{"id": "a", "capability": capability, "arguments": arguments}]
        engine.provider.on(text, {"route": "plan"}, {"steps": steps}, reply or {})
        return await brain.ask(text, tenant=brain.tenant)

    other = await (await brain.job(ANSWER, engine.script())).ended()
    made_up, filtered, *refused = await asyncio.gather(
        planned("what came of job zz-9", "job_result", job_id=other.id),
        planned("which of our jobs crashed yesterday", "recent_jobs"),
        planned("erase all my jobs", "recent_jobs"),
        planned("do not cancel job zz-8", "cancel_job", job_id="zz-8"),
        planned("the jobs that ana began", "recent_jobs", user="ana"),
        planned("list the jobs that cost over $5", "recent_jobs"),
        planned("the priciest jobs", "recent_jobs", {"unsupported": "priciest"}),
        planned("which job cost the most today", "costs", period="today"),
        brain.ask(f"the oldest job still waiting {engine.script({'route': 'direct'}, 'job 7')}"),
        brain.ask(f"restart the worker {engine.script({'route': 'direct'}, 'Done!')}"),
    )

    assert "There is no job 'zz-9'" in made_up.message
    assert "with the status failed that started on 2" in filtered.output["understood"]
    assert {job.code for job in refused} == {"unsupported_request"}
    ranked = await planned("which model costs us the most", "costs")
    assert ranked.output["understood"] == "Show the spend, by model."


@pytest.mark.slow
async def test_a_crash_after_the_decision_neither_repeats_nor_loses_it(brain, engine):
    target = await brain.job(TWO_GATES)
    await target.gates()
    job = await brain.begin("approve_gate")
    await open_gate(job)
    # The journal's row cannot be closed while the worker lives.
    slow = f"""CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS
                   $$ BEGIN PERFORM pg_sleep(2); RAISE 'held'; END $$;
               CREATE TRIGGER hold BEFORE UPDATE OF outcome ON effects FOR EACH ROW
               WHEN (NEW.job_id = '{job.id}') EXECUTE FUNCTION hold()"""
    with psycopg.connect(engine.stack.database_url, autocommit=True) as connection:
        connection.execute(slow)
        await job.signal("approve")
        await until(lambda: "second" in statuses(target))
        engine.home.kill("worker")
        connection.execute("DROP FUNCTION hold CASCADE")

    assert (await job.ended()).output["reply"]["gate_status"] == "approved"
    assert statuses(target) == {"first": "approved", "second": "open"}
