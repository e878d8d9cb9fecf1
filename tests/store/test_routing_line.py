"""The direct line, on a real Redis, with echoes in place of the inference role."""

import asyncio
from contextlib import aclosing, asynccontextmanager

import pytest

from cerebrum.store import routing_line
from cerebrum.store.redis import connect_redis
from tests.support.engine import unique


@pytest.fixture
def line(engine, monkeypatch):
    monkeypatch.setattr(routing_line, "_ASKED", unique())

    @asynccontextmanager
    async def line(answering=None):
        async with aclosing(routing_line.Line(connect_redis(engine.stack.redis_url))) as made:
            serving = asyncio.create_task(made.serve(answering) if answering else asyncio.sleep(0))
            yield made
            serving.cancel()
            await asyncio.wait([serving])

    return line


async def test_each_question_goes_to_one_of_several_processes(line):
    taken = []

    async def echo(question):
        taken.append(question)
        return question

    questions = [b"question %d" % n for n in range(50)]
    async with line(echo), line(echo), line() as caller:
        assert await asyncio.gather(*map(caller.ask, questions)) == questions

    assert sorted(taken) == sorted(questions)


async def test_a_slow_answer_is_waited_for_and_a_lost_one_is_not(line, monkeypatch):
    monkeypatch.setattr(routing_line, "_BEAT_S", 0.1)
    taken = []

    async def slowly(question):
        taken.append(question)
        if question == b"lost":
            raise RuntimeError
        return await asyncio.sleep(1, b"at last")

    async with line() as caller:
        assert await caller.ask(b"unheard") is None
        async with line(slowly):
            answers = await asyncio.gather(caller.ask(b"slow"), caller.ask(b"lost"))

    assert answers == [b"at last", None]
    assert b"unheard" not in taken
