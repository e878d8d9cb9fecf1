"""The pacing scripts on a real Redis, with a simulated clock, provider and callers."""

import heapq
import itertools
import random

import pytest
from redis.asyncio import Redis

from cerebrum.store.redis.pacing import Pacer
from tests.support.engine import unique
from tests.support.provider_limits import fixed_window, least_seconds, sliding_window, token_bucket

REFUSAL_S = 0.05


async def simulate(engine, admits, items, lanes, answer_s=0.2):
    """Return when the last item was admitted, and the number of 429s."""
    now, order, keys = 0.0, itertools.count(), [unique("cerebrum:traffic:") for _ in range(3)]
    due, waiting, refusals, last = [], items - lanes, 0, 0.0

    def after(seconds, step, caller, detail=None):
        heapq.heappush(due, (now + seconds, next(order), step, caller, detail))

    async def run(script, keys, args):
        return await script(keys=keys, args=[*args, 1e6 + now])

    random.seed(1)
    for lane in range(lanes):
        after(lane / 200, "ask", lane)
    async with Redis.from_url(engine.stack.redis_url) as redis:
        pacing = Pacer(redis, run, clock="local now = tonumber(ARGV[#ARGV])\n")
        while due:
            now, _, step, caller, deadline = heapq.heappop(due)
            if step == "refused":
                await pacing.refused(keys, REFUSAL_S)
                after(1, "ask", caller)
            elif step == "answered":
                await pacing.answered(keys)
                if waiting:
                    waiting -= 1
                    after(0.05, "ask", caller)
            else:
                deadline = deadline or now + 3
                turn = await pacing.take(keys, str(caller), max(0, deadline - now))
                if turn.action == "queued":
                    after(turn.wait_s, "ask", caller, deadline)
                elif turn.action == "later":
                    after(max(1, turn.wait_s), "ask", caller)
                elif admits(now):
                    last = now
                    after(answer_s, "answered", caller)
                else:
                    refusals += 1
                    after(REFUSAL_S, "refused", caller)
    return last, refusals


LIMITS = {
    "fixed window": lambda: fixed_window(120, 60),
    "sliding window": lambda: sliding_window(120, 60),
    "bucket": lambda: token_bucket(120, 60),
    "bucket with no burst": lambda: token_bucket(120, 60, burst=1),
    "slow window": lambda: sliding_window(20, 60),
    "short window": lambda: fixed_window(10, 1),
    "fast bucket": lambda: token_bucket(1200, 60, burst=20),
    "eight calls of 4 s at once": lambda: sliding_window(8, 4),
}


@pytest.mark.parametrize("lanes", [20, pytest.param(200, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "kind",
    [k if k == "bucket with no burst" else pytest.param(k, marks=pytest.mark.slow) for k in LIMITS],
)
async def test_sending_finds_the_limit_with_fewer_refusals_than_items(engine, kind, lanes):
    seconds, refusals = await simulate(engine, LIMITS[kind](), 500, lanes)

    assert seconds <= 1.25 * least_seconds(LIMITS[kind](), 500)
    assert 0 < refusals < 500


async def test_sending_speeds_up_when_the_limit_lifts(engine):
    slow = token_bucket(60, 60, burst=1)
    seconds, _ = await simulate(engine, lambda now: now > 30 or slow(now), 1000, 20)

    assert seconds < 90  # At the old pace it would take 1,000.
