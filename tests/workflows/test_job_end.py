"""An accepted job always records its end, and a failure names its cause."""

import asyncio

from redis import Redis

from cerebrum.store.database import Database
from cerebrum.store.jobs.idempotency import IdempotencyKeys
from cerebrum.store.redis.relay import events_key
from tests.support.engine import unique
from tests.support.provider import Answer
from tests.support.stack import until


async def test_the_longest_id_and_tenant_fit_temporal_even_two_sub_jobs_down(engine):
    scenario = engine.write("levels: [{id: a}]")
    for letter in "st":
        scenario = engine.write(
            f"levels: [{{id: {letter * 100}, kind: scenario, scenario: {scenario}}}]"
        )
    name = "😀" * 199 + chr(0x1F300 + len(engine.sql("SELECT 1 FROM jobs")) % 256)

    job = await engine.start_raw(scenario, {"prompt": "hello", "tenant": name}, job_id=name)

    assert (await job.ended()).output == "ok"
    assert len(engine.sql("SELECT 1 FROM jobs WHERE root_id = %s AND tenant = %s", name, name)) == 3


async def test_a_job_that_could_not_close_its_record_has_it_closed_with_the_reason(engine):
    stopped = await engine.start("levels: [{id: g, kind: human_approval}]")
    await stopped.gates()
    await stopped.handle.terminate(reason="Out of patience.")
    # It fails before it has a record. The one that intake makes then stands in for a late one.
    first = await engine.run("levels: [{id: a}]")
    await engine.replay_new_jobs()
    failed = await (await engine.start_raw("quick_qa", "hello", job_id=first.id)).ended()
    engine.sql("DELETE FROM jobs WHERE job_id = %s RETURNING 1", first.id)
    async with Database(engine.stack.database_url, retry_forever=False) as database:
        run = (await failed.handle.describe()).run_id
        await IdempotencyKeys(database).record(failed.id, "quick_qa", "default", run)

    for job, reason in ((stopped, "Out of patience."), (failed, "belongs to another job")):
        (final,) = await until(lambda job=job: job.data("final"))
        assert reason in final["error"]["message"]


async def test_a_budget_error_includes_the_cost_of_a_cut_stream(engine):
    body = "levels: [{id: a, max_output_tokens: 1000}]"
    marker = engine.script(Answer(ending="cut"), Answer("whole", output_tokens=1000))

    job = await engine.run(body, marker, budget={"max_cost_usd": 0.0025})

    lost = job.data("budget_consumed")[0]
    assert job.code == "budget_exceeded" and f"{lost['tokens']:,} tokens" in job.message
    assert job.data("final")[0]["error"] == job.result["error"]


async def test_a_redis_that_lost_the_last_events_of_a_job_gets_them_again(engine):
    job = await engine.run("levels: [{id: a}]", unique())
    count, key = len(job.events()), events_key(job.id)
    await until(
        lambda: engine.sql(
            "SELECT 1 FROM jobs WHERE (job_id, relayed_seq) = (%s, %s)", job.id, count
        )
    )
    with Redis.from_url(engine.stack.redis_url) as redis:
        redis.ltrim(key, 0, 1)

    await asyncio.to_thread(engine.home.kill, "redis")

    with Redis.from_url(engine.stack.redis_url) as redis:
        await until(lambda: redis.llen(key) == count)
