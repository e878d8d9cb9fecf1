"""Calls over a real Redis, with echo handlers in place of the inference role."""

import asyncio
from contextlib import aclosing, asynccontextmanager

import pytest

from cerebrum.brain.store import redis_rpc
from cerebrum.store.redis.connection import connect_redis
from tests.support.engine import unique
from tests.support.stack import until


@pytest.fixture
def rpc(engine, monkeypatch):
    monkeypatch.setattr(redis_rpc, "_PREFIX", unique())
    monkeypatch.setattr(redis_rpc, "_SILENT_S", 60)  # Do not time out on a busy machine.

    @asynccontextmanager
    async def rpc(handler=None):
        async with aclosing(redis_rpc.RedisRpc(connect_redis(engine.stack.redis_url))) as made:
            serving = asyncio.create_task(made.serve(handler) if handler else asyncio.sleep(0))
            await until(made._pick_server) if handler else None
            yield made
            serving.cancel()
            await asyncio.wait([serving])

    return rpc


async def test_each_question_goes_to_one_of_several_processes(rpc):
    taken = []

    async def echo(question):
        taken.append(question)
        return question

    questions = [b"question %d" % n for n in range(50)]
    async with rpc(echo), rpc(echo), rpc() as caller:
        assert await asyncio.gather(*map(caller.call, questions)) == questions

    assert sorted(taken) == sorted(questions)


async def test_a_slow_answer_is_waited_for(rpc, monkeypatch):
    monkeypatch.setattr(redis_rpc, "_HEARTBEAT_S", 0.01)

    async with rpc(lambda _: asyncio.sleep(0.1, b"at last")), rpc() as caller:
        assert await caller.call(b"slow") == b"at last"


async def test_a_lost_answer_is_not_waited_for(rpc, monkeypatch):
    async def failing(question):
        raise RuntimeError

    async with rpc() as caller:
        assert await caller.call(b"unheard") is None
        async with rpc(failing):
            monkeypatch.setattr(redis_rpc, "_SILENT_S", 0.2)
            assert await caller.call(b"lost") is None


async def test_a_question_that_is_sent_twice_answers_no_other(rpc, monkeypatch):
    async def echo(question):
        return await asyncio.sleep(0.05 * (question == b"second"), question)

    async with rpc(echo), rpc() as caller:
        publish = caller._redis.publish

        async def twice(*message):  # as the client does when Redis is slow to confirm
            return await publish(*message) and await publish(*message)

        monkeypatch.setattr(caller._redis, "publish", twice)
        assert [await caller.call(q) for q in (b"first", b"second")] == [b"first", b"second"]


async def test_the_answer_to_a_question_that_was_given_up_reaches_no_other(rpc):
    taken, go = asyncio.Event(), asyncio.Event()

    async def echo(question):
        (go if taken.is_set() else taken).set()
        await go.wait()
        return await asyncio.sleep(0.05 * (question == b"second"), question)

    async with rpc(echo), rpc() as caller:
        first = asyncio.create_task(caller.call(b"first"))
        await taken.wait()
        first.cancel()
        await asyncio.wait([first])

        assert await caller.call(b"second") == b"second"
