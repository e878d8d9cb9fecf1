"""A batch on a provider that limits requests, without publishing its limit or a Retry-After."""

import time
from functools import partial

from benchmarks.rig import rig
from benchmarks.timing import Line, compared
from tests.support.provider import Provider
from tests.support.provider_limits import (
    Limited,
    fixed_window,
    least_seconds,
    sliding_window,
    token_bucket,
)

ITEMS = 500
PER_MINUTE = 120
_BATCH = """
    levels:
      - id: all
        kind: aggregator
        for_each: inputs.items
        fan_out: [{id: a, max_output_tokens: 100}]
        fan_in: {require: all}
"""


async def _throttled(kind, limit):
    limited = Limited(limit(PER_MINUTE, 60))
    with Provider(record=False) as provider:
        provider.on("", limited)
        async with rig(url=provider.url) as stack:
            batch = stack.job(_BATCH, calls=ITEMS, inputs={"items": list(range(ITEMS))})
            began = time.perf_counter()
            await batch()
            took = time.perf_counter() - began
    least = least_seconds(limit(PER_MINUTE, 60), ITEMS)
    yield compared(f"{ITEMS} items, {kind}, to the least time", took, least, at_most=1.25)
    refusals = limited.refusals
    yield Line("Its refusals, to items", f"{refusals} to {ITEMS}", refusals / ITEMS, 1 - 1 / ITEMS)


fixed = partial(_throttled, "fixed window", fixed_window)
sliding = partial(_throttled, "sliding window", sliding_window)
bucket = partial(_throttled, "token bucket", token_bucket)
