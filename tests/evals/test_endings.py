"""Replaying jobs whose outcome depended on timing or on an outside service."""

import json

import pytest

from tests.support import mcp_server
from tests.support.engine import unique
from tests.support.projects import calls
from tests.support.provider import Answer
from tests.support.stack import until
from tests.support.vercel import Vercel

pytestmark = pytest.mark.slow


async def test_the_money_goes_to_the_children_that_got_it(author):
    flow = """
        levels:
          - id: all
            kind: aggregator
            for_each: inputs.items
            fan_out: [{id: c, prompt: "{{ prompt }}", max_output_tokens: 100}]
    """
    given = {"inputs": {"items": [1] * 8}, "budget": {"max_cost_usd": 0.0012}}
    fixture = await author.record(await author.start(flow, Answer("w" * 380), **given))
    assert fixture["expected"]["status"] == "budget_exceeded"

    sends = list(fixture["cassette"]["calls"].values())
    for items in (range(8), reversed(range(8))):
        paths = (f"all.1.1/c[{item}].1.1" for item in items)
        fixture["cassette"]["calls"] = dict(zip(paths, sends, strict=False))
        author.golden.write_text(json.dumps(fixture))
        assert (await author.eval())["passed"]


async def test_a_job_cancelled_in_its_last_verifier_replays(author, tmp_path):
    flow = f"""
        levels:
          - {{id: a}}
          - id: b
            kind: verify
            verifiers: [{{name: until_file, params: {{path: {tmp_path}/go}}}}]
    """
    job = await author.start(flow, "ok")
    await until(lambda: job.events("verifier_started"))
    await job.handle.cancel()
    assert (await author.record(job))["expected"]["status"] == "cancelled"
    (tmp_path / "go").touch()
    assert (await author.eval())["passed"]

    author.edit(
        "levels:", "edges: [{from: a, to: end, when: 'attempts == 1'}, {from: a, to: b}]\nlevels:"
    )
    assert "is now succeeded" in await author.problems()


async def test_a_commands_figures_may_differ(author):
    flow = "levels: [{id: a, tools: [run_command]}]"
    job = await author.start(flow, calls("run_command", command="date; date +%N"), "ok")
    await author.record(job, "--skip-scan")

    assert (await author.eval())["passed"]


async def test_no_mcp_server_is_called_again(author, engine, tmp_path):
    tools, log = engine.config / "tools.yaml", tmp_path / "log"
    tools.write_text(json.dumps({"mcp_servers": {"small": mcp_server.entry(log)}}))
    flow = "levels: [{id: a, kind: tool, tool: small.note}, {id: b, tools: [small.echo]}]"
    try:
        await author.record(await author.start(flow, calls("small__echo", text="hi"), "ok"))
        assert (await author.eval())["passed"]
    finally:
        tools.unlink()
    assert (await author.eval())["passed"]
    assert log.read_text() == "note\necho\n"


async def test_nothing_is_deployed_again(author, engine):
    flow = """
        levels:
          - {id: put, kind: tool, tool: write_file, args: {path: index.html, content: hi}}
          - {id: check, kind: verify, verifiers: [{name: command, params: {command: "true"}}]}
    """
    with Vercel() as vercel, engine.exporting(**vercel.api_env):
        vercel.states = ["READY"]
        job = await author.start(flow, project={"name": unique(), "deploy": True})
        await job.gates()
        await job.signal("approve")
        assert (await author.record(job, "--skip-scan"))["expected"]["status"] == "succeeded"
        assert (await author.eval())["passed"]
    assert len(vercel.posts) == 1
