"""Rewards that nobody typed, and the training that follows them, on a real stack."""

import pytest

from cerebrum.brain.client import BrainClient
from cerebrum.brain.examples import Example
from cerebrum.brain.router.live_models import LiveModelCache
from cerebrum.brain.store.checkpoints import CheckpointStore
from cerebrum.brain.store.erased_decisions import ErasedDecisions
from cerebrum.brain.store.records import RoutingRecords
from cerebrum.brain.store.trainings import TrainingStore
from cerebrum.brain.training.training_queue import learn
from cerebrum.store.database import Database
from tests.brain.test_training import requests
from tests.support.api import served
from tests.support.brain import Brain
from tests.support.engine import Engine
from tests.support.pages import Visitor
from tests.support.provider import Provider
from tests.support.stack import until

ONE = {"kind": "database", "sql": "SELECT 1 AS n"}


def checked(kind):
    return {"target": ONE, "validator": {"name": "schema", "params": {"schema": {"type": kind}}}}


@pytest.fixture(scope="module")
async def learning(make_home, tmp_path_factory):
    with Provider() as provider:
        engine = Engine(make_home, tmp_path_factory.mktemp("learning"), provider)
        engine.home.env |= {"CEREBRUM_WITHOUT": "api,knowledge", "EMBEDDING_PROVIDER": "hash"}
        brain = Brain(engine)
        brain.offer(
            good=checked("object"),
            bad=checked("string"),
            asks=checked("string") | {"confirm": True},
            broken={**checked("object"), "target": {"kind": "database", "sql": "SELECT nothing"}},
            **{f"c{n}": {"anchors": requests(n, 6), "target": {"kind": "llm"}} for n in range(3)},
        )
        await engine.up()
        async with Database(engine.stack.database_url, retry_forever=False, size=2) as database:
            brain.database, brain.client = database, BrainClient(engine.stack.env)
            yield brain
            await brain.client.aclose()
        engine.home.down(wait_s=0)


async def pending(brain, tenant, count):
    """Return the rewards that the next training would read, once their decisions are stored."""
    records = RoutingRecords(brain.database)

    async def read():
        new = (await records.rewards(tenant, await records.last_reward())).get(tenant)
        return new and len(new.examples) >= count and new.examples

    return {e.text: (round(e.weight, 2), e.is_automatic) for e in await until(read)}


async def teach(brain, tenant, examples):
    decisions = await brain.client.route([text for text, _ in examples], tenant)
    for decision, (_, label) in zip(decisions, examples, strict=True):
        await brain.client.reward(decision.decision_id, tenant=tenant, capability=label)
    await pending(brain, tenant, len(examples))
    return decisions


async def train_when_due(brain, tenant):
    """Skip the wait, and return whether the automatic training promoted a checkpoint."""
    sql = "UPDATE routing_tenants SET due_at = now() WHERE tenant = %s AND due_at IS NOT NULL"
    last = await brain.database.value("SELECT coalesce(max(id), 0) FROM routing_trainings")
    assert await brain.database.rows(f"{sql} RETURNING 1", [tenant])
    sql = "SELECT result FROM routing_trainings WHERE id > %s"
    return (await until(lambda: brain.database.value(sql, [last])))["promoted"]


async def choices(brain, tenant, *texts):
    return [decision.capability for decision in await brain.client.route(texts, tenant)]


def new_wordings(count, seed=0):
    return [(t, f"c{n}") for n in range(3) for t in requests(n, count, range(10, 16), seed)]


async def test_a_jobs_outcome_rewards_its_decision_once_and_a_thumb_outranks_it(learning):
    jobs = {
        text: await learning.start(text, tenant="outcomes")
        for text in ("broken", "good", "bad", "asks yes", "asks no", "asks never")
    }
    for text, signal in (("asks yes", "approve"), ("asks no", "reject"), ("asks never", "cancel")):
        await jobs[text].gates()
        await (jobs[text].handle.cancel() if signal == "cancel" else jobs[text].signal(signal))
    for job in jobs.values():
        await job.ended()
    # As a reset does, end them all again.
    await learning.database.rows("UPDATE jobs SET ended_run = 'again' WHERE tenant = 'outcomes'")

    assert await pending(learning, "outcomes", 4) == {
        "good": (0.4, True),
        "bad": (-0.4, True),
        "asks yes": (0.8, True),  # Its validator failed, but a person confirmed it.
        "asks no": (-0.8, True),
    }
    assert await learning.database.value("SELECT count(*) FROM routing_rewards") == 4

    page = f"/jobs/{jobs['good'].id}"
    async with served(learning.engine) as api, Visitor(api) as own, Visitor(api) as other:
        await own.sign_in(await api.user(tenant="outcomes"))
        await other.sign_in(await api.user())
        assert (await other.submit(f"{page}/thumb", {"thumb": "up"})).status_code == 404
        assert (await own.post(f"{page}/thumb", data={"thumb": "up"})).status_code == 403
        assert (await own.submit(f"{page}/thumb", {"thumb": "so-so"})).status_code in (400, 422)
        assert 'aria-pressed="true"' not in (await own.get(page)).text
        shown = await own.submit(f"{page}/thumb", {"thumb": "down"})

    assert 'aria-pressed="true">👎' in shown.text
    assert (await pending(learning, "outcomes", 4))["good"] == (-1, False)


async def test_a_tenant_learns_by_itself_for_itself_and_forgets_what_is_erased(learning):
    unseen = [f"{text} now" for text, _ in new_wordings(1, seed=1)]
    decisions = await teach(learning, "acme", [*new_wordings(8), ("purple violins", "c1")])

    assert await train_when_due(learning, "acme")

    assert await choices(learning, "acme", *unseen, "purple violins") == ["c0", "c1", "c2", "c1"]
    assert await choices(learning, "other", *unseen, "purple violins") == [None] * 4

    erased = ErasedDecisions(learning.database)
    await erased.mark([decisions[-1].decision_id], None)
    assert await erased.remove_texts()
    assert await choices(learning, "acme", "purple violins") == [None]
    assert not await train_when_due(learning, "acme")  # It is fitted again, with no new checkpoint.
    assert await choices(learning, "acme", *unseen, "purple violins") == ["c0", "c1", "c2", None]


@pytest.mark.slow
async def test_an_automatic_training_does_not_undo_a_rollback(learning):
    await teach(learning, "undone", [("tin whistles", "c1")] * 3)
    assert await train_when_due(learning, "undone")
    latest = (await CheckpointStore(learning.database).listing())[-1]
    assert (latest.automatic, latest.tenants) == (True, ["undone"])

    await learning.client.roll_back()
    await teach(learning, "undone", [("oak drums", "c2")] * 3)

    assert await train_when_due(learning, "undone")
    assert await choices(learning, "undone", "tin whistles", "oak drums") == [None, "c2"]


async def test_rewards_that_show_no_gain_promote_nothing(learning):
    known = [(f"{text} x", f"c{n}") for n in range(3) for text in requests(n, 4, seed=3)]
    await teach(learning, "content", known)

    assert not await train_when_due(learning, "content")


@pytest.mark.slow
async def test_a_file_is_for_all_and_one_tenants_bad_rewards_hold_up_no_other(learning):
    swapped = [(text, f"c{1 - n}") for n in (0, 1) for text in requests(n, 12, seed=1)]
    await teach(learning, "spoiler", [*swapped, ("amber cellos", "c0")])
    await teach(learning, "kind", [("green flutes", "c2")])
    before = await choices(learning, "kind", "amber cellos", "green flutes")

    result = await learn(TrainingStore(learning.database), [Example("amber cellos", "c1")])

    assert result.promoted
    assert any("'spoiler' were not learned" in warning for warning in result.warnings)
    assert await choices(learning, "kind", "amber cellos", "green flutes") == ["c1", "c2"]
    assert await choices(learning, "new", "amber cellos", swapped[0][0]) == ["c1", "c0"]

    small = LiveModelCache(CheckpointStore(learning.database), max_bytes=1)
    for tenant in ("kind", "outcomes", "kind"):
        await small.read(tenant, "")
    assert list(small._own) == ["kind"]

    erased = ErasedDecisions(learning.database)
    await erased.mark([], "spoiler")
    assert await erased.remove_texts()
    assert await choices(learning, "new", "amber cellos") == ["c1"]
    await learning.client.roll_back()
    assert await choices(learning, "kind", "amber cellos", "green flutes") == before == [None] * 2


@pytest.mark.slow
async def test_the_operators_rewards_are_for_all_but_only_those_of_the_default_tenant(learning):
    trainings, records = TrainingStore(learning.database), RoutingRecords(learning.database)
    await learn(trainings, [], skip_rewards=True)
    given = {
        "grey harps": ("default", None),
        "pink oboes": ("default", "default"),
        "teal lutes": ("named", None),
    }
    for text, (owner, giver) in given.items():
        (decision,) = await learning.client.route([text], owner)
        await learning.client.reward(decision.decision_id, tenant=giver, capability="c1")

    assert (await learn(trainings, [])).promoted

    assert await choices(learning, "new", *given) == ["c1", None, None]
    assert await choices(learning, "default", *given) == ["c1", "c1", None]
    assert await records.rewards(None, await records.last_reward()) == {}
    await learning.client.roll_back()
    assert await choices(learning, "new", *given) == [None] * 3
    assert {*await records.rewards(None, await records.last_reward())} == {None, "default", "named"}
