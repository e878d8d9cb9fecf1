import asyncio
from contextlib import suppress

from cerebrum.util.tasks import cancel_until_done


async def test_a_loop_that_loses_a_cancellation_is_still_stopped():
    async def loop():
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        await asyncio.Event().wait()

    tasks = [asyncio.create_task(loop()), asyncio.create_task(asyncio.Event().wait())]
    await asyncio.sleep(0)

    await cancel_until_done(*tasks)

    assert [task.cancelled() for task in tasks] == [True, True]
