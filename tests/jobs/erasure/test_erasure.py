"""Erasure, on a stack of its own, so that a search of every store is short."""

import asyncio
import json
import os
import signal
import threading
from datetime import timedelta
from unittest.mock import patch

import psutil
import psycopg
import pytest
from redis import Redis
from temporalio.service import RPCError, RPCStatusCode, WorkflowService

from cerebrum import AsyncCerebrumClient
from cerebrum.brain.client import BrainClient
from cerebrum.brain.examples import Example
from cerebrum.brain.store.trainings import TrainingStore
from cerebrum.brain.training.training_queue import learn
from cerebrum.errors import CerebrumError
from cerebrum.jobs.erasure import steps
from cerebrum.jobs.erasure.eraser import Eraser
from cerebrum.jobs.erasure.selection import JobSelection
from cerebrum.knowledge.client import connect_knowledge
from cerebrum.store.blobs import BlobStore
from cerebrum.store.database import Database
from cerebrum.store.holds import held_by
from tests.support.api import ANSWER, GATED, error_of, served
from tests.support.brain import Brain
from tests.support.engine import Engine, unique
from tests.support.projects import writes
from tests.support.provider import Answer, Provider
from tests.support.quick_stack import refusing_address, sql
from tests.support.service import Service
from tests.support.stack import until
from tests.support.stores import places_with, tables

# A new table must be added to one of these. If it holds content, plant a marker in it below.
JOB_CONTENT = {
    *("jobs", "events", "approvals", "calls", "effects", "writes", "notifications", "starts"),
    *("blobs", "files", "file_contents", "workspace_packs", "label_spend_totals"),
}
ROUTING_CONTENT = {"routing_decisions", "routing_tenant_models"}
TENANT_CONTENT = {
    *("bundles", "hooks", "tokens", "overrides", "override_changes"),
    *("knowledge_entries", "knowledge_files", "knowledge_folders"),
}
# Their rows go too, but are brief or have only ids, hashes, secrets or vectors.
GOES_WITH_ITS_OWNER = {
    *("job_files", "slack_messages", "chat_requests", "holds", "spend_changes", "sessions"),
    *("workspace_histories", "workspace_states", "workspace_jobs", "token_starts"),
    *("routing_rewards", "routing_vectors", "signing_secrets"),
    *("routing_checkpoints", "routing_tenants"),
    *("experiments", "experiment_rows", "trials"),  # See tests/experiments/test_runner.py.
}
NO_CONTENT = {
    *("cerebrum_migrations", "repeated_steps", "knowledge_revision", "spend_totals"),
    *("caps", "cap_waiters", "routing_live", "routing_registries", "routing_trainings"),
    *("erasures", "erased_jobs", "erased_runs", "erased_workspaces", "unscanned_workflows"),
}
UNAVAILABLE = RPCError("It is down.", RPCStatusCode.UNAVAILABLE, b"")
EVERYTHING = """
notify: {connection: crm, path: /jobs, on: [ended]}
levels:
  - {id: work, tools: [write_file], prompt: "{{ prompt }} {{ inputs.note }}"}
  - {id: sub, kind: scenario, scenario: CHILD, prompt: "child {{ inputs.note }}"}
  - {id: post, kind: http, connection: crm, method: POST, path: /r, body: "{{ inputs.note }}"}
  - {id: paid, kind: wait, event: payment}
  - id: review
    kind: human_approval
    prompt: "Send {{ inputs.note }}?"
    form: {type: object, properties: {reply: {type: string}}}
    defaults: {reply: "{{ prompt }}"}
  - {id: last, prompt: "last {{ inputs.note }}"}
"""


@pytest.fixture(scope="module")
async def engine(make_home, tmp_path_factory):
    with Provider() as provider:
        engine = Engine(make_home, tmp_path_factory.mktemp("erasure"), provider)
        engine.home.env["EMBEDDING_PROVIDER"] = "hash"
        yield await engine.up()
        engine.home.down(wait_s=0)


@pytest.fixture(scope="module")
async def api(engine):
    async with served(engine) as api:
        yield api


@pytest.fixture
async def admin(api):
    return await api.user("admin", "lead")


@pytest.fixture
async def client(api, admin):
    async with AsyncCerebrumClient(api.url, admin.secret) as client:
        yield client


def large(text):
    return f"{text} {'x' * 70_000}"


def spend(engine):
    journal = "SELECT sum(micro_usd) FROM calls"
    return sql(engine.stack, journal), sql(
        engine.stack, journal.replace("calls", "current_spend()")
    )


async def finished(client):
    async def all_finished():
        records = await client.erasures()
        return all(record.finished_at for record in records) and records

    return await until(all_finished)


def test_every_table_is_classified(engine):
    classified = JOB_CONTENT | ROUTING_CONTENT | TENANT_CONTENT | GOES_WITH_ITS_OWNER | NO_CONTENT

    assert tables(engine) == classified


async def test_a_marker_in_every_kind_of_content_is_gone(engine, api, admin, client):
    mark = unique("mark")
    script = engine.script(writes(f"{mark}.txt", mark), Answer(large(mark), output_tokens=9))
    engine.provider.on(f"child {mark}", f"sub {mark}")
    engine.provider.on(f"last {mark}", f"end {mark}")
    scenario = engine.write(EVERYTHING.replace("CHILD", engine.write(ANSWER)))
    file = await client.add_file(mark.encode(), f"{mark}.txt")
    fields = {"labels": {"customer": mark}, "session": mark}
    with Service() as crm, Redis.from_url(engine.stack.redis_url) as redis:
        crm.on("POST *", {"echo": mark})
        (engine.config / "tools.yaml").write_text(f"connections: {{crm: {{url: '{crm.url}'}}}}")
        body = fields | {"scenario": scenario, "prompt": large(f"{script} {mark}")}
        body |= {"inputs": {"note": mark}, "files": [file.id], "project": {"name": mark}}
        job_id = (await admin.post("/v1/jobs", {"Idempotency-Key": mark}, **body)).json()["job_id"]
        await client.send(job_id, "payment", large(mark))
        await engine.job(job_id).gates()
        await client.decide(job_id, "approve", values={"reply": large(f"ok {mark}")}, comment=mark)
        await admin.reaches(job_id, "succeeded")
        fork_id = (await admin.post(f"/v1/jobs/{job_id}/fork", level="last")).json()["job_id"]
        turn_id = await admin.start(engine.write(ANSWER), engine.script(), session=mark)
        await admin.reaches(fork_id, "succeeded")
        await admin.reaches(turn_id, "succeeded")
        redis.rpush("cerebrum:jobs", json.dumps(fields | {"tenant": admin.tenant, "bad": mark}))
        await until(lambda: redis.llen("cerebrum:jobs:dead") and crm.received("POST /jobs"))
    (engine.config / "tools.yaml").unlink()
    sql(engine.stack, "SELECT fold_spend()")
    spent = spend(engine)

    plan = await client.plan_erasure(job_id)
    assert {job.job_id: job.reason for job in plan.jobs} == {
        job_id: "selected",
        f"{job_id}:sub": "sub_job",
        fork_id: "fork",
        turn_id: "turn",
    }
    others = {"temporal", "redis:events", "redis:jobs", "home:workspaces"}
    assert await places_with(engine, mark) >= JOB_CONTENT | others

    erasure = await client.erase(labels={"customer": mark})

    assert (erasure.pending, erasure.erased_by, erasure.label_keys) == ({}, "ana", ["customer"])
    assert set(erasure.job_ids) == {job_id, fork_id, turn_id}
    assert await places_with(engine, mark) == set()
    assert spend(engine) == spent and spent[0] == spent[1] > 0
    assert await client.erasures() == [erasure]
    assert error_of(await admin.request("GET", f"/v1/jobs/{job_id}")) == (404, "unknown_job")
    reused = await admin.post("/v1/jobs", scenario=engine.write(ANSWER), job_id=job_id, prompt="a")
    assert error_of(reused) == (409, "job_id_taken")
    repeated = await admin.post("/v1/jobs", {"Idempotency-Key": mark}, **body)
    assert error_of(repeated) == (404, "unknown_job")


async def test_what_is_shared_goes_with_its_last_holder(engine, api, admin, client):
    mark, other = unique("mark"), await api.user("admin")
    scenario, prompt = engine.write(GATED), large(mark)
    async with AsyncCerebrumClient(api.url, other.secret) as others:
        file = await client.add_file(mark.encode(), "a.txt")
        await others.add_file(mark.encode(), "a.txt")
        users = (admin, admin, other)
        ids = [await user.start(scenario, prompt, files=[file.id]) for user in users]
        for user, job_id in zip(users, ids, strict=True):
            await user.reaches(job_id, "waiting")

        await client.erase(ids[0])
        assert await client.read_file(file) == mark.encode()
        await client.decide(ids[1], "approve")
        await admin.reaches(ids[1], "succeeded")
        await client.erase(ids[1])
        with pytest.raises(CerebrumError):
            await client.read_file(file)
        assert await others.read_file(file) == mark.encode()
        assert (await other.get(f"/v1/jobs/{ids[2]}/input"))["prompt"] == prompt
        await others.erase(ids[2])

    assert await places_with(engine, mark) == set()


async def test_a_running_job_is_stopped_and_nothing_comes_back(engine, api, admin, client):
    mark, hold = unique("mark"), threading.Event()
    script = engine.script(Answer(large(mark), hold=hold))
    parent = f"levels: [{{id: sub, kind: scenario, scenario: {engine.write(ANSWER)}}}]"
    job_id = await admin.start(engine.write(parent), f"{script} {mark}")
    await until(lambda: engine.calls(script))

    erasure = await client.erase(job_id)
    hold.set()
    with held_by(f"{job_id}:sub"):
        await BlobStore(api.backend.database).put(mark.encode())
    sql(engine.stack, f"UPDATE calls SET reply = '{mark}', micro_usd = 1 WHERE is_erased")
    with pytest.raises(psycopg.errors.RaiseException, match="erased"):
        sql(engine.stack, "INSERT INTO calls SELECT * FROM calls WHERE is_erased")

    assert erasure.finished_at
    assert await places_with(engine, mark) == set()
    assert len(set(spend(engine))) == 1


async def test_a_jobs_searches_go_and_anothers_stay(engine, admin, client):
    mark, old, kept = unique("mark"), unique("mark"), unique("mark")
    async with connect_knowledge(engine.stack.env) as knowledge:
        await knowledge.knowledge.add_note("facts", admin.tenant, "Returns take a month.")
        [_ async for _ in knowledge.search([old], admin.tenant, 1)]  # As 0.1.0's jobs searched.
    scenario = engine.write(
        "levels: [{id: a, kind: tool, tool: kb_search, args: {query: '{{ prompt }}'}}]"
    )
    ids = [await admin.start(scenario, text) for text in (mark, kept)]
    for job_id in ids:
        await admin.reaches(job_id, "succeeded")
    searches = "WorkflowType = 'knowledge.search'"
    assert (await engine.temporal.count_workflows(searches)).count == 3

    with patch.object(steps, "_READ_WITHIN", timedelta(0)):
        await client.erase(ids[0])

    assert await places_with(engine, mark) == set() == await places_with(engine, old)
    assert (await engine.temporal.count_workflows(searches)).count == 1


async def test_a_refused_jobs_file_and_a_failed_starts_input_go(engine, admin, client):
    mark, kept = unique("mark"), unique("mark")
    file = await client.add_file(mark.encode())
    body = {"prompt": "a", "tenant": admin.tenant, "files": ["file_" + "0" * 32, file.id]}
    refused = await (await engine.start_raw(engine.write(ANSWER), body)).ended()
    assert refused.code == "unknown_file"
    scenario, again = engine.write(GATED), unique("j")
    with patch.object(WorkflowService, "start_workflow_execution", side_effect=UNAVAILABLE):
        for job_id, text in ((unique("j"), mark), (again, kept)):
            reply = await admin.post(
                "/v1/jobs", scenario=scenario, prompt=large(text), job_id=job_id
            )
            assert reply.status_code == 503
    await admin.reaches(await admin.start(scenario, large(kept), job_id=again), "waiting")
    assert await places_with(engine, mark) == {"blobs", "file_contents"}

    await client.erase(refused.id)

    assert await places_with(engine, mark) == set()
    assert (await admin.get(f"/v1/jobs/{again}/input"))["prompt"] == large(kept)


async def test_the_routes_refuse(engine, api, admin):
    parent = f"levels: [{{id: sub, kind: scenario, scenario: {engine.write(ANSWER)}}}]"
    job_id = await admin.start(engine.write(parent), engine.script(), labels={"a": "b"})
    await admin.reaches(job_id, "succeeded")
    member, outsider = await api.user("lead", tenant=admin.tenant), await api.user("admin")
    job = f"/v1/jobs/{job_id}"
    theirs = (await outsider.request("DELETE", "/v1/jobs?label=a=b")).json()
    record = f"/v1/erasures/{theirs['id']}"

    for route in [
        ("DELETE", job),
        ("DELETE", "/v1/jobs?label=a=b"),
        ("GET", "/v1/erasures"),
        ("GET", record),
    ]:
        assert error_of(await api.http.request(*route)) == (401, "unauthenticated")
        assert error_of(await member.request(*route)) == (403, "wrong_role")
    assert error_of(await outsider.request("DELETE", job)) == (404, "unknown_job")
    assert error_of(await admin.request("GET", record)) == (404, "not_found")
    for path in ("/v1/jobs", "/v1/jobs?session=", "/v1/jobs?label=a", f"{job}:sub"):
        assert error_of(await admin.request("DELETE", path)) == (422, "invalid_input")
    assert theirs["job_ids"] == [] == (await admin.get("/v1/erasures"))["items"]
    assert (await admin.get(job))["status"] == "succeeded"


@pytest.mark.parametrize(
    "fields",
    [{}, {"session": "", "tenant": "a"}, {"job_ids": [""]}, {"job_ids": ["a"], "session": "s"}],
)
def test_an_empty_or_mixed_selection_is_refused(fields):
    with pytest.raises(CerebrumError):
        JobSelection(**fields)


async def test_an_erased_retry_is_not_made_again(engine, admin, client):
    job_id = await admin.start(engine.write(GATED))
    await admin.reaches(job_id, "waiting")
    await client.cancel(job_id)
    await until(lambda: engine.job(job_id).events("final"))
    await client.erase((await client.retry(job_id)).job_id)

    again = await engine.job((await client.retry(job_id)).job_id).ended()

    assert again.code == "retry_refused"
    assert [job.job_id for job in (await client.plan_erasure(job_id)).jobs] == [job_id, again.id]


@pytest.mark.slow
async def test_the_workers_finish_what_an_outage_left(engine, api, admin, client):
    mark = unique("mark")
    ids = [await admin.start(engine.write(ANSWER), f"{engine.script()} {mark}") for _ in range(2)]
    for job_id in ids:
        await admin.reaches(job_id, "succeeded")
    await engine.job(ids[0]).reset()
    with refusing_address() as address:
        outages = {"TEMPORAL_ADDRESS": address}, {"REDIS_URL": f"redis://{address}"}
        first, second = [
            await Eraser(api.backend.database, api.backend.environment() | outage).erase(
                JobSelection([job_id]), "ana", 60
            )
            for job_id, outage in zip(ids, outages, strict=True)
        ]

    assert "Temporal" in first.pending["postgres"] and "Redis" in second.pending["redis"]
    await finished(client)
    assert await places_with(engine, mark) == set()
    sql(engine.stack, "UPDATE erasures SET due_at = now()")
    await until(lambda: not sql(engine.stack, "SELECT count(due_at) FROM erasures"))


@pytest.mark.slow
async def test_with_no_worker_jobs_are_terminated_and_a_disk_is_cleared_later(
    engine, admin, client, tmp_path
):
    mark, labels = unique("mark"), {"of": unique()}
    script = engine.script(writes("a.txt", mark), "done")
    scenario = engine.write("levels: [{id: a, tools: [write_file]}, {id: b, kind: wait, event: e}]")
    async with engine.another_worker(tmp_path):
        job_id = await admin.start(scenario, script, labels=labels)
        await admin.reaches(job_id, "waiting")
    worker = engine.home.stack().processes["worker"]
    stopped = [worker, *(child.pid for child in psutil.Process(worker).children())]
    for pid in stopped:
        os.kill(pid, signal.SIGSTOP)
    try:
        body = {"prompt": mark, "labels": labels, "tenant": admin.tenant}
        unopened = await engine.start_raw(scenario, body)
        await until(lambda: has_plan(client, labels, 2))
        erasure = await client.erase(labels=labels)
    finally:
        for pid in stopped:
            os.kill(pid, signal.SIGCONT)

    assert set(erasure.job_ids) == {job_id, unopened.id}
    assert erasure.finished_at and erasure.offline_disks and list(tmp_path.glob("workspaces/*"))
    async with engine.another_worker(tmp_path):
        await until(lambda: not engine.sql("SELECT 1 FROM erased_workspaces WHERE disks <> '{}'"))
    assert not list(tmp_path.glob("workspaces/*"))
    assert (await client.erasures())[0].offline_disks == []
    assert await places_with(engine, mark) == set()


async def has_plan(client, labels, count):
    return len((await client.plan_erasure(labels=labels)).jobs) == count


async def test_retention_erases_old_jobs_and_unused_files(engine, admin, client):
    mark, scenario = unique("mark"), engine.write("levels: [{id: a}, {id: b}]")
    await client.add_file(mark.encode())
    prompt, session = engine.script(), unique()
    old, turn, forked = [
        await admin.start(scenario, prompt, session=s) for s in (session, session, None)
    ]
    for job_id in (old, turn, forked):
        await admin.reaches(job_id, "succeeded")
    fork = (await admin.post(f"/v1/jobs/{forked}/fork", level="b")).json()["job_id"]
    ago = "now() - interval '31 days'"
    for statement in (
        f"UPDATE jobs SET started_at = {ago}, ended_at = {ago} WHERE job_id IN {old, forked}",
        f"UPDATE files SET added_at = {ago} WHERE tenant = '{admin.tenant}'",
    ):
        sql(engine.stack, statement)

    engine.configure(controls={"retention_days": 30})
    (record,) = await finished(client)
    engine.configure()

    assert (record.kind, record.job_ids) == ("retention", [old])
    assert {job["job_id"] for job in (await admin.get("/v1/jobs"))["items"]} == {turn, forked, fork}
    assert await places_with(engine, mark) == set()


@pytest.mark.slow
async def test_the_command_erases_a_whole_tenant(engine, api, tmp_path):
    mark, home = unique("mark"), engine.home
    user, other = await api.user(owner=mark), await api.user()
    scenario, tenant = engine.write(ANSWER), ("--tenant", user.tenant)
    (own := tmp_path / "own.yaml").write_text(
        f"id: own\nversion: 1.0.0\nlevels: [{{id: a, prompt: {mark}}}]"
    )
    (override := tmp_path / "over.yaml").write_text(f"# {mark}\nbudget: {{max_cost_usd: 1}}")
    (folder := tmp_path / mark).mkdir()
    (folder / "a.md").write_text(f"Returns of {mark} take a month.")
    for command in [
        ("hook", "create", "desk", "--scenario", own, "--prompt", mark, *tenant),
        ("schedule", "create", own, large(mark), "--cron", "0 9 29 2 *", *tenant),
        ("tenant", "set", user.tenant, scenario, override),
        ("knowledge", "ingest", folder, *tenant),
        ("knowledge", "search", mark, *tenant),
        ("files", "add", folder / "a.md", *tenant),
    ]:
        done = await asyncio.to_thread(home.cli, *command)
        assert done.returncode == 0, done.stderr
    await user.reaches(await user.start(scenario, f"{engine.script()} {mark}"), "succeeded")
    kept = await other.start(scenario, engine.script())

    refused = await asyncio.to_thread(home.cli, "erase", *tenant)
    assert refused.returncode == 2 and "schedules: 1" in refused.stderr
    assert await places_with(engine, mark) >= TENANT_CONTENT | {
        "temporal:visibility",
        "file_contents",
    }
    assert "qdrant" in await places_with(engine, user.tenant)

    erasure = await asyncio.to_thread(home.json, "erase", *tenant, "--yes")

    assert erasure["pending"] == {}
    assert await places_with(engine, mark) == set()
    assert "qdrant" not in await places_with(engine, user.tenant)
    assert engine.sql("SELECT 1 FROM signing_secrets WHERE owner = 'hook:desk'") == []
    assert erasure["id"] in (await asyncio.to_thread(home.cli, "erasures", *tenant)).stdout
    await other.reaches(kept, "succeeded")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rewarded_by", "examples"),
    [(None, "routing_checkpoints"), ("default", "routing_tenant_models")],
)
async def test_a_decision_leaves_qdrant_and_the_routers_examples(
    make_home, tmp_path, rewarded_by, examples
):
    mark = unique("mark")
    with Provider() as provider:
        engine = Engine(make_home, tmp_path, provider)
        engine.home.env |= {"CEREBRUM_WITHOUT": "api", "EMBEDDING_PROVIDER": "hash"}
        brain = Brain(engine)
        brain.offer(
            **{
                name: {"anchors": [f"about {name}"], "target": {"kind": "llm"}}
                for name in ("cats", "dogs")
            }
        )
        await engine.up()
        try:
            await brain.ask(f"tell me about cats {mark}")
            (row,) = await until(lambda: engine.sql("SELECT * FROM routing_decisions"))
            routing = BrainClient(engine.stack.env)
            await routing.reward(row["decision_id"], tenant=rewarded_by, capability="cats")
            async with Database(engine.stack.database_url, retry_forever=False) as database:
                await learn(TrainingStore(database), [Example("a barking dog", "dogs")])
                await routing.similar("cats", "default")
                await routing.aclose()
                assert await places_with(engine, mark) >= {"routing_decisions", examples, "qdrant"}
                vectors = sql(engine.stack, "SELECT count(*) FROM routing_vectors")

                eraser = Eraser(database, engine.home.env | engine.stack.env)
                erasure = await eraser.erase(JobSelection([row["job_id"]]), "ana", 90)

            assert erasure.pending == {}
            assert await places_with(engine, mark) == set()
            assert await places_with(engine, "a barking dog") == {"routing_checkpoints"}
            assert sql(engine.stack, "SELECT count(*) FROM routing_vectors") == vectors - 1
        finally:
            engine.home.down(wait_s=0)
