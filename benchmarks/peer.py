"""The peer: five model calls in a LangGraph graph that Postgres checkpoints after each.

It runs in an environment of its own. Each line of input requests some jobs, and is answered with
the seconds that they took.
"""

import asyncio
import json
import sys
import time
import uuid
from typing import TypedDict

from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph import START, StateGraph
from openai import AsyncOpenAI
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool

STEPS = 5


class State(TypedDict):
    prompt: str
    outputs: list[str]


def graph(client: AsyncOpenAI) -> StateGraph:
    async def level(state: State) -> dict:
        text = " ".join([state["prompt"], *state["outputs"][-1:]])
        stream = await client.chat.completions.create(
            model="small",
            messages=[{"role": "user", "content": text}],
            max_tokens=4096,
            stream=True,
            stream_options={"include_usage": True},
        )
        pieces = [choice.delta.content or "" async for part in stream for choice in part.choices]
        return {"outputs": [*state["outputs"], "".join(pieces)]}

    built = StateGraph(State).add_sequence([(f"l{n}", level) for n in range(STEPS)])
    return built.add_edge(START, "l0")


async def run(app, prompt: str, jobs: int, in_flight: int) -> float:
    left = iter(range(jobs))

    async def lane() -> None:
        for _ in left:
            config = {"configurable": {"thread_id": uuid.uuid4().hex}}
            # "sync" saves each step before the next begins, as Cerebrum does.
            state = await app.ainvoke({"prompt": prompt, "outputs": []}, config, durability="sync")
            assert len(state["outputs"]) == STEPS and all(state["outputs"])

    began = time.perf_counter()
    await asyncio.gather(*(lane() for _ in range(in_flight)))
    return time.perf_counter() - began


async def serve(database_url: str, provider_url: str) -> None:
    options = {"autocommit": True, "row_factory": dict_row, "options": "-c search_path=peer"}
    async with AsyncConnectionPool(database_url, kwargs=options, max_size=20, open=False) as pool:
        async with pool.connection() as connection:
            await connection.execute("CREATE SCHEMA peer")
        saver = AsyncPostgresSaver(pool)
        await saver.setup()
        app = graph(AsyncOpenAI(base_url=f"{provider_url}/v1", api_key="none")).compile(saver)
        while line := await asyncio.to_thread(sys.stdin.readline):
            print(await run(app, **json.loads(line)), flush=True)


if __name__ == "__main__":
    asyncio.run(serve(**json.loads(sys.stdin.readline())))
