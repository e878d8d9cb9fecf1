"""The cost of durability, compared with bare Temporal, LangGraph and the provider's own time."""

import json
import subprocess
import sys
from collections import Counter
from collections.abc import AsyncIterator

from benchmarks.floor import STEPS
from benchmarks.rig import Rig, chain, rig
from benchmarks.timing import Line, Work, compared, many, medians, timed
from tests.support.engine import unique

FOR_EACH = """
    budget: {max_tokens: 100000000}
    levels:
      - id: all
        kind: aggregator
        for_each: inputs.items
        fan_out: [{id: one, prompt: "{{ prompt }} {{ item }}"}]
"""
_IN_FLIGHT = 50
_BATCH = 100
_HEAVY = {"anthropic", "openai", "qdrant_client", "temporalio"}


async def latency() -> AsyncIterator[Line]:
    async with rig() as on:
        job, other = on.job(chain(STEPS), calls=STEPS), on.peer().work("hello")
        works = job, on.floor(), on.calling_floor(), other
        ours, floor, calling, peer = await medians(*works, rounds=50, warm_up=10)
    yield compared("Five levels, instant provider: to the floor", ours, floor, 1.6)
    yield compared("Five levels, instant provider: to the second floor", ours, calling)
    yield compared("Five levels, instant provider: to the peer", ours, peer)


async def throughput() -> AsyncIterator[Line]:
    async with rig() as on:
        job, other = on.job(chain(STEPS), calls=STEPS), on.peer()
        workflows = job, on.floor(), on.calling_floor()

        def batches(size: int) -> list[Work]:
            theirs = other.work("hello", size, _IN_FLIGHT)
            return [*(many(each, size, _IN_FLIGHT) for each in workflows), theirs]

        await medians(*batches(_IN_FLIGHT), rounds=1)
        ours, *others = (_BATCH / s for s in await medians(*batches(_BATCH), rounds=3))
        used = await _resources_per_job(on, job)
    targets = {"floor": 0.65, "second floor": None, "peer": None}
    for (name, target), rate in zip(targets.items(), others, strict=True):
        work = f"Jobs a second, {_IN_FLIGHT} in flight: to the {name}"
        yield Line(work, f"{ours:.1f} to {rate:.1f}", ours / rate, at_least=target)
    yield Line("What one of those jobs uses", used)


async def _resources_per_job(on: Rig, job: Work) -> str:
    def so_far() -> Counter[str]:
        used = Counter()
        for name in ("worker", "temporal", "postgres", "redis"):
            for process in (on.process(name), *on.process(name).children()):
                used[f"ms of CPU in {name}"] += 1000 * sum(process.cpu_times()[:4])
        (row,) = on.engine.sql(
            """SELECT pg_database_size(current_database()) / 1e3 AS size,
                      pg_current_xact_id()::text AS commits"""
        )
        used["Postgres commits"], used["kB in Postgres"] = int(row["commits"]), float(row["size"])
        return used

    before = so_far()
    await timed(many(job, _BATCH, _IN_FLIGHT))
    each = {name: amount / _BATCH for name, amount in (so_far() - before).items()}
    job_id = on.engine.sql("SELECT job_id FROM jobs LIMIT 1")[0]["job_id"]
    last = (await on.engine.job(job_id).handle.describe()).raw_info
    each["Temporal state transitions"] = last.state_transition_count
    each["kB of history"] = last.history_size_bytes / 1e3
    return ", ".join(f"{amount:.0f} {name}" for name, amount in each.items())


async def slow_provider() -> AsyncIterator[Line]:
    async with rig() as on:
        other = on.peer()
        await medians(on.job(chain(STEPS), calls=STEPS), other.work("hello"), rounds=5)
        works = on.job(chain(STEPS), "wait=2", calls=STEPS), other.work("wait=2")
        ours, peer = await medians(*works, rounds=3)
    yield compared("Five levels, 2 s a call: to the peer", ours, peer, 1.015)


async def over_http() -> AsyncIterator[Line]:
    """From the POST to the `final` event on the job's stream."""
    prompt = "wait=0.3"
    async with rig(api=True) as on, on.http() as http:

        async def ask() -> None:
            given = {"scenario": "quick_qa", "prompt": prompt, "job_id": unique()}
            (await http.post("/v1/jobs", json=given)).raise_for_status()
            async with http.stream("GET", f"/v1/jobs/{given['job_id']}/stream") as stream:
                data = [line async for line in stream.aiter_lines() if line.startswith("data:")]
            assert json.loads(data[-1][5:])["data"]["output"] == {"answer": "ok"}, data[-1]

        async def direct() -> None:
            body = {"model": "small", "messages": [{"role": "user", "content": prompt}]}
            url = f"{on.engine.provider.url}/v1/chat/completions"
            (await http.post(url, json=body)).raise_for_status()

        ours, provider = await medians(ask, direct, rounds=20, warm_up=3)
    yield compared("quick_qa over HTTP: to its 300 ms provider", ours, provider, 1.5)


async def for_each() -> AsyncIterator[Line]:
    async with rig() as on:
        wide, one = (
            on.job(FOR_EACH, "wait=2", calls=count, inputs={"items": list(range(count))})
            for count in (100, 1)
        )
        wide_s, one_s = await medians(wide, one, rounds=5, warm_up=1)
    yield compared("for_each, 2 s a call: 100 items to one", wide_s, one_s, 1.6)


async def imports() -> AsyncIterator[Line]:
    for args in (["--help"], ["validate", "scenarios/code_build.yaml"]):
        command = [sys.executable, "-X", "importtime", "-m", "cerebrum", *args]
        log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        loaded = {line.rpartition("|")[2].strip() for line in log.splitlines()}
        assert "click" in loaded, log
        heavy = sorted(loaded & _HEAVY)
        yield Line(
            f"SDKs, Temporal or Qdrant imported by {args[0]}", " ".join(heavy), len(heavy), 0
        )
