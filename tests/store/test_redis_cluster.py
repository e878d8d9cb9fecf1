"""Every use of Redis, on a real cluster of three nodes."""

import asyncio
import json
from contextlib import aclosing

import pytest

from cerebrum.brain.store.redis_rpc import RedisRpc
from cerebrum.brain.store.write_queue import WriteQueue
from cerebrum.errors import CerebrumError
from cerebrum.stack.probes import PROBES
from cerebrum.store.redis.connection import connect_redis, run_batch
from tests.support.engine import Engine, model, unique
from tests.support.provider import Provider
from tests.support.redis_cluster import redis_cluster
from tests.support.stack import until


@pytest.fixture(scope="module")
def nodes(shared_engine, tmp_path_factory):
    with redis_cluster(tmp_path_factory.mktemp("cluster"), 3) as urls:
        yield urls


async def test_a_batch_reaches_every_node_and_keeps_its_order(nodes):
    keys = [unique() for _ in range(200)]
    async with connect_redis(nodes[0]) as redis:
        replies = await run_batch(redis, [("INCRBY", key, n) for n, key in enumerate(keys)])

    assert replies == list(range(200))


async def test_routing_queues_writes_and_answers_calls_through_any_node(nodes):
    for url in nodes:
        async with aclosing(RedisRpc(redis := connect_redis(url))) as rpc:
            queue = WriteQueue(redis)
            await queue.put("vectors", {"a": b"1", "b": b"2"})
            await queue.remove("vectors", {"a": b"1"})
            assert await queue.peek("vectors") == {"b": b"2"}

            serving = asyncio.create_task(rpc.serve(lambda text: asyncio.sleep(0, text.upper())))
            assert await until(lambda rpc=rpc: rpc.call(b"hi")) == b"HI"
            serving.cancel()
            await asyncio.wait([serving])


def test_the_probe_names_a_cluster_and_refuses_one_that_is_down(nodes, tmp_path):
    assert PROBES["redis"]({"REDIS_URL": nodes[0]}).startswith("a cluster of 3")
    with (
        redis_cluster(tmp_path, 1, slots=100) as (url,),
        pytest.raises(CerebrumError, match="slots that no node serves"),
    ):
        PROBES["redis"]({"REDIS_URL": url})


@pytest.mark.slow
async def test_a_stack_takes_jobs_relays_events_and_counts_quotas(nodes, make_home, tmp_path):
    with Provider() as provider:
        engine = Engine(make_home, tmp_path, provider)
        engine.configure([model("acme:small", quota={"requests_per_minute": 100})])
        engine.home.env |= {"REDIS_URL": nodes[1], "EMBEDDING_PROVIDER": "hash"}
        await engine.up()
        ids, scenario = [unique() for _ in range(6)], engine.write("levels: [{id: a}]")
        fields = {"scenario": scenario, "prompt": engine.script("ok")}

        async with connect_redis(nodes[2]) as redis:
            jobs = [json.dumps(fields | {"job_id": job_id}) for job_id in ids]
            await redis.rpush("cerebrum:jobs", "{", *jobs)
            for job_id in ids:

                async def has_ended(key=f"cerebrum:events:{job_id}"):
                    return json.loads(await redis.lindex(key, -1) or "{}").get("type") == "final"

                await until(has_ended)
                assert (await engine.job(job_id).ended()).output == "ok"
            assert await redis.llen("cerebrum:jobs:dead") == 1
            counted = []
            for url in nodes:
                async with connect_redis(url) as node:
                    counted += await node.keys("cerebrum:traffic:*:calls:*")
            assert [await redis.zcard(key) for key in counted] == [6]
        engine.home.down()
