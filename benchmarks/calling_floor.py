"""The second floor: a bare workflow of five model calls, each with a row committed around it.

It does the least that any durable job with a journal must, using the libraries in the usual way.
"""

import asyncio
import sys
from datetime import timedelta

from openai import AsyncOpenAI
from psycopg_pool import AsyncConnectionPool
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from benchmarks.floor import STEPS

QUEUE = "calling-floor"
_TABLE = """CREATE TABLE floor_calls (
    job_id text, step text, request text, reply text, PRIMARY KEY (job_id, step))"""


class Caller:
    def __init__(self, pool: AsyncConnectionPool, provider: AsyncOpenAI) -> None:
        self._pool, self._provider = pool, provider

    @activity.defn
    async def call(self, text: str) -> str:
        key = activity.info().workflow_id, activity.info().activity_id
        await self.commit("INSERT INTO floor_calls VALUES (%s, %s, %s)", *key, text)
        stream = await self._provider.chat.completions.create(
            model="small",
            messages=[{"role": "user", "content": text}],
            max_tokens=4096,
            stream=True,
            stream_options={"include_usage": True},
        )
        pieces = [choice.delta.content or "" async for part in stream for choice in part.choices]
        reply = "".join(pieces)
        await self.commit(
            "UPDATE floor_calls SET reply = %s WHERE job_id = %s AND step = %s", reply, *key
        )
        return reply

    async def commit(self, sql: str, *params: str) -> None:
        async with self._pool.connection() as connection:
            await connection.execute(sql, params)


@workflow.defn(name=QUEUE)
class CallingFloor:
    @workflow.run
    async def run(self, prompt: str) -> str:
        output = ""
        for _ in range(STEPS):
            output = await workflow.execute_activity_method(
                Caller.call, f"{prompt} {output}", start_to_close_timeout=timedelta(seconds=60)
            )
        return output


async def serve(address: str, database_url: str, provider_url: str) -> None:
    options = {"autocommit": True}
    async with AsyncConnectionPool(database_url, kwargs=options, max_size=20, open=False) as pool:
        caller = Caller(pool, AsyncOpenAI(base_url=f"{provider_url}/v1", api_key="none"))
        await caller.commit(_TABLE)
        await Worker(
            await Client.connect(address),
            task_queue=QUEUE,
            workflows=[CallingFloor],
            activities=[caller.call],
            workflow_runner=UnsandboxedWorkflowRunner(),
        ).run()


if __name__ == "__main__":
    # On standard input, because the database's address holds its password.
    asyncio.run(serve(*sys.stdin.readline().split()))
