"""What durability costs: a five-level job with an instant provider, beside the floor."""

import asyncio
import statistics
import sys
import time
from collections.abc import Awaitable, Callable

from benchmarks import floor
from benchmarks.rig import rig
from tests.support.engine import unique

WARM_UP = 10
ROUNDS = 100
TARGET = 2.0

LEVELS = "levels:\n  - {id: l0}\n" + "".join(
    f'  - {{id: l{n}, prompt: "Improve: {{{{ output }}}}"}}\n' for n in range(1, floor.STEPS)
)


async def _timed(run: Callable[[], Awaitable[object]]) -> float:
    began = time.perf_counter()
    await run()
    took = time.perf_counter() - began
    # So that what one leaves to do in the background is not charged to the other.
    await asyncio.sleep(0.1)
    return took


async def main() -> bool:
    async with rig() as engine:
        scenario, execute = engine.write(LEVELS), engine.temporal.execute_workflow

        async def job() -> None:
            result = await execute(scenario, "hello", id=unique(), task_queue="cerebrum")
            assert len(result["levels"]) == floor.STEPS and result["tokens"] > 0

        async def bare() -> None:
            await execute(floor.QUEUE, id=unique(), task_queue=floor.QUEUE)

        # Interleaved, because the floor drifts within a run.
        rounds = [(await _timed(bare), await _timed(job)) for _ in range(WARM_UP + ROUNDS)]

    bare_s, job_s = map(statistics.median, zip(*rounds[WARM_UP:], strict=True))
    print(f"Five no-op activities (floor), median of {ROUNDS}: {bare_s * 1000:.0f} ms")
    print(f"Five levels, instant provider, median of {ROUNDS}: {job_s * 1000:.0f} ms")
    print(f"Ratio: {job_s / bare_s:.2f} (target: at most {TARGET})")
    return job_s / bare_s <= TARGET


if __name__ == "__main__":
    sys.exit(not asyncio.run(main()))
