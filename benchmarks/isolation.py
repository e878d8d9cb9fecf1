"""Whether one job can hold up the others: the event loop's longest pause, and cancelling."""

import asyncio
import gc
import json
import socket
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from subprocess import DEVNULL
from tempfile import TemporaryDirectory
from typing import Any

import httpx2

from benchmarks.rig import Rig, rig
from benchmarks.timing import Line, compared
from cerebrum.jobs.client import connect
from cerebrum.payloads.job import JobInput
from tests.support.engine import unique
from tests.support.stack import until

_PAUSE_S = 1
_CANCEL_S = 5
_ROOM = "budget: {max_tokens: 100000000000, max_cost_usd: 9}\n"
_MIB = 1024 * 1024


@dataclass(frozen=True)
class _Input:
    body: str
    prompt: str = "hello"
    inputs: dict[str, Any] = field(default_factory=dict)


def _each(child: str, more: str = "") -> str:
    return (
        f"{_ROOM}levels: [{{id: all, kind: aggregator, for_each: inputs.items, "
        f"max_parallel: 200, fan_out: [{child}]}}{more}]"
    )


def _large_inputs(on: Rig) -> dict[str, _Input]:
    inner = on.engine.write(f"{_ROOM}levels: [{{id: a}}]")
    sub_job = f"{_ROOM}levels: [{{id: sub, kind: scenario, scenario: {inner}}}]"
    rows = [{"id": n, "name": f"row {n}", "tags": ["a", "b"]} for n in range(1_000_000)]
    reads = (
        f'{_ROOM}levels: [{{id: a, prompt: "{{{{ inputs.rows | length }}}}"}}]\noutput: inputs.rows'
    )
    test = " && ".join(["inputs.a == inputs.b"] * 150)
    edges = json.dumps(
        [{"from": "a", "to": "end", "when": f"!({test})"}] * 5 + [{"from": "a", "to": "end"}]
    )
    unused = "".join(f", {{id: l{n}}}" for n in range(990))
    many_levels = _each(f"{{id: s, kind: scenario, scenario: {inner}}}", unused)
    return {
        "a prompt of near-JSON, to a sub-job": _Input(sub_job, '"verdict" ' + "['a'] " * 1_300_000),
        "a 16 MiB prompt, to a sub-job": _Input(sub_job, "é" * (8 * _MIB)),
        "50 MB of rows, in and out": _Input(reads, inputs={"rows": rows}),
        "long conditions on long lists": _Input(
            f"levels: [{{id: a}}]\nedges: {edges}", inputs={"a": [0] * 7000, "b": [0] * 7000}
        ),
        "a 2 MiB template, 200 items": _Input(
            _each(f"{{id: a, prompt: {'x' * 2 * _MIB}}}"), inputs={"items": [0] * 200}
        ),
        "1,000 levels, 200 sub-jobs": _Input(
            many_levels + "\nedges: [{from: all, to: end}, {from: all, to: l0}]",
            inputs={"items": [0] * 200},
        ),
    }


async def pauses() -> AsyncIterator[Line]:
    """/health is answered on the event loop, so the slowest answer is the loop's longest pause."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    async with rig() as on, httpx2.AsyncClient(trust_env=False, timeout=60) as http:
        with TemporaryDirectory() as home:
            async with on.engine.another_worker(home, DEVNULL, CEREBRUM_METRICS_PORT=port):
                await on.job("levels: [{id: a}]", calls=1)()
                inputs = _large_inputs(on)
                gc.freeze()  # Or this process's own collections of them would be timed.
                for name, job_input in inputs.items():
                    job, longest = on.engine.job(await _start(on, job_input)), 0.0
                    while not on.engine.sql(
                        "SELECT FROM jobs WHERE job_id = %s AND result IS NOT NULL", job.id
                    ):
                        for _ in range(10):
                            began = time.perf_counter()
                            await http.get(f"http://127.0.0.1:{port}/health")
                            longest = max(longest, time.perf_counter() - began)
                            await asyncio.sleep(0.02)
                    result = (await job.ended()).result
                    assert result["status"] == "succeeded", result["error"]
                    yield compared(f"Pause: {name}", longest, _PAUSE_S, at_most=1)


async def cancelling() -> AsyncIterator[Line]:
    async with rig() as on:
        slow = '{id: a, prompt: "wait=120 {{ item }}"}'
        inner = on.engine.write('levels: [{id: a, prompt: "wait=120"}]')
        sub_job = f"{{id: s, kind: scenario, scenario: {inner}}}"
        for name, child, jobs, items, in_flight in (
            ("five jobs of 200 calls", slow, 5, 200, 1000),
            ("one job of 1,000 calls", slow, 1, 1000, 200),
            ("one job of 200 sub-jobs", sub_job, 1, 200, 200),
        ):
            job_input = _Input(_each(child), inputs={"items": list(range(items))})
            ids = [await _start(on, job_input) for _ in range(jobs)]
            seconds, later = await _cancel(on, ids, in_flight)
            yield compared(f"Cancel {name}", seconds, _CANCEL_S, at_most=1)
            work = "  requests sent after that, over all requests"
            yield Line(work, f"{later}", later / in_flight, at_most=0)


async def _cancel(on: Rig, ids: list[str], in_flight: int) -> tuple[float, int]:
    """Cancel the jobs. Return how long they take to end, and how many more requests they send."""

    def sent() -> int:
        query = "SELECT FROM calls JOIN jobs USING (job_id) WHERE root_id = ANY(%s)"
        return len(on.engine.sql(query, ids))

    await until(lambda: sent() >= in_flight)
    await asyncio.sleep(5)  # So that every call has begun to heartbeat.
    jobs, before, began = [on.engine.job(job_id) for job_id in ids], sent(), time.perf_counter()
    await asyncio.gather(*(job.handle.cancel() for job in jobs))
    await asyncio.gather(*(job.handle.result() for job in jobs), return_exceptions=True)
    seconds = time.perf_counter() - began
    assert all(job.data("final")[0]["status"] == "cancelled" for job in jobs)
    await asyncio.sleep(_CANCEL_S)
    return seconds, sent() - before


async def _start(on: Rig, job_input: _Input) -> str:
    job_id = unique("j")
    async with connect(on.engine.stack.env) as client:
        body = JobInput(prompt=job_input.prompt, inputs=job_input.inputs)
        await client.start(job_id, on.engine.write(job_input.body), body)
    return job_id
