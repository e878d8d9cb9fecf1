"""`cerebrum fork`."""

import asyncio

import pytest

from cerebrum.errors import InputError
from cerebrum.jobs.client import connect
from cerebrum.jobs.fork import ForkOptions, start_fork
from cerebrum.jobs.loader import load_bundle_file
from cerebrum.payloads.job import Fork, JobInput
from tests.support.engine import unique

FLOW = """
    levels:
      - {id: one, prompt: "{{ prompt }} one"}
      - {id: put, kind: tool, tool: write_file, args: {path: a, content: "{{ output }}"}}
      - {id: early, kind: human_approval}
      - id: two
        prompt: "{{ prompt }} two {{ levels.one.output }} {{ workspace.files }}"
        on_fail: abort
        verifiers: [{name: contains, params: {word: WORD}}]
      - {id: late, kind: human_approval}
"""


async def fork(engine, job, level, folder=None, file=None):
    name = unique("f")
    forking = ForkOptions(Fork(job_id=job.id, level=level), folder or engine.scenarios, file)
    async with connect(engine.stack.env) as client:
        await start_fork(client, name, forking)
    return engine.job(name)


async def failed_job(engine, **fields):
    marker, scenario = engine.script("first", "ok"), engine.write(FLOW)
    job = await engine.start_raw(scenario, {"prompt": marker, "tenant": "acme", **fields})
    await job.gates()
    await job.signal("approve")
    assert (await job.ended()).code == "verifier_failed"
    return marker, scenario, job


async def test_a_fork_pays_only_from_its_level_on(engine):
    marker, scenario, job = await failed_job(engine, budget={"max_cost_usd": 0.25})
    engine.write(FLOW.replace("WORD", "ok"), scenario)

    done = await asyncio.to_thread(engine.home.cli, "fork", job.id, "--from", "two", "--detach")
    assert f"{job.id} was limited to $0.2500" in done.stderr
    name = done.stdout.strip()
    forked = engine.job(name)
    assert await forked.gates() == ["late"]
    await forked.signal("approve")

    assert (await forked.ended()).output == "ok"
    assert [call.prompt.split()[1] for call in engine.calls(marker)] == ["one", "two", "two"]
    assert engine.calls(marker)[2].prompt == engine.calls(marker)[1].prompt
    assert forked.result["tokens"] == sum(engine.calls(marker)[2].billed)
    assert await forked.files() == {"a": "first"}
    assert forked.result["workspace"]["branch"] == f"cerebrum/{name}"
    assert [e["reused"] for e in forked.data("level_finished")] == [True] * 3 + [False] * 2
    assert forked.data("scenario_started")[0]["tenant"] == "acme"

    again = await fork(engine, forked, "early")
    assert await again.gates() == ["early"]
    await again.signal("reject")
    assert (await again.ended()).result["tokens"] == 0
    with pytest.raises(InputError, match="'early' was rejected"):
        await fork(engine, again, "two")


async def test_what_cannot_be_reused_is_refused_by_name(engine):
    _, scenario, job = await failed_job(engine)
    added = FLOW.replace("  - id: two", "  - {id: extra, kind: human_approval}\n      - id: two")

    for text, level, named in [
        (FLOW.replace("}} one", "}} uno"), "two", "'one'"),
        (added, "two", "'extra'"),
        (FLOW.replace("id: early", "id: soon"), "two", r"'early' \(removed\)"),
        (FLOW, "late", "'two'"),
        (FLOW, "twoo", "two"),
    ]:
        engine.write(text, scenario)
        with pytest.raises(InputError, match=named):
            await fork(engine, job, level)


async def test_an_edge_that_now_leads_elsewhere_stops_the_fork_at_no_cost(engine):
    flow = """
        levels: [{id: a}, {id: gate, kind: human_approval}, {id: b}]
        edges: [{from: a, to: gate, when: "output == '%s'"}, {from: a, to: b}, {from: gate, to: b}]
    """
    marker, scenario = engine.script("ok"), engine.write(flow % "odd")
    job = await (await engine.start_raw(scenario, marker)).ended()
    engine.write(flow % "ok", scenario)

    forked = await (await fork(engine, job, "b")).ended()

    assert (forked.code, len(engine.calls(marker))) == ("fork_refused", 2)
    assert "'gate'" in forked.message


async def test_an_over_budget_job_is_forked_past_its_retries_and_fan_out(engine):
    marker = engine.script("bad", "good")
    job = await engine.run(
        """
        levels:
          - {id: a, max_output_tokens: 20}
          - {id: check, kind: verify, verifiers: [{name: contains, params: {word: good}}]}
          - {id: all, kind: aggregator, fan_out: [{id: child, max_output_tokens: 20}]}
          - {id: big, prompt: "{{ prompt }} {{ levels.child.output }} {{ 'x' * 5000 }}"}
        """,
        marker,
        budget={"max_tokens": 2000},
    )
    assert (job.code, len(engine.calls(marker))) == ("budget_exceeded", 3)

    forked = await (await fork(engine, job, "big")).ended()

    assert (forked.output, len(engine.calls(marker))) == ("good", 4)
    assert forked.level("a")["attempts"] == 2


async def test_an_edge_that_reads_the_budget_goes_as_it_did_for_the_job(engine):
    job = await engine.run(
        """
        levels: [{id: a}, {id: gate, kind: human_approval}, {id: b}]
        edges: [{from: a, to: b, when: "budget.tokens > 0"}, {from: a, to: gate}]
        """
    )

    forked = await (await fork(engine, job, "b")).ended()

    assert (forked.output, forked.path) == ("ok", ["a", "b"])


async def test_a_fork_finds_todays_scenario_or_asks_for_it(engine, tmp_path):
    name, file, moved = unique("s"), tmp_path / "flow.yaml", tmp_path / "moved"
    head = f"id: {name}\nversion: 1.0.0\nlevels: [{{id: a}}, "
    file.write_text(head + "{id: old}]")
    async with connect(engine.stack.env) as client:
        await client.start(name, name, JobInput(prompt="hi"), load_bundle_file(file, None))
    job = await engine.job(name).ended()

    (other := tmp_path / "flow_v2.yaml").write_text(head + "{id: new}]")
    with pytest.raises(InputError, match=r"Several files.*--scenario"):
        await fork(engine, job, "new")
    assert (await (await fork(engine, job, "new", file=other)).ended()).path == ["a", "new"]

    moved.mkdir()
    other.rename(moved / "flow.yaml")
    with pytest.raises(InputError, match=r"no level 'old'"):
        await fork(engine, job, "old", folder=moved)

    file.unlink()
    with pytest.raises(InputError, match=r"unknown scenario.*--scenario"):
        await fork(engine, job, "new")
