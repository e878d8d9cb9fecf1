"""Print each speed and scale figure beside its target. Exits with 1 if a target is missed."""

import argparse
import asyncio
import signal
import sys

from benchmarks import (
    commands,
    fairness,
    files,
    footprint,
    growth,
    isolation,
    large_store,
    speed,
    throttling,
)

PARTS = {
    "latency": speed.latency,
    "throughput": speed.throughput,
    "slow-provider": speed.slow_provider,
    "http": speed.over_http,
    "for-each": speed.for_each,
    "ten-times": growth.ten_times,
    "files": files.ten_times_the_files,
    "rows": files.ten_times_the_rows,
    "history": files.history,
    "waiting": growth.waiting,
    "commands": commands.warm_commands,
    "imports": speed.imports,
    "memory": footprint.memory,
    "cold-start": footprint.cold_start,
    "long-jobs": growth.long_jobs,
    "stored": large_store.stored,
    "pauses": isolation.pauses,
    "cancelling": isolation.cancelling,
    "fairness": fairness.two_tenants,
    "throttled": throttling.fixed,
    "throttled-sliding": throttling.sliding,
    "throttled-bucket": throttling.bucket,
}
# Four minutes each.
ON_REQUEST = ("throttled-sliding", "throttled-bucket")


async def main(names: list[str]) -> bool:
    print(f"{'Work':<50} {'Ratio':>7}  {'Target':<14}  Medians", flush=True)
    missed = False
    for name in names:
        async for line in PARTS[name]():
            print(line, flush=True)
            missed |= line.missed
    return missed


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}, or all")
    names = parser.parse_args().parts or [name for name in PARTS if name not in ON_REQUEST]
    if unknown := [name for name in names if name not in PARTS]:
        parser.error(f"there is no part '{unknown[0]}'. Use: {', '.join(PARTS)}.")
    # As an interrupt, so that the stacks are taken down.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        sys.exit(asyncio.run(main(names)))
    except KeyboardInterrupt:
        sys.exit("Interrupted.")
