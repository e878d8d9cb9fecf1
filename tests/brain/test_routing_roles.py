"""The inference and learner roles, on a real stack."""

import asyncio
import json
import os
import shutil
import signal
import socket
from contextlib import aclosing, contextmanager

import psycopg
import pytest

from cerebrum import settings
from cerebrum.brain.client import BrainClient
from cerebrum.brain.examples import Example
from cerebrum.brain.registry.loader import CurrentRegistry
from cerebrum.brain.store.checkpoints import CheckpointStore
from cerebrum.brain.store.records import RoutingRecords, read_only_database
from cerebrum.brain.store.trainings import TrainingStore
from cerebrum.brain.training import training_queue
from cerebrum.errors import InputError
from cerebrum.stack import control, doctor
from cerebrum.store.database import Database
from tests.brain.small_registries import REGISTRIES, entries_of, entry, write_registry
from tests.support.knowledge import EmbeddingService
from tests.support.stack import eventually, until

ENTRIES = [
    *entries_of(REGISTRIES["operations"][0]),
    entry("show", patterns=[r"^show job (?P<job>\S+)$"]),
    entry("off", patterns=["."], enabled=False),
]


class Brain(BrainClient):
    def __init__(self, home, database):
        super().__init__(home.stack().env)
        self.home, self.database = home, database
        self.config = settings.config_dir(home.env)

    async def one(self, text, tenant="default"):
        return (await self.route([text], tenant))[0]

    async def learn(self, *examples, **options):
        return await training_queue.learn(TrainingStore(self.database), examples, **options)

    def use(self, **variables):
        self.home.env |= variables
        control.ensure_up(self.home.env, starts_jobs=True, say=print)

    async def doctor(self):
        return {f.name: f for f in await asyncio.to_thread(doctor.run_checks, self.home.env)}

    @contextmanager
    def stopped(self, name):
        pid = self.home.stack().processes[name]
        os.kill(pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(pid, signal.SIGCONT)


@pytest.fixture(scope="module")
def home(make_home, tmp_path_factory):
    config = shutil.copytree(settings.bundled_dir("config"), tmp_path_factory.mktemp("c") / "c")
    write_registry(config, ENTRIES)
    instance = make_home(
        CEREBRUM_WITHOUT="knowledge,api",
        CEREBRUM_ALWAYS_ON="all",
        CEREBRUM_CONFIG_DIR=config,
        EMBEDDING_PROVIDER="hash",
    )
    assert instance.json("route", "show job 7")["capability"] == "show"  # on a cold stack
    yield instance
    instance.down()


@pytest.fixture
async def brain(home):
    async with Database(home.stack().env["DATABASE_URL"], retry_forever=False) as database:
        async with aclosing(Brain(home, database)) as instance:
            yield instance
        write_registry(instance.config, ENTRIES)
        await database.rows("UPDATE routing_live SET checkpoint = NULL")
        await database.rows("DELETE FROM routing_rewards")
        await database.rows("DELETE FROM routing_tenants")


async def test_routing_stops_at_the_first_step_that_resolves(brain):
    texts = ["Show job a-1", "deploy the new build to staging", "violins and marmalade"]

    decisions = await brain.route(texts)

    assert [(d.capability, d.step, d.arguments, d.error) for d in decisions] == [
        ("show", 1, {"job": "a-1"}, None),
        ("deploy", 2, {}, None),
        (None, 2, {}, None),
    ]
    assert [bool(d.reason) for d in decisions] == [False, False, True]
    assert decisions[0].understood.endswith("(job: a-1).")


async def test_any_request_gets_a_decision(brain):
    texts = [
        "",
        " \n",
        "show job " + "x" * 3_000_000,
        "日志在哪里",
        "nul \x00 \ud83d",
        "🙂" * 30_000,
    ]

    decisions = await brain.route(texts)

    assert [(d.capability, d.error) for d in decisions[:2]] == [(None, None)] * 2
    assert "too long for patterns" in decisions[2].warnings[0]
    assert all(d.candidates and not d.error for d in decisions[2:])


def test_a_job_tries_the_patterns_on_a_request_too_long_for_the_inference_role(home, brain):
    target = {"kind": "database", "sql": "SELECT length(:text) AS n"}
    write_registry(
        brain.config, [entry("size", patterns=["^size (?P<text>.+)"]) | {"target": target}]
    )

    output = home.json("ask", "-", input="size " + "x" * 40_000)["output"]

    assert (output["decision"]["step"], output["reply"]["rows"]) == (1, [{"n": 40_000}])


def test_a_file_gets_a_line_for_each_request_in_order(home):
    lines = "".join(json.dumps({"text": f"show job {n}"}) + "\n" for n in range(1_000))

    done = home.cli("route", "--file", "-", "--json", input=lines)

    decisions = [json.loads(line) for line in done.stdout.splitlines()]
    assert [int(d["arguments"]["job"]) for d in decisions] == list(range(1_000))
    assert len({d["decision_id"] for d in decisions}) == 1_000


async def test_an_edit_takes_effect_and_a_bad_one_does_not(brain):
    path = write_registry(brain.config, [*ENTRIES, entry("tea", anchors=["brew green tea"])])
    assert (await brain.one("brew some green tea")).capability == "tea"

    path.write_text("capabilities: [{id: x, description: y}]")
    decision = await brain.one("brew some green tea")

    assert decision.capability == "tea"
    assert "capabilities.yaml:1" in decision.warnings[0]
    await brain.reward(decision.decision_id, tenant=None, capability="tea", score=0.5)


async def test_the_last_good_registry_outlives_the_processes_that_saw_it(brain, monkeypatch):
    path, stored = brain.config / "capabilities.yaml", RoutingRecords(brain.database).registry

    async def is_stored():
        return await stored(str(path)) == path.read_bytes()

    await until(is_stored)
    path.write_text("capabilities: [")
    monkeypatch.setenv("CEREBRUM_CONFIG_DIR", str(brain.config))

    assert "show" in (await (fresh := CurrentRegistry()).read(stored)).enabled
    assert "not valid YAML" in fresh.error.message


async def test_a_request_and_a_reward_start_no_workflow(brain, monkeypatch):
    monkeypatch.setattr("cerebrum.brain.store.redis_rpc._SILENT_S", 60)
    await brain.reward((await brain.one("restart nginx")).decision_id, tenant=None, score=0.5)
    await brain.learn(Example("violins", "disk"))  # so that no other test finds the reward queued

    assert brain._temporal is None


async def test_a_caller_that_cannot_reach_redis_goes_through_temporal(brain):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        env = brain.home.stack().env | {"REDIS_URL": f"redis://127.0.0.1:{closed.getsockname()[1]}"}

        (decision,) = await BrainClient(env).route(["restart nginx now"])

    assert decision.capability == "restart"


async def test_inference_cannot_write(brain):
    url = brain.home.stack().env["DATABASE_URL"]
    async with read_only_database(url) as database:
        assert await CheckpointStore(database).live() == (None, None)
        with pytest.raises(psycopg.errors.ReadOnlySqlTransaction):
            await RoutingRecords(database).add_vectors({"key": b"1234"})


async def test_a_reward_is_refused_for_what_is_not_the_callers(brain):
    decision = await brain.one("restart nginx", "acme")

    for code, name, options in (
        ("unknown_decision", "d-0", {"score": 1}),
        ("unknown_decision", decision.decision_id, {"score": 1, "tenant": "other"}),
        ("unknown_capability", decision.decision_id, {"capability": "off"}),
        ("invalid_input", decision.decision_id, {"score": float("nan")}),
        ("invalid_input", decision.decision_id, {}),
    ):
        with pytest.raises(InputError) as raised:
            await brain.reward(name, **{"tenant": "acme"} | options)
        assert raised.value.code == code


async def test_work_queued_while_the_learner_is_stopped_is_learned_and_can_be_undone(brain):
    text = "violins and marmalade"
    with brain.stopped("learner"):
        decision = await brain.one(text, "acme")
        await brain.reward(decision.decision_id, tenant="acme", capability="disk")
        assert await RoutingRecords(brain.database).decision(decision.decision_id) is None
        learning = asyncio.create_task(brain.learn())
    first = await learning

    assert (await brain.one(text)).capability is None
    taught = await brain.one(text, "acme")
    assert (taught.capability, taught.checkpoint) == ("disk", first.checkpoint)
    await brain.reward(decision.decision_id, tenant="acme", capability="logs")  # now from Postgres
    await brain.learn()
    assert (await brain.one(text, "acme")).capability == "logs"
    assert await brain.roll_back() == first.checkpoint
    assert (await brain.one(text, "acme")).capability == "disk"
    assert await brain.roll_back() is None
    assert (await brain.one(text, "acme")).capability is None


async def test_a_low_score_beside_a_correction_is_not_held_against_the_correction(brain):
    decision = await brain.one("restart nginx now")

    for named, kept in (("disk", 1), (decision.capability, 0)):
        given = await brain.reward(decision.decision_id, tenant=None, score=0, capability=named)
        assert (given.capability, given.score) == (named, kept)
    await brain.learn()  # so that no other test finds the reward queued


async def test_rewards_can_be_skipped_before_anything_was_learned(brain):
    await brain.reward((await brain.one("violins")).decision_id, tenant=None, capability="disk")

    assert (await brain.learn(skip_rewards=True)).promoted

    assert (await brain.learn(Example("cellos", "logs"))).examples == 1


async def test_a_refused_file_changes_nothing_and_is_forgotten(brain):
    wrong = [
        Example(f"{text} {n}", "on_call")
        for written in ENTRIES[:4]
        for text in written["anchors"]
        for n in range(3)
    ]

    assert not (await brain.learn(*wrong)).promoted
    assert (await brain.one("restart nginx 1")).capability == "restart"
    assert (await brain.learn(Example("violins", "disk"))).examples == 1


@pytest.mark.slow
async def test_another_embedder_sets_the_checkpoint_aside_until_it_is_trained_again(brain):
    await brain.learn(Example("violins", "disk"))
    brain.use(EMBED_DIMENSIONS="512")
    try:
        decision = await brain.one("restart nginx now")
        assert (decision.capability, decision.checkpoint) == ("restart", None)
        assert "is not in use" in decision.warnings[0]
        await brain.learn()
        assert (await brain.one("violins")).capability == "disk"
    finally:
        brain.use(EMBED_DIMENSIONS="")


async def test_a_failing_embedder_shows_in_the_decision_and_in_doctor(brain):
    with EmbeddingService(768) as service:
        service.errors = [503] * 10
        brain.use(EMBEDDING_PROVIDER="ollama", OLLAMA_HOST=service.url)
        try:
            by_pattern, by_meaning = await brain.route(["show job 1", "restart nginx"])
            tries = 10 - len(service.errors)
            found = await brain.doctor()
            service.errors.clear()
            recovered = await brain.one("restart nginx")
        finally:
            brain.use(EMBEDDING_PROVIDER="hash", OLLAMA_HOST="")

    assert (by_pattern.capability, by_pattern.error) == ("show", None)
    assert (by_meaning.capability, by_meaning.error.code) == (None, "embed_failed")
    assert tries == 1  # A request does not retry while the service is failing.
    assert (found["embedder"].status, found["inference"].status) == ("fail", "ok")
    assert (recovered.capability, recovered.error) == ("restart", None)


@pytest.mark.slow
async def test_a_tenant_finds_only_its_own_past_decisions(brain):
    mine = await brain.one("purple elephants dancing", "mine")
    await brain.one("purple elephants dancing", "theirs")

    found = await brain.similar("purple elephants", "mine")

    assert [past.decision_id for past in found] == [mine.decision_id]


@pytest.mark.slow
async def test_a_training_outlives_its_roles(brain):
    trainings = TrainingStore(brain.database)
    os.kill(brain.home.stack().processes["learner"], signal.SIGSTOP)
    training = await trainings.add([Example("violins", "disk")], skip_rewards=False)
    for name in ("background", "learner", "inference"):
        brain.home.kill(name)

    eventually(lambda: brain.home.json("route", "violins")["capability"] == "disk", 120)

    assert (await trainings.status(training)).result.promoted


@pytest.mark.slow
@pytest.mark.parametrize("server", ["postgres", "redis"])
async def test_routing_goes_on_without_a_store(brain, server):
    with brain.stopped(server):
        decision = await brain.one("restart nginx now")

    assert decision.capability == "restart"
    assert any("was not kept" in warning for warning in decision.warnings) == (server == "redis")


@pytest.mark.slow
def test_the_commands_reward_learn_list_and_roll_back(home, brain):
    decision = home.json("route", "violins")
    assert home.cli("reward", decision["decision_id"], "--capability", "dsk").returncode == 2
    assert home.cli("reward", decision["decision_id"], "--score", "-1").returncode == 0

    learned = home.cli("learn", "--file", "-", input='{"text": "violins", "label": "disk"}')

    assert "is live" in learned.stdout
    assert home.json("learn", "--list")[-1]["live"]
    assert home.json("learn", "--rollback") == {"checkpoint": None}
    assert home.cli("learn", "--use", "999").returncode == 2
