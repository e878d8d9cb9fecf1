"""Tenants' caps, against a provider that keeps its own bill."""

import asyncio
import threading
import time
from contextlib import contextmanager

import pytest

from cerebrum.store.database import Database
from cerebrum.store.journal.caps import CapStore
from tests.support.brain import Brain
from tests.support.engine import model, unique
from tests.support.provider import Answer
from tests.support.stack import until

PRICE = (1, 10)
SAY = "levels: [{id: say}]"
FAN_OUT = """
levels:
  - {id: each, kind: aggregator, for_each: inputs.items, max_parallel: 200, on_fail: continue,
     fan_out: [%s]}
"""
ITEM = '{id: say, prompt: "{{ prompt }} {{ item }}", on_fail: continue}'


class Tenant:
    def __init__(self, engine, store):
        self.name, self._engine, self._store = unique("t"), engine, store

    async def cap(self, **amounts):
        await self._store.change(self.name, amounts)

    async def caps(self):
        return await self._store.get(self.name)

    async def start(self, body, prompt, items=0):
        inputs = {"items": list(range(items))}
        return await self._engine.start(body, prompt, tenant=self.name, inputs=inputs)

    async def run(self, body, prompt, items=0):
        return await (await self.start(body, prompt, items)).ended()


@pytest.fixture
async def tenant(engine):
    engine.configure([model("acme:small", price=PRICE, max_output_tokens=8_192)])
    async with Database(engine.stack.database_url, retry_forever=False) as database:
        yield Tenant(engine, CapStore(database))


def billed(engine, marker):
    bills = [call.billed for call in engine.calls(marker) if call.billed]
    return sum(PRICE[0] * used[0] + PRICE[1] * used[1] for used in bills)


def reply_of(tokens):
    """Return a script that writes so many tokens, or as many as it may."""

    def answer(call):
        ending = "stop" if call.max_output_tokens >= tokens else "length"
        return Answer("ok", output_tokens=min(tokens, call.max_output_tokens), ending=ending)

    return answer


class Concurrency:
    """A script that records how many calls the provider had at once."""

    def __init__(self, seconds):
        self.now = self.most = 0
        self._seconds, self._lock = seconds, threading.Lock()

    def __call__(self, call):
        with self._counted():
            time.sleep(self._seconds)
        return "ok"

    @contextmanager
    def _counted(self):
        with self._lock:
            self.now += 1
            self.most = max(self.most, self.now)
        yield
        with self._lock:
            self.now -= 1


async def test_parallel_jobs_spend_most_of_a_cap_and_are_warned_once(engine, tenant):
    await tenant.cap(day=200_000, month=10**9)
    marker = engine.script(reply_of(1_500))
    jobs = await asyncio.gather(*(tenant.start(SAY, marker) for _ in range(18)))
    await asyncio.gather(*(job.ended() for job in jobs))

    assert 0.85 * 200_000 <= billed(engine, marker) <= 200_000
    stopped = [job for job in jobs if job.result["status"] != "succeeded"]
    assert {(job.result["status"], job.code) for job in stopped} == {
        ("budget_exceeded", "cap_exceeded")
    }
    assert "of its cap of $0.200000 a day, which resets at" in stopped[0].message
    (warning,) = [data for job in jobs for data in job.data("cap_warning")]
    assert warning["per"] == "day" and 0.16 <= warning["spent_usd"] <= 0.2
    day, month = (await tenant.caps()).caps
    assert day.spent_usd == month.spent_usd == billed(engine, marker) / 1e6
    assert (day.warning, month.warning, day.reserved_usd) == (True, False, 0)

    await tenant.cap(day=240_000)
    assert len((await tenant.run(SAY, marker)).data("cap_warning")) == 1


@pytest.mark.parametrize("in_sub_job", [False, True])
async def test_a_retry_finishes_a_fan_out_that_met_the_cap(engine, tenant, in_sub_job):
    marker = engine.script(reply_of(1_000))
    sub_job = f"{{id: sub, kind: scenario, scenario: {engine.write(SAY)}, on_fail: continue}}"
    await tenant.cap(month=25_000)
    job = await tenant.run(FAN_OUT % (sub_job if in_sub_job else ITEM), marker, items=4)
    assert (job.result["status"], job.code) == ("budget_exceeded", "cap_exceeded")
    assert billed(engine, marker) <= 25_000

    await tenant.cap(month=10**6)
    retried = await asyncio.to_thread(engine.home.json, "retry", job.id)

    assert (retried["status"], retried["warnings"]) == ("succeeded", [])
    # One reply was cut by the cap, and no whole one was bought twice.
    assert sorted(call.billed[1] == 1_000 for call in engine.calls(marker)) == [False] + 4 * [True]
    assert (await tenant.caps()).caps[0].spent_usd == billed(engine, marker) / 1e6


async def test_a_retry_finishes_a_request_to_the_brain_and_repeats_no_step(engine, tenant):
    marker = unique()
    flow = engine.write(f"""levels:
      - {{id: put, kind: tool, tool: write_file, args: {{path: a.txt, content: hi}}}}
      - {{id: say, prompt: "{marker} long"}}""")
    steps = [
        {"id": "a", "capability": "count"},
        {"id": "b", "capability": "flow", "depends_on": ["a"]},
    ]
    engine.provider.on(marker, {"route": "plan"}, {"steps": steps}, "Done.")
    engine.provider.on(f"{marker} long", reply_of(5_000))
    await tenant.cap(day=30_000)
    with Brain(engine) as brain:
        module = brain.plugin(
            "calls = []\ndef count():\n    calls.append(1)\n    return len(calls)"
        )
        count = {"kind": "python", "function": f"{module}:count"}
        brain.offer(count=count, flow={"kind": "coding", "scenario": flow})
        job = await brain.start(marker, tenant=tenant.name, project={"name": unique()})
        await job.gates()
        await job.signal("approve")
        assert (await job.ended()).code == "cap_exceeded"

        await tenant.cap(day=10**6)
        (retried,) = await asyncio.to_thread(engine.home.json, "retry", "--tenant", tenant.name)

    assert retried["status"] == "succeeded", retried
    assert [step["output"] for step in retried["output"]["steps"]] == [1, "ok"]
    assert ["long" in call.prompt[:20] for call in engine.calls(marker)] == [0, 0, 1, 1, 0]
    assert await (await engine.job(retried["job_id"]).ended()).files() == {"a.txt": "hi"}


async def test_a_new_cap_counts_calls_in_flight_and_a_waiting_call_can_be_cancelled(engine, tenant):
    release = threading.Event()
    held, other = engine.script(Answer("ok", hold=release)), engine.script()
    first = await tenant.start(SAY, held)
    await until(lambda: engine.calls(held))
    await tenant.cap(day=100_000)
    (cap,) = (await tenant.caps()).caps
    assert cap.spent_usd == 0 and cap.reserved_usd > 0.08

    cancelled = await tenant.start(SAY, other)
    await until(lambda: engine.sql("SELECT FROM cap_waiters WHERE tenant = %s", tenant.name))
    waiting = await tenant.start(SAY, other)
    await cancelled.handle.cancel()
    assert (await cancelled.ended()).result["status"] == "cancelled"
    assert engine.calls(other) == []
    release.set()

    assert (await first.ended()).output == (await waiting.ended()).output == "ok"
    assert [call.max_output_tokens for call in engine.calls(other)] == [8_192]


async def test_a_level_falls_back_to_a_free_model_at_the_cap(engine, tenant):
    engine.configure([model("acme:dear", strength=90), model("acme:free", price=(0, 0))])
    marker = engine.script()
    assert (await tenant.run(SAY, marker)).output == "ok"
    await tenant.cap(day=0)

    job = await tenant.run(SAY, marker)

    assert engine.models_called(marker) == ["dear", "free"]
    assert [data["reason"] for data in job.data("model_fallback")] == ["cap"]


async def test_max_calls_bounds_the_calls_that_the_provider_sees(engine, tenant):
    await tenant.cap(calls=3)
    marker = engine.script(provider := Concurrency(0.1))
    jobs = [await tenant.start(FAN_OUT % ITEM, marker, items=8) for _ in range(2)]
    for job in jobs:
        assert (await job.ended()).result["warnings"] == []
    assert (provider.most, len(engine.calls(marker))) == (3, 16)


@pytest.mark.slow
@pytest.mark.timeout(900)
async def test_calls_beyond_a_workers_queue_wait_in_their_workflow(engine, tenant):
    await tenant.cap(calls=1)
    release = threading.Event()
    marker = engine.script(Answer("ok", hold=release))
    body = "budget: {max_cost_usd: 20, max_tokens: 9000000}" + FAN_OUT % ITEM
    jobs = [await tenant.start(body, marker, items=130) for _ in range(2)]

    async def has_timer():
        return any(
            "room under a cap" in str(h.events)
            for h in [await j.handle.fetch_history() for j in jobs]
        )

    await until(has_timer)
    assert (await engine.run(SAY, engine.script())).output == "ok"
    await tenant.cap(calls=4)
    release.set()
    for job in jobs:
        assert (await job.ended()).result["warnings"] == []
    assert len(engine.calls(marker)) == 260


@pytest.mark.slow
async def test_a_dead_workers_slot_comes_back_and_its_call_stays_charged(engine, tenant):
    await tenant.cap(day=100_000, calls=1)
    release = threading.Event()
    marker = engine.script(Answer("lost", hold=release), "ok")
    job = await tenant.start(SAY, marker)
    await until(lambda: engine.calls(marker))
    await asyncio.to_thread(engine.home.kill, "worker")

    assert (await job.ended()).output == "ok"
    release.set()
    lost, second = (call.max_output_tokens for call in engine.calls(marker))
    assert PRICE[1] * (lost + second) <= 100_000
    assert (await tenant.caps()).caps[0].spent_usd > 0.08
