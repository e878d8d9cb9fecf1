"""The floor: a bare Temporal workflow of five no-op activities, on a worker of its own."""

import asyncio
import sys
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

QUEUE = "floor"
STEPS = 5


@activity.defn
async def nothing() -> None:
    pass


@workflow.defn(name=QUEUE)
class Floor:
    @workflow.run
    async def run(self) -> None:
        for _ in range(STEPS):
            await workflow.execute_activity(nothing, start_to_close_timeout=timedelta(seconds=10))


async def serve(address: str) -> None:
    await Worker(
        await Client.connect(address),
        task_queue=QUEUE,
        workflows=[Floor],
        activities=[nothing],
        # As Cerebrum's worker does. The sandbox would raise the floor and flatter the ratio.
        workflow_runner=UnsandboxedWorkflowRunner(),
    ).run()


if __name__ == "__main__":
    asyncio.run(serve(sys.argv[1]))
