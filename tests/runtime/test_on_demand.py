"""Real roles that rest after a second, and each kind of work that must start them."""

import asyncio
import json
import os
import signal
from contextlib import aclosing
from datetime import timedelta
from types import SimpleNamespace

import httpx2
import pytest
from temporalio import activity, workflow
from temporalio.worker import Worker

from cerebrum.brain.client import BrainClient
from cerebrum.payloads.activities.routing import LEARNER_QUEUE
from cerebrum.runtime import idle, lifecycle
from cerebrum.runtime.demand import DemandWatcher
from cerebrum.store.database import Database
from cerebrum.store.knowledge import KnowledgeStore
from cerebrum.util.locks import locked
from cerebrum.util.on_demand import DemandFiles
from tests.support.engine import Engine, unique
from tests.support.files import write_files
from tests.support.provider import Provider
from tests.support.stack import until


@pytest.fixture
def timer(tmp_path, monkeypatch):
    """A role's idle timer, with its files, that runs out at the first chance."""
    monkeypatch.setattr(idle, "_TICK_S", 0.01)
    monkeypatch.setattr(idle, "idle_limit_s", lambda _: 0.001)
    ready = tmp_path / "learner.ready"
    ready.touch()
    env = {"CEREBRUM_ON_DEMAND": "learner", "CEREBRUM_READY_FILE": str(ready)}
    return SimpleNamespace(
        idle=idle.IdleTimer("learner", env), files=DemandFiles(tmp_path), ready=ready
    )


async def test_a_role_rests_only_if_a_new_check_finds_no_work_and_it_can_be_started_again(timer):
    waiting = asyncio.create_task(timer.idle.wait_until_idle())

    async def rests(*each_tick):
        for _ in range(10):
            for step in each_tick:
                step()
            await asyncio.sleep(0.005)
        return waiting.done()

    assert not await rests(timer.files.record_check)
    await rests()
    with locked(timer.files.supervisor_lock, print):
        assert not await rests()
        with timer.idle.working():
            assert not await rests(timer.files.record_check)
            timer.files.request("learner")
        assert timer.ready.exists()
        await until(lambda: rests(timer.files.record_check))
    assert not timer.ready.exists()


async def test_an_activity_that_arrives_as_the_role_goes_to_rest_is_finished(engine, timer):
    started, finish, queue = asyncio.Event(), asyncio.Event(), unique()

    @activity.defn(name="late")
    async def late() -> int:
        started.set()
        await finish.wait()
        return activity.info().attempt

    timer.idle.wait_until_idle = started.wait
    loop = asyncio.Event().wait()
    role = lifecycle.serve_activities(engine.temporal, queue, [late], loop, timer.idle)
    serving = asyncio.create_task(role)
    handle = await engine.temporal.start_workflow("late", id=unique(), task_queue=queue)
    await started.wait()
    assert not (await asyncio.wait([serving], timeout=0.5))[0]
    finish.set()
    await serving

    async with Worker(
        engine.temporal,
        task_queue=queue,
        workflows=[lifecycle.SingleActivityWorkflow],
        workflow_runner=lifecycle.UnsandboxedWorkflowRunner(),
    ):
        assert await handle.result() == 1


@workflow.defn(sandboxed=False)
class NeedsLearner:
    @workflow.run
    async def run(self) -> None:
        limit = timedelta(seconds=1)
        workflow.start_activity("any", task_queue=LEARNER_QUEUE, schedule_to_close_timeout=limit)


async def test_a_workflow_requests_the_role_that_it_schedules_an_activity_for(engine, timer):
    roles = {"CEREBRUM_ON_DEMAND": "knowledge learner", "CEREBRUM_READY_FILE": str(timer.ready)}
    interceptors = DemandWatcher(engine.temporal, None, engine.stack.env | roles).interceptors()

    async with Worker(
        engine.temporal, task_queue=unique(), workflows=[NeedsLearner], interceptors=interceptors
    ) as worker:
        await engine.temporal.execute_workflow(
            NeedsLearner.run, id=unique(), task_queue=worker.task_queue
        )

    assert timer.files.is_requested("learner")
    assert not timer.files.is_requested("knowledge")


@pytest.mark.parametrize(
    ("address", "seconds"), [("127.0.0.1:7233", 0.5), ("temporal.invalid:7233", 2)]
)
def test_a_remote_temporal_is_asked_less_often_even_if_its_web_ui_is_named(address, seconds):
    env = {"REDIS_URL": "redis://redis.invalid", "CEREBRUM_TEMPORAL_UI": "https://ui.invalid"}

    assert DemandWatcher(None, None, env | {"TEMPORAL_ADDRESS": address}).poll_s == seconds


@pytest.fixture(scope="module")
async def stack(make_home, tmp_path_factory):
    with Provider() as provider:
        engine = Engine(make_home, tmp_path_factory.mktemp("resting"), provider)
        engine.home.env |= {
            "CEREBRUM_WITHOUT": "",
            "CEREBRUM_IDLE_S": "1",
            "EMBEDDING_PROVIDER": "hash",
        }
        yield await engine.up()
        engine.home.down()


async def all_rest(stack):
    await until(lambda: list(stack.home.stack().roles.values()).count("resting") == 5, 150)


@pytest.mark.slow
async def test_a_job_status_and_doctor_start_no_role(stack):
    assert (await stack.run("levels: [{id: a}]", stack.script())).result["status"] == "succeeded"

    assert "Resting    api, background," in stack.home.cli("status").stdout
    assert stack.home.json("doctor")["ok"]
    assert {log.stem for log in (stack.home.path / "logs").iterdir()} == {
        *("supervisor", "worker", "temporal", "postgres", "redis")
    }


@pytest.mark.slow
async def test_a_job_gets_knowledge_that_was_stored_while_the_role_rested(stack):
    async with Database(stack.stack.database_url, retry_forever=False) as database:
        await KnowledgeStore(database).add_note("facts", "default", "The ferry leaves at noon.")
    await until(lambda: stack.sql("SELECT 1 FROM knowledge_entries WHERE vector IS NOT NULL"))
    await all_rest(stack)

    job = await stack.run("levels: [{id: a}]", f"When does the ferry leave? {stack.script()}")

    (step,) = job.data("node_finished")
    assert (step["retrieval_failures"], step["sources"]) == ([], ["fact:1"])


@pytest.mark.slow
async def test_a_followed_folder_keeps_its_role_running(stack, tmp_path):
    folder = write_files(tmp_path / "hub", {"a.md": "The tram stops at the old mill."})
    with stack.exporting(CEREBRUM_KNOWLEDGE_DIR=str(folder)):
        await until(lambda: stack.sql("SELECT 1 FROM knowledge_files"))
        pid = stack.home.stack().processes["background"]
        await until(lambda: stack.home.stack().roles["knowledge"] == "running")
        await until(lambda: stack.home.stack().roles["knowledge"] == "resting")
        assert stack.home.stack().processes["background"] == pid
    await all_rest(stack)


@pytest.mark.slow
async def test_a_request_is_routed_by_meaning_and_stored_and_its_reward_is_trained_on(stack):
    async with aclosing(BrainClient(stack.stack.env)) as brain:
        (decision,) = await brain.route(["how much did we spend yesterday"])
        assert (decision.step, decision.capability, decision.error) == (2, "costs", None)
        await until(lambda: stack.sql("SELECT 1 FROM routing_decisions WHERE vector IS NULL"))
        await all_rest(stack)
        await brain.reward(decision.decision_id, tenant=None, score=1)
    await until(lambda: stack.sql("SELECT 1 FROM routing_rewards"))
    await all_rest(stack)

    stack.sql("UPDATE routing_tenants SET due_at = now() RETURNING 1")
    await until(lambda: stack.sql("SELECT 1 FROM routing_trainings WHERE result IS NOT NULL"), 150)
    await all_rest(stack)

    stack.sql("UPDATE routing_decisions SET is_erased = true, text = '' RETURNING 1")
    await until(lambda: not stack.sql("SELECT 1 FROM routing_decisions"))


@pytest.mark.slow
async def test_the_temporal_cli_starts_a_role(stack):
    await all_rest(stack)
    workflow = (
        "--type",
        "knowledge.reembed",
        "--task-queue",
        "cerebrum-background",
        "--input",
        "{}",
    )

    done = await asyncio.to_thread(
        stack.home.cli, "temporal", "workflow", "execute", *workflow, "-o", "json"
    )

    assert json.loads(done.stdout)["status"] == "COMPLETED", done.stderr


@pytest.mark.slow
async def test_the_api_stays_for_an_open_connection_and_answers_one_made_as_it_stops(stack):
    url, ready = stack.stack.api_url, stack.home.path / "run/api.ready"
    for _ in range(2):
        async with httpx2.AsyncClient(trust_env=False, timeout=90) as http:
            health = (await http.get(f"{url}/health")).json()
            pid = stack.home.stack().processes["api"]
            await asyncio.sleep(3)
            assert (ready.exists(), stack.home.stack().processes["api"]) == (True, pid)
        await until(lambda: not ready.exists())

    assert (health["status"], health["roles"]["inference"]) == ("ok", "resting")


@pytest.mark.slow
async def test_a_new_supervisor_lets_an_adopted_api_rest_and_starts_it_again(stack):
    url = f"{stack.stack.api_url}/health"
    async with httpx2.AsyncClient(trust_env=False, timeout=90) as http:
        await http.get(url)
        before = stack.home.stack().processes
        os.kill(before["supervisor"], signal.SIGKILL)
    await asyncio.sleep(3)  # It is idle, but nothing could start it again.
    assert (stack.home.path / "run/api.ready").exists()

    await asyncio.to_thread(stack.home.start)
    await all_rest(stack)

    async with httpx2.AsyncClient(trust_env=False, timeout=90) as http:
        assert (await http.get(url)).status_code == 200
        after = stack.home.stack().processes
    assert (after["worker"], after["api"] != before["api"]) == (before["worker"], True)
