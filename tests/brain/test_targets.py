"""Each target kind from request to reply, and one way in which it fails."""

import json
import uuid

import pytest

from cerebrum.brain.registry.file import read_registry
from cerebrum.errors import InputError
from tests.support import mcp_server
from tests.support.brain import Brain, Service
from tests.support.engine import unique
from tests.support.projects import repository
from tests.support.search import PAGE, SearchServer
from tests.support.stack import until

AGENT = str(uuid.uuid4())
MESSAGE = f"/api/agents/{AGENT}/message"


@pytest.fixture
def brain(engine):
    with Brain(engine) as made:
        yield made


@pytest.fixture
def service():
    with Service() as server:
        yield server


def database(sql, **more):
    return {"kind": "database", "sql": sql, **more}


async def test_sql_binds_arguments_and_sees_only_its_tenant(brain):
    mine = database("SELECT job_id, :x::text AS x, :tenant::text AS t, ':no 5%' AS s FROM jobs")
    brain.offer(mine={"target": mine, "patterns": ["^(?P<tenant>other) (?P<x>.+)"]})
    await brain.ask("other first", tenant="other")

    job = await brain.ask("other '; DROP TABLE jobs; --", tenant=(tenant := unique()))

    row = {"job_id": job.id, "x": "'; DROP TABLE jobs; --", "t": tenant, "s": ":no 5%"}
    assert job.output["reply"] == {"rows": [row], "truncated": False}
    assert job.result["tokens"] == 0


async def test_no_way_of_naming_a_table_or_the_database_shows_another_tenant(brain, engine):
    names = ("public.jobs", '"public" /* . */ . "jobs"', "ONLY PUBLIC.Jobs")
    counts = ", ".join(f"(SELECT count(*) FROM {name})" for name in names)
    sql = rf"""WITH jobs AS (SELECT public.jobs.job_id FROM public.jobs)
        SELECT E'\'' AS quote, 'public.jobs' AS text, ARRAY[{counts}] AS counts,
            (SELECT count(*) FROM public.events WHERE job_id NOT IN (TABLE jobs)) AS others"""
    brain.offer(count=database(sql, url=engine.stack.database_url + "?application_name=other"))
    await brain.ask("count")

    rows = (await brain.reply("count", tenant=unique()))["rows"]

    assert rows == [{"quote": "'", "text": "public.jobs", "counts": [1, 1, 1], "others": 0}]


async def test_sql_runs_under_row_level_security(brain):
    brain.offer(active=database("SELECT row_security_active('events') AS active"))

    assert (await brain.reply("active"))["rows"] == [{"active": True}]


async def test_sql_keeps_to_its_limits(brain):
    brain.offer(
        many=database("SELECT generate_series(1, 100000000) AS n", max_rows=2),
        slow=database("SELECT pg_sleep(60)", timeout_s=0.1),
        write=database("DELETE FROM repeated_steps WHERE false"),
        twice=database("COMMIT; DELETE FROM repeated_steps WHERE false"),
    )
    assert await brain.reply("many") == {"rows": [{"n": 1}, {"n": 2}], "truncated": True}
    assert (await brain.ask("slow")).code == "target_timeout"
    assert "read-only" in (await brain.ask("write")).message
    assert "multiple commands" in (await brain.ask("twice")).message


async def test_sql_that_writes_waits_for_a_person(brain, engine):
    sql = "INSERT INTO repeated_steps VALUES (%(x)s, gen_random_uuid())"
    brain.offer(write=database(sql, read_only=False))
    job = await brain.start(f"write {(mark := unique())}")
    await job.gates()
    assert not engine.sql("SELECT FROM repeated_steps WHERE step = %s", mark)

    await job.signal("approve")

    assert (await job.ended()).output["reply"]["changed"] == 1
    assert engine.sql("SELECT step FROM repeated_steps WHERE step = %s", mark)


async def test_a_function_gets_typed_arguments(brain):
    module = brain.plugin("def inverse(x: float):\n    return 1 / x\n")
    python = {"kind": "python", "read_only": True}
    brain.offer(inv=python | {"function": f"{module}:inverse"}, lost=python | {"function": "no:f"})

    assert await brain.reply("inv 4") == 0.25
    assert "ZeroDivisionError" in (await brain.ask("inv 0")).message
    assert "No module named 'no'" in (await brain.ask("lost")).message


async def test_a_plugin_adds_a_kind(brain):
    kind = unique("kind")
    brain.plugin(
        "from cerebrum import register_target\n"
        f"@register_target({kind!r})\n"
        "def run(call):\n    return call.fields['word'] + call.arguments['x']\n"
    )
    brain.offer(greet={"kind": kind, "word": "hello ", "read_only": True})

    assert await brain.reply("greet you") == "hello you"
    assert "KeyError" in (await brain.ask("greet")).message


async def test_http_keeps_arguments_in_their_place_and_secrets_hidden(brain, engine, service):
    target = {"kind": "http", "url": service.url + "/items/{x}?a=1"}
    brain.offer(get=target | {"headers": {"X-Key": "${SHOP_KEY}"}})
    service.answers = {"/items/bad": (401, "wrong key s3cret-value"), "/items": (200, {"n": 1})}

    with engine.exporting(SHOP_KEY="s3cret-value"):
        assert await brain.reply("get ../@b?a=2") == {"n": 1}
        failed = await brain.ask("get bad")

    assert service.asked[0][:2] == ("GET", "/items/..%2F%40b%3Fa%3D2?a=1")
    assert service.headers["x-key"] == "s3cret-value"
    assert "HTTP 401 wrong key [redacted]" in failed.message


async def test_http_can_use_a_connection(brain, engine, service):
    shop = {"url": service.url + "/items?v=1", "headers": {"X-Key": "${SHOP_KEY}"}}
    (file := engine.config / "tools.yaml").write_text(json.dumps({"connections": {"shop": shop}}))
    brain.offer(get={"kind": "http", "connection": "shop", "path": "/{x}"})
    service.answers = {"/items": (200, {"n": 1})}

    with engine.exporting(SHOP_KEY="s3cret-value"):
        assert await brain.reply("get a/b") == {"n": 1}
    file.unlink()

    assert (service.asked[0][1], service.headers["x-key"]) == ("/items/a%2Fb?v=1", "s3cret-value")


async def test_a_webhook_is_called_only_once_confirmed(brain, service):
    brain.offer(hook={"kind": "n8n", "url": f"{service.url}/webhook/a"})
    service.answers["/webhook"] = (200, [{"ok": True}])

    async def decided(signal):
        job = await brain.start("hook now")
        await job.gates()
        await job.signal(signal)
        return await job.ended()

    assert (await decided("reject")).result["status"] == "rejected"
    assert not service.asked
    job = await decided("approve")
    assert job.output["reply"] == [{"ok": True}]
    sent = {"x": "now", "prompt": "hook now", "tenant": "default", "job_id": job.id}
    assert service.asked == [("POST", "/webhook/a", sent)]
    service.answers.clear()
    assert "HTTP 404" in (await decided("approve")).message


@pytest.mark.slow
async def test_a_crash_never_repeats_a_change(brain, engine, service):
    brain.offer(hook={"target": {"kind": "n8n", "url": service.url}, "confirm": False})
    service.answers["/"] = (None, None)
    job = await brain.start("hook")
    await until(lambda: service.asked)

    engine.home.kill("worker")

    assert (await job.ended()).code == "outcome_unknown"
    assert len(service.asked) == 1


async def test_an_mcp_tool_is_confirmed_unless_it_only_reads(brain, engine):
    mcp = {"kind": "mcp", "server": "small"}
    brain.offer(
        echo={"target": mcp | {"tool": "echo"}, "patterns": ["^echo (?P<text>.+)"]},
        refuse=mcp | {"tool": "refuse"},
    )
    tools = engine.config / "tools.yaml"
    tools.write_text(json.dumps({"mcp_servers": {"small": mcp_server.entry()}}))
    try:
        assert await brain.reply("echo hi") == "hi"
        job = await brain.start("refuse")
        await job.gates()
        await job.signal("approve")
        assert "Bad token" in (await job.ended()).message
    finally:
        tools.unlink()


async def test_a_handoff_is_delivered_only_after_its_checks(brain, engine, service):
    def agent(**handoff):
        target = {"kind": "openfang", "url": service.url, "agent": "scout", "handoff": handoff}
        return {"target": target, "confirm": False}

    criterion = engine.script({"score": 1}, {"score": 0})
    brain.offer(
        scout=agent(limits={"max_tokens": 50}, acceptance_criteria=[criterion]),
        vague=agent(limits={}),
    )
    assert (await brain.ask("vague")).code == "invalid_handoff"
    assert not service.asked

    agents = [{"id": AGENT, "name": "scout"}]
    service.answers = {MESSAGE: (200, {"response": "found"}), "/api/agents": (200, agents)}
    job = await brain.ask("scout ahead")
    assert [(s["status"], s["output"]) for s in job.output["steps"]] == [("delivered", "found")]
    assert '"goal": "scout ahead"' in service.asked[1][2]["message"]
    history = (await job.handle.fetch_history()).events
    queues = [event.activity_task_scheduled_event_attributes.task_queue.name for event in history]
    assert queues.count("cerebrum-openfang") == 1

    assert (await brain.ask("scout again")).code == "verifier_failed"
    for reply in ({"response": ""}, {"response": "found", "output_tokens": 51}):
        service.answers[MESSAGE] = (200, reply)
        assert (await brain.ask("scout again")).code == "not_delivered"


async def test_a_handoffs_verifiers_are_found_before_it_is_queued(brain, engine, service):
    def agent(**criterion):
        handoff = {"limits": {}, "acceptance_criteria": [criterion]}
        target = {"kind": "openfang", "url": service.url, "agent": AGENT, "handoff": handoff}
        return {"target": target, "confirm": False}

    brain.offer(
        typo=agent(name="regx"), judged=agent(name="llm_judge", params={"rubric_ref": "rigor"})
    )
    service.answers[MESSAGE] = (200, {"response": engine.script({"score": 1})})

    assert "Did you mean 'regex'?" in (await brain.ask("typo")).message
    assert not service.asked
    assert (await brain.ask("judged")).output["steps"][0]["status"] == "delivered"


async def test_a_forecast_follows_the_trend_within_intervals(brain):
    sql = "SELECT n, 10 * n + n % 3 AS sales FROM generate_series(1, 30) n"
    brain.offer(
        sales={"kind": "forecast", "sql": sql, "horizon": 2},
        given={"target": {"kind": "forecast"}, "patterns": ["^given (?P<values>.+)"]},
    )

    ahead = (await brain.reply("sales"))["forecast"]

    assert [point["value"] for point in ahead] == pytest.approx([311, 321], abs=3)
    assert all(point["lower"] < point["value"] < point["upper"] for point in ahead)
    assert "has 2" in (await brain.ask("given 1, 2")).message


async def test_a_scenario_runs_as_a_sub_job_and_a_broken_one_fails_alone(brain, engine):
    flow = engine.write("""
        inputs: {properties: {word: {default: and}}}
        levels: [{id: a, prompt: '{{ prompt }} {{ inputs.word }} {{ inputs.x }}'}]
    """)
    brain.offer(
        flow={"target": {"kind": "scenario", "scenario": flow}, "arguments": {"required": ["x"]}},
        gone={"kind": "scenario", "scenario": "x"},
    )
    marker = engine.script("done")

    job = await brain.ask(f"flow {marker}")

    assert job.output["reply"] == "done"
    assert engine.calls(marker)[0].prompt == f"flow {marker} and {marker}"
    assert job.result["tokens"] == sum(engine.calls(marker)[0].billed)
    assert (await brain.ask("gone")).code == "unknown_scenario"


async def test_coding_works_on_the_jobs_project_or_a_new_one(brain, engine, tmp_path):
    flow = engine.write(
        "levels: [{id: a, kind: tool, tool: write_file, args: {path: b, content: c}}]"
    )
    brain.offer(edit={"kind": "coding", "scenario": flow}, build={"kind": "coding"})

    job = await brain.ask("edit", project={"repo": repository(tmp_path, {"a": "1"})})
    fresh = await brain.ask("edit")
    lost = await brain.ask("build", project={"repo": str(tmp_path / "nowhere")})

    assert await job.files() == {"a": "1", "b": "c"}
    assert fresh.result["workspace"]["name"] == fresh.id
    assert "nowhere" in lost.message
    assert engine.sql("SELECT scenario_id FROM jobs WHERE parent_id = %s", lost.id) == [
        {"scenario_id": "code_build"}
    ]


async def test_research_gives_a_brief_within_the_jobs_budget(brain, engine):
    brain.offer(dig={"kind": "research"})
    marker = engine.script({"queries": ["tides"]}, f"The moon pulls ({PAGE}).", {"score": 1})

    with SearchServer() as search, engine.exporting(**search.env):
        assert PAGE in (await brain.reply(f"dig {marker}"))["brief"]
    poor = await brain.ask("dig", budget={"max_tokens": 1})

    assert poor.result["status"] == "budget_exceeded"


async def test_a_models_answer_is_held_to_the_validator(brain, engine):
    target = {"kind": "llm", "prompt": "Say {{ x }}", "system": "Be terse."}
    brain.offer(
        say={"target": target, "validator": {"name": "contains", "params": {"word": "yes"}}}
    )
    marker = engine.script("yes", "no")

    assert await brain.reply(f"say {marker} {{{{ 7*7 }}}}") == "yes"
    failed = await brain.ask(f"say {marker}")

    first = engine.calls(marker)[0]
    assert (first.prompt, first.system) == (f"Say {marker} {{{{ 7*7 }}}}", "Be terse.")
    assert (failed.code, list(failed.result["outputs"])) == ("verifier_failed", ["route"])


@pytest.mark.parametrize(
    ("target", "said"),
    [
        ({"kind": "databse"}, "database"),
        ({"kind": "database"}, "sql"),
        ({"kind": "http", "url": "https://{x}.example.com/"}, "never the host"),
        ({"kind": "http", "url": "https://example.com{x}"}, "never the host"),
        ({"kind": "n8n", "url": "${BASE}{x}"}, "never the host"),
        ({"kind": "http", "url": "${U}", "headers": {"Authorization": "abc"}}, "secret"),
        ({"kind": "coding", "project": {"repo": "https://a:pw@example.com/r"}}, "a password"),
        ({"kind": "coding", "project": "https://a:pw@example.com/r"}, "a password"),
        ({"kind": "mcp", "tool": "echo"}, "server"),
        ({"kind": "llm", "prompt": "{{ x"}, "prompt"),
    ],
)
def test_a_bad_target_is_refused_when_the_registry_is_loaded(tmp_path, target, said):
    entry = {"id": "a", "description": "a", "target": target}
    (file := tmp_path / "c.yaml").write_text(json.dumps({"capabilities": [entry]}))

    with pytest.raises(InputError) as caught:
        read_registry(file)

    assert said in caught.value.message.replace(str(file), "")
    assert ":pw@" not in caught.value.message
