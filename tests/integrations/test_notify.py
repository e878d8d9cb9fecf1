"""`notify`, from a job's events to a receiver that misbehaves."""

import asyncio
import json
from datetime import timedelta

import pytest
from standardwebhooks import Webhook

from cerebrum.api.client import AsyncCerebrumClient
from cerebrum.integrations.webhooks.notifier import Notifier, retry_pause
from cerebrum.integrations.webhooks.signatures import new_secret
from cerebrum.payloads.budget import ZERO
from cerebrum.store.database import Database
from cerebrum.tools.http_requests import HttpReply
from tests.support.api import ANSWER, GATED, served
from tests.support.commands import run_command
from tests.support.engine import unique
from tests.support.provider import Handler, LoopbackServer
from tests.support.stack import until

SECRET = new_secret()
BOTH = "\nnotify: {connection: desk, path: /jobs, on: [ended, waiting]}"


class Receiver(LoopbackServer):
    def __init__(self):
        super().__init__(_ReceiverHandler)
        self.requests, self.refusals = [], []

    def messages(self, job, secret=SECRET):
        """Return the verified bodies about a job."""
        own = [each for each in self.requests if json.loads(each[0])["job_id"] == job.id]
        return [Webhook(secret).verify(*each) for each in own]


class _ReceiverHandler(Handler):
    def do_POST(self):
        self.server.requests.append((self.read_body(), dict(self.headers)))
        if self.path == "/hangs":
            self.server.closing.wait()
        else:
            self.reply(*(self.server.refusals.pop(0) if self.server.refusals else (204, b"")))


@pytest.fixture
def receiver(engine):
    file = engine.config / "tools.yaml"
    with Receiver() as server, engine.exporting(DESK_SIGNING=SECRET):
        desk = {"url": server.url, "signing_secret": "${DESK_SIGNING}"}
        file.write_text(json.dumps({"connections": {"desk": desk, "plain": {"url": server.url}}}))
        yield server
        engine.sql("DELETE FROM notifications RETURNING id")
        file.unlink()


async def settled(engine, job, count=1):
    """Wait until the job has that many notifications and none is pending, and return them."""

    def rows():
        found = engine.sql("SELECT * FROM notifications WHERE job_id = %s ORDER BY 2", job.id)
        return len(found) == count and all(row["status"] != "pending" for row in found) and found

    return await until(rows)


async def test_a_sub_jobs_gate_and_the_end_arrive_in_order_through_refusals(engine, receiver):
    receiver.refusals = [(429, f"slow down, {SECRET}", {"Retry-After": "3000"})]
    inner = engine.write(GATED + BOTH)
    flow = f"levels: [{{id: inner, kind: scenario, scenario: {inner}}}, {{id: say}}]{BOTH}"
    long, tenant = "word " * 8_000, unique("t")
    job = await engine.start(
        f"{flow}\noutput: inputs.text",
        engine.script("ok"),
        inputs={"text": long},
        tenant=tenant,
        labels={"a": "1"},
    )
    (gate_id,) = await job.gates()
    await job.decide("approve")
    await job.ended()

    sql = """SELECT * FROM notifications
             WHERE job_id = %s AND next_attempt_at > now() + '40 min' AND last_error ~ 'HTTP 429'"""
    (refused,) = await until(lambda: engine.sql(sql, job.id))
    assert len(receiver.requests) == 1
    async with served(engine) as api:
        user = await api.user(tenant=tenant)
        async with AsyncCerebrumClient(api.url, user.secret) as client:
            await client.resend_notifications(job.id)
            await settled(engine, job, 2)
            listed = await client.notifications(job.id)

    first, again, ended = receiver.messages(job)
    assert SECRET not in refused["last_error"]
    assert [(each.status, each.attempts) for each in listed] == [("delivered", 2), ("delivered", 1)]
    ids = [headers["webhook-id"] for _, headers in receiver.requests]
    assert ids == [listed[0].id, listed[0].id, listed[1].id]
    assert first == again
    assert (first["type"], first["status"]) == ("job.waiting", "waiting")
    assert (first["data"]["gate"]["gate_id"], first["data"]["labels"]) == (gate_id, {"a": "1"})
    assert (ended["type"], ended["status"]) == ("job.ended", "succeeded")
    assert ended["data"]["output"] == long
    assert ended["data"]["cost_usd"] == job.result["cost_usd"] > 0
    assert ended["data"]["url"].endswith(f"/jobs/{job.id}")


async def test_every_end_is_sent_once_by_two_workers_while_a_receiver_hangs(engine, receiver):
    notify = "\nnotify: {connection: desk}"
    hung = await engine.run(ANSWER + "\nnotify: {connection: desk, path: /hangs}")
    await until(lambda: receiver.requests)
    async with Database(engine.stack.database_url, retry_forever=False, size=2) as database:
        second = asyncio.create_task(Notifier(database, lambda: engine.home.stack().env).run())
        gated = engine.write(GATED + notify)
        rejected, cancelled, terminated = [await engine.start_raw(gated, "hi") for _ in range(3)]
        broke = await engine.start(ANSWER + notify, budget={"max_tokens": 1})
        refused = await engine.start(f"inputs: {{type: object, required: [a]}}\n{ANSWER}{notify}")
        for job in (rejected, cancelled, terminated):
            await job.gates()
        await rejected.decide("reject")
        await cancelled.handle.cancel()
        await terminated.handle.terminate()
        ends = {
            rejected: ("rejected", "rejected"),
            cancelled: ("cancelled", "cancelled"),
            terminated: ("cancelled", "terminated"),
            broke: ("budget_exceeded", "budget_exceeded"),
            refused: ("failed", "invalid_input"),
        }
        for job in ends:
            await settled(engine, job)
        second.cancel()
        await asyncio.wait([second])

    for job, end in ends.items():
        assert [(m["status"], m["data"]["error"]["code"]) for m in receiver.messages(job)] == [end]
    assert hung.output


async def test_a_generated_secret_signs_and_a_410_stops_until_a_resend(engine, receiver):
    receiver.refusals = [(410, "gone")]
    job = await engine.run(ANSWER + "\nnotify: {connection: plain}")
    await settled(engine, job)

    (failed,) = await run_command(engine, "notify", "list")
    await run_command(engine, "notify", "resend", job.id)
    await settled(engine, job)

    assert (failed["status"], failed["last_error"]) == ("failed", "HTTP 410 gone")
    secret = (await run_command(engine, "notify", "secret", "plain"))["secret"]
    assert [message["status"] for message in receiver.messages(job, secret)] == ["succeeded"] * 2
    assert (await run_command(engine, "notify", "list", job.id))[0]["status"] == "delivered"


async def test_a_missing_connection_refuses_the_job_but_not_a_replay(engine, receiver):
    marker = engine.script("ok")
    refused = await engine.run(ANSWER + "\nnotify: {connection: dsek}", marker)
    assert (refused.code, engine.calls(marker)) == ("unknown_connection", [])
    scenario = engine.write(ANSWER + BOTH)
    job = await (await engine.start_raw(scenario, marker)).ended()
    await settled(engine, job)

    await run_command(engine, "record", job.id, "--name", "one")
    report = await run_command(engine, "eval", scenario)

    (engine.scenarios / f"{scenario}.yaml").unlink()
    assert report["fixtures"][0]["passed"]
    assert len(receiver.requests) == 1


async def test_only_what_really_waits_is_reported_and_past_a_hanging_backlog(engine, receiver):
    def record(job, *events):
        rows = [
            {"key": unique(), "type": kind, "ts": "2030-01-01Z", "data": data}
            for kind, data in events
        ]
        batch = {"job_id": job.id, "events": rows, "status": "waiting", "spent": dict(ZERO)}
        engine.sql("SELECT record_events('run', %s)", json.dumps(batch))

    job = await engine.start(GATED + BOTH)
    await settled(engine, job)
    engine.sql(
        """WITH added AS (
               INSERT INTO jobs (job_id, root_id, root_run, path, tenant, scenario_id, scenario)
               SELECT 'hangs' || n, '', '', '', '', '', '{}' FROM generate_series(1, 40) n
               RETURNING job_id)
           INSERT INTO notifications (job_id, type, connection, path, detail)
           SELECT job_id, 'job.ended', 'desk', '/hangs', '{"status": "failed"}' FROM added
           RETURNING id"""
    )
    gate = {"gate_id": "old", "kind": "level", "prompt": ""}
    try:
        record(
            job,
            ("approval_requested", gate),
            ("approval_decided", gate | {"decision": "approved", "reused": True}),
            ("wait_started", {"wait_id": "early"}),
            ("wait_finished", {"wait_id": "early"}),
            ("wait_started", {"wait_id": "paid"}),
        )
        await settled(engine, job, 2)
        (backlog,) = engine.sql("SELECT count(*) FROM notifications WHERE attempts = 0")
    finally:
        engine.sql("DELETE FROM jobs WHERE job_id ~ '^hangs' RETURNING 1")
        await job.handle.terminate()
        engine.sql("DELETE FROM jobs WHERE job_id = %s RETURNING 1", job.id)

    assert receiver.messages(job)[1]["data"]["wait"] == {"wait_id": "paid"}
    assert backlog["count"] > 0


async def test_a_wait_whose_event_came_early_is_not_reported(engine, receiver):
    waits = ", ".join(f"{{id: paid{n}, kind: wait, event: paid}}" for n in range(5))
    job = await engine.start(f"levels: [{{id: review, kind: human_approval}}, {waits}]{BOTH}")
    for _ in range(5):
        await job.handle.signal("event", {"name": "paid"})
    await until(lambda: len(job.data("event_received")) == 5)
    await job.gates()

    await job.decide("approve")

    await until(lambda: "job.ended" in [each["type"] for each in receiver.messages(job)])
    assert [each["data"]["level_id"] for each in receiver.messages(job)] == ["review", None]


@pytest.mark.slow
async def test_a_notification_survives_the_death_of_its_sender(engine, receiver):
    job = await engine.run(ANSWER + "\nnotify: {connection: desk, path: /hangs}")
    await until(lambda: receiver.requests)

    await asyncio.to_thread(engine.home.kill, "worker")

    await until(lambda: len(receiver.messages(job)) == 2)
    assert len({headers["webhook-id"] for _, headers in receiver.requests}) == 1


def test_pauses_grow_to_an_hour_and_stop_after_three_days():
    def pause_s(attempts, days=0, **headers):
        pause = retry_pause(attempts, timedelta(days=days), HttpReply(503, b"", headers))
        return pause and pause.total_seconds()

    assert pause_s(1) < 2 <= pause_s(2) < 3600 <= pause_s(5_000, days=2) <= 4320
    assert pause_s(1, **{"retry-after": "90"}) == 90
    assert pause_s(1, **{"retry-after": "1e300"}) == 3 * 24 * 3600
    assert pause_s(80, days=3) is None
