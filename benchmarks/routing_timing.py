"""How fast routing is: beside its peer, during a training, and with a large registry."""

import asyncio
import statistics
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from itertools import cycle
from pathlib import Path

from benchmarks.routing_rig import TIMED, Peer, Rig, by_label, holds, records, requests
from cerebrum.payloads.activities.brain import OPENFANG_QUEUE
from cerebrum.store.temporal_client import connect_temporal
from tests.support.brain import Service

MOST_DURING_TRAINING, MOST_AT_TEN_TIMES = 1.5, 2
HANDOFFS, MOST_PICKUP_S = 3, 1


def timing(stack: Rig, data: Path, peer: Peer) -> bool:
    texts = requests(data)
    _report("semantic-router, in its caller's process", peer.latencies)
    idle = _report("Cerebrum, from another process", ours := _latencies(stack, texts))
    passed = _no_slower("One request", *map(statistics.median, (ours, peer.latencies)))
    file_s, _ = stack.command("route", "--file", data / "validation.jsonl")
    passed &= _no_slower(f"route --file of {len(texts):,}", file_s, peer.batch_s)

    with ThreadPoolExecutor() as pool:
        learning = pool.submit(stack.command, "learn", "--file", data / "train.jsonl")
        latencies = _latencies(stack, texts, lambda _: not learning.done())
    busy = _report(f"During a training of {learning.result()[0]:.0f} s", latencies)
    passed &= _within("during training", busy / idle, MOST_DURING_TRAINING)
    stack.command("learn", "--use", 0)

    train = by_label(records(data / "train.jsonl"))
    stack.register({f"{name}_{n}": own[n::10] for name, own in train.items() for n in range(10)})
    first_s, _ = stack.command("route", "warm up")
    name = f"At {10 * len(train):,} capabilities (the first request took {first_s:.0f} s)"
    large = _report(name, _latencies(stack, texts))
    passed &= _within("at ten times the capabilities", large / idle, MOST_AT_TEN_TIMES)
    return passed


def pickup(stack: Rig) -> bool:
    """Time a handoff, from queueing it to storing the answer of an instant agent."""
    with Service() as openfang:
        openfang.answers["/"] = (200, {"response": "done"})
        check = {"name": "regex", "params": {"pattern": "done"}}
        target = {"kind": "openfang", "url": openfang.url, "agent": str(uuid.uuid4())}
        target["handoff"] = {"limits": {}, "acceptance_criteria": [check]}
        entry = {"id": "go", "description": "go", "patterns": ["go"], "confirm": False}
        stack.offer([entry | {"target": target}])
        jobs = [stack.command("ask", "go")[1][0]["job_id"] for _ in range(HANDOFFS)]
    times = [asyncio.run(_handoff_s(stack, job)) for job in jobs]
    figures = f"median {statistics.median(times) * 1000:.0f} ms, slowest {max(times) * 1000:.0f} ms"
    return holds(f"An OpenFang handoff: {figures}", max(times) < MOST_PICKUP_S)


async def _handoff_s(stack: Rig, job_id: str) -> float:
    client = await connect_temporal(stack.home.stack().env)
    events = (await client.get_workflow_handle(job_id).fetch_history()).events
    (queued,) = (
        event
        for event in events
        if event.activity_task_scheduled_event_attributes.task_queue.name == OPENFANG_QUEUE
    )
    (done,) = (
        event
        for event in events
        if event.activity_task_completed_event_attributes.scheduled_event_id == queued.event_id
    )
    return (done.event_time - queued.event_time).total_seconds()


def _no_slower(what: str, ours: float, theirs: float) -> bool:
    times = f"{ours * 1000:,.1f} ms, semantic-router {theirs * 1000:,.1f} ms"
    return holds(f"{what}: {times}", ours <= theirs)


def _within(when: str, ratio: float, most: float) -> bool:
    return holds(f"p95 {when}: {ratio:.2f} times idle (at most {most})", ratio <= most)


def _latencies(
    stack: Rig, texts: list[str], going: Callable[[int], bool] = lambda count: count < TIMED
) -> list[float]:
    async def measure() -> list[float]:
        latencies = []
        async with aclosing(stack.client()) as client:
            for text in cycle(texts):
                if not going(len(latencies)):
                    break
                began = time.perf_counter()
                (decision,) = await client.route([text])
                latencies.append(time.perf_counter() - began)
                assert decision.candidates, decision
        return latencies

    return asyncio.run(measure())


def _report(name: str, latencies: list[float]) -> float:
    p95 = statistics.quantiles(latencies, n=20)[-1]
    print(f"{name}: median {statistics.median(latencies) * 1000:.1f} ms, p95 {p95 * 1000:.1f} ms")
    return p95
