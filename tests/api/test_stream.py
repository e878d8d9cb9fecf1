"""Event streams, and the Python client that reads them."""

import asyncio

import pytest

from cerebrum.api.client import AsyncCerebrumClient, CerebrumClient
from cerebrum.api.routes.stream import _frames
from cerebrum.api.schemas import StreamedToken
from cerebrum.errors import CerebrumError
from cerebrum.payloads.events import Event
from tests.support.api import GATED, error_of, served
from tests.support.quick_stack import refusing_address
from tests.support.stack import until

GATE_THEN_ANSWER = "levels: [{id: ask, kind: human_approval}, {id: say}]"
SLOW_END = """
levels:
  - {id: first, kind: human_approval}
  - {id: second, kind: human_approval}
  - {id: say}
  - {id: last, kind: human_approval}
"""


async def test_a_stream_resumes_at_any_event_with_no_gap_or_repeat(engine, ana):
    job_id = await ana.start(engine.write(GATE_THEN_ANSWER), engine.script("a\nb\u2028c"))
    seen = []

    while not seen or seen[-1]["event"] != "final":
        async with ana.stream(job_id, seen and seen[-1]["id"]) as frames:
            seen.append(await anext(frame async for frame in frames if "id" in frame))
        if seen[-1]["event"] == "approval_requested":
            await ana.post(f"/v1/jobs/{job_id}/decisions", decision="approve")
    async with ana.stream(job_id, seen[-1]["id"]) as frames:
        assert [frame async for frame in frames] == []

    stored = engine.job(job_id).events()
    assert [(int(f["id"]), f["event"]) for f in seen] == [(e["seq"], e["type"]) for e in stored]
    assert seen[-1]["data"]["data"]["output"] == "a\nb\u2028c"
    first = await ana.get(f"/v1/jobs/{job_id}/events", limit=2)
    rest = await ana.get(f"/v1/jobs/{job_id}/events", cursor=first["next_cursor"])
    assert first["items"] + rest["items"] == [frame["data"] for frame in seen]


async def test_a_slow_reader_gets_a_levels_text_before_its_end(api, engine, ana):
    job_id = await ana.start(engine.write(GATE_THEN_ANSWER), engine.script("written live"))
    await ana.reaches(job_id, "waiting")
    frames = _frames(api.backend, ana.token, job_id, 0)
    await anext(frames)

    await ana.post(f"/v1/jobs/{job_id}/decisions", decision="approve")
    await ana.reaches(job_id, "succeeded")
    relayed = "SELECT 1 FROM jobs WHERE job_id = %s AND relayed_seq = event_seq"
    await until(lambda: engine.sql(relayed, job_id))

    names = [frame.event async for frame in frames]
    assert "level_finished" in names[names.index("token") :]


async def test_revoking_a_token_ends_its_stream(api, engine, ana):
    job_id = await ana.start(engine.write(GATED))
    await ana.reaches(job_id, "waiting")

    async with ana.stream(job_id) as frames:
        await anext(frames)
        await api.backend.tokens.revoke(ana.secret)
        assert "final" not in [frame["event"] async for frame in frames]


async def test_open_streams_are_limited_for_each_token(api, engine, ana, monkeypatch):
    monkeypatch.setattr("cerebrum.api.routes.stream.MAX_STREAMS", 1)
    job_id = await ana.start(engine.write(GATED))

    async with ana.stream(job_id) as frames:
        await anext(frames)
        second = await ana.request("GET", f"/v1/jobs/{job_id}/stream")

    assert error_of(second) == (429, "too_many_streams")
    await until(lambda: ana.token.token_id not in api.backend.streams)


async def test_a_stream_needs_no_redis(engine):
    with refusing_address() as address:
        async with served(engine, REDIS_URL=f"redis://{address}") as api:
            user = await api.user()
            async with user.stream(await user.start(engine.write("levels: [{id: a}]"))) as frames:
                assert [frame["event"] async for frame in frames][-1] == "final"


async def test_the_async_client_streams_live_tokens_across_a_restart(engine, ana):
    prompt = engine.script("written live")
    async with served(engine) as api:
        client = AsyncCerebrumClient(api.url, ana.secret)
        job = await client.start(prompt, scenario=engine.write(SLOW_END))
        await client.wait(job.job_id, until_gate=True)
        stream = client.stream(job.job_id)
        items = [await anext(stream)]
        for connection in list(api.server.server_state.connections):
            connection.transport.abort()

    async with served(engine, port=int(api.url.rpartition(":")[2])) as api, client:
        with pytest.raises(TimeoutError):
            await client.wait(job.job_id, timeout_s=0)
        await client.decide(job.job_id, "approve", gate_id="first")
        async for item in stream:
            items.append(item)
            if isinstance(item, Event) and item.type == "approval_requested":
                if item.data["gate_id"] == "second":
                    await client.decide(job.job_id, "approve")
            elif isinstance(item, StreamedToken):
                await client.wait(job.job_id, until_gate=True)
                await client.cancel(job.job_id)

    events = [item.seq for item in items if isinstance(item, Event)]
    assert events == [event["seq"] for event in engine.job(job.job_id).events()]
    assert "written live".startswith(next(i.text for i in items if isinstance(i, StreamedToken)))


async def test_the_sync_client_starts_waits_decides_and_streams(api, engine, ana):
    def use(client):
        job = client.start(engine.script("done"), scenario=engine.write(GATE_THEN_ANSWER))
        (gate,) = client.wait(job.job_id, until_gate=True).gates
        assert client.decide(job.job_id, "approve", gate_id=gate.gate_id).accepted
        assert client.wait(job.job_id).output == "done"
        *_, last = client.stream(job.job_id)
        assert last.type == "final"
        assert list(client.stream(job.job_id, after=last.seq)) == []
        with pytest.raises(CerebrumError, match="ended") as late:
            client.decide(job.job_id, "approve")
        with pytest.raises(CerebrumError) as unknown:
            list(client.stream("absent"))
        assert (late.value.code, unknown.value.code) == ("no_open_gate", "unknown_job")

    with CerebrumClient(api.url, ana.secret) as client:
        await asyncio.to_thread(use, client)


def test_the_client_raises_when_the_server_is_down():
    with (
        refusing_address() as address,
        CerebrumClient(f"http://{address}", "cbr_x", retry_s=0) as client,
        pytest.raises(CerebrumError, match="did not answer"),
    ):
        client.get("j")
