"""A tool's service that is down is waited for, where a second call can do no harm."""

import asyncio
import json
from itertools import pairwise

import pytest

from tests.support.mcp_http import HttpServer
from tests.support.projects import calls
from tests.support.provider import Answer
from tests.support.quick_stack import refusing_address
from tests.support.search import PAGE, SearchServer
from tests.support.stack import until

SEARCH = "levels: [{id: a, kind: tool, tool: web_search, args: {query: tides}, %s}]"


@pytest.fixture
def search(engine):
    with SearchServer() as search, engine.exporting(SEARXNG_URL=search.env["SEARXNG_URL"]):
        yield search


@pytest.fixture
def server(engine):
    with HttpServer() as server:
        file = engine.config / "tools.yaml"
        file.write_text(json.dumps({"mcp_servers": {"s": {"url": server.url}}}))
        yield server
        file.unlink()


async def test_a_search_level_waits_and_each_try_has_its_own_path(engine, search):
    well, search.answers["searxng"] = search.answers["searxng"], (503, "down")
    job = await engine.start(SEARCH % "")
    await until(lambda: job.data("outage_wait"))
    assert (await job.status())["waiting_for"] == ["SearXNG is unavailable"]
    search.answers["searxng"] = well

    assert (await job.ended()).output[0]["source"] == PAGE
    paths = engine.sql("SELECT path FROM effects WHERE job_id = %s ORDER BY 1", job.id)
    assert [row["path"] for row in paths][:2] == ["a.1.1", "a.1.1+2"]


async def test_a_retry_does_not_repeat_a_call_that_got_through_on_a_later_try(engine, search):
    well, search.answers["searxng"] = search.answers["searxng"], (503, "down")
    body = (SEARCH % "").replace("}]", "}, {id: b}]")
    job = await engine.start(body, engine.script(Answer(status=400), "done"))
    await until(lambda: job.data("outage_wait"))
    search.answers["searxng"] = well
    await job.ended()
    asked = len(search.asked)
    # A changed level is not taken as done, so its call is looked up.
    engine.write(body.replace("id: a,", "id: a, max_retries: 2,"), job.result["scenario"]["id"])

    result = await asyncio.to_thread(engine.home.json, "retry", job.id)

    assert (result["output"], len(search.asked)) == ("done", asked)


async def test_patience_is_spent_once_and_retries_are_spaced_out(engine, search):
    search.answers["searxng"] = 503, "down"
    job = await engine.run(SEARCH % "patience_s: 1, on_fail: retry, max_retries: 1")

    first, second = (event["error"]["message"] for event in job.data("level_finished"))
    assert "for up to 1 s (patience_s)" in first and "patience_s" not in second
    assert [after.at - before.at for before, after in pairwise(search.asked)][-1] >= 2


async def test_a_service_that_rejects_the_call_is_not_waited_for(engine, search):
    search.answers["searxng"] = 401, "no"
    job = await engine.run(SEARCH % "")

    assert (job.code, len(search.asked)) == ("source_unavailable", 1)


@pytest.mark.parametrize(
    ("tool", "status", "code", "sent"),
    [
        ("note", 503, "outcome_unknown", 1),
        ("note", 529, "outcome_unknown", 1),
        ("note", 429, None, 2),
        ("note", 502, "outcome_unknown", 1),
        ("echo", 502, None, 2),
    ],
)
async def test_a_call_is_repeated_only_if_it_was_turned_away_or_is_safe(
    engine, server, tool, status, code, sent
):
    server.statuses["tools/call"] = [status]
    job = await engine.run(f"levels: [{{id: a, kind: tool, tool: s.{tool}, on_fail: retry}}]")

    assert (job.result["error"] and job.code, server.asked.count("tools/call")) == (code, sent)


async def test_a_loop_waits_for_its_server_to_list_and_to_answer(engine, server):
    server.statuses = {"tools/list": [503, 503], "tools/call": [429]}
    marker = engine.script(calls("s__note"), lambda call: call.results[0])

    assert (await engine.run("levels: [{id: a, tools: [s.note]}]", marker)).output == "noted"


async def test_a_server_that_refuses_connections_is_waited_for(engine, server):
    file = engine.config / "tools.yaml"
    with refusing_address() as nowhere:
        well = file.read_text()
        file.write_text(well.replace(server.url, f"http://{nowhere}"))
        job = await engine.start("levels: [{id: a, kind: tool, tool: s.note}]")
        await until(lambda: job.data("outage_wait"))
        file.write_text(well)

        assert ((await job.ended()).output, server.asked.count("tools/call")) == ("noted", 1)


@pytest.mark.parametrize(("safe", "code", "sent"), [(True, None, 2), (False, "plugin_error", 1)])
async def test_a_plugin_is_waited_for_only_if_it_is_safe_to_repeat(
    engine, server, safe, code, sent
):
    server.statuses["ping"] = [503]
    plugin = engine.scenarios / "plugins" / "pinging.py"
    plugin.write_text(f"""
import urllib.request
from cerebrum import register_tool

@register_tool("ping", safe_to_repeat={safe})
def ping():
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({{}}))
    return direct.open({server.url!r}, b'{{"id": 1, "method": "ping"}}').status
""")
    try:
        job = await engine.run("levels: [{id: a, kind: tool, tool: ping}]")
    finally:
        plugin.unlink()

    assert (job.result["error"] and job.code, len(server.asked)) == (code, sent)
