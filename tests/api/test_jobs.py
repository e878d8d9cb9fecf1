"""Starting, listing and reading jobs over HTTP."""

import asyncio
import json
from urllib.parse import quote

import pytest

from cerebrum import AsyncCerebrumClient
from cerebrum.errors import InputError
from cerebrum.jobs.repo_hosts import check_repo
from cerebrum.jobs.submit import Submission
from cerebrum.payloads.job import Project
from tests.support.api import ANSWER, GATED, error_of, served
from tests.support.engine import model, unique
from tests.support.provider import Answer
from tests.support.quick_stack import refusing_address

TYPED = "inputs: {type: object, properties: {n: {type: integer, default: 3}}}\nlevels: [{id: say}]"


async def test_a_job_is_readable_at_once_and_its_large_values_are_fetched(api, engine, ana):
    prompt, answer = engine.script("é" * 17_000) + "é" * 17_000, "é" * 17_000
    engine.configure([model("acme:small", max_output_tokens=8_000)])
    job_id = f"{unique()}/50% ?#"
    started = await ana.post("/v1/jobs", scenario=engine.write(TYPED), prompt=prompt, job_id=job_id)
    path = started.headers["Location"]

    assert (await ana.get(path))["job_id"] == job_id
    assert (await ana.reaches(quote(job_id, safe=""), "succeeded"))["output"] == answer
    asked = await ana.get(f"{path}/input")
    assert (asked["prompt"], asked["inputs"]) == (prompt, {"n": 3})
    ref = engine.job(job_id).data("level_finished")[0]["output_ref"]
    assert await ana.get(f"{path}/values/{ref}") == answer
    assert (await ana.get("/v1/costs"))["total"]["calls"] == 1

    stranger = await api.user()
    theirs = await stranger.start(engine.write(GATED))
    assert (await stranger.request("GET", f"/v1/jobs/{theirs}/values/{ref}")).status_code == 404
    assert (await stranger.get("/v1/costs"))["total"]["calls"] == 0
    await stranger.post(f"/v1/jobs/{theirs}/cancel")
    await stranger.reaches(theirs, "cancelled")


async def test_an_idempotency_key_starts_one_job_in_each_tenant(api, engine, ana):
    key, job = {"Idempotency-Key": "k"}, {"scenario": engine.write(ANSWER), "prompt": "hi"}

    replies = await asyncio.gather(*(ana.post("/v1/jobs", key, **job) for _ in range(6)))
    (job_id,) = {reply.json()["job_id"] for reply in replies}
    await ana.reaches(job_id, "succeeded")
    elsewhere = await (await api.user()).post("/v1/jobs", key, **job)
    await engine.job(elsewhere.json()["job_id"]).ended()
    (engine.scenarios / f"{job['scenario']}.yaml").unlink()
    late = await ana.post("/v1/jobs", key, prompt="hi", scenario=job["scenario"])
    changed = await ana.post("/v1/jobs", key, **job | {"prompt": "other"})

    assert elsewhere.json()["job_id"] != job_id
    assert (late.json()["job_id"], late.headers["Idempotent-Replayed"]) == (job_id, "true")
    assert error_of(changed) == (409, "idempotency_key_reused")
    assert len((await ana.get("/v1/jobs"))["items"]) == 1


async def test_a_used_id_is_refused_and_does_not_use_up_the_key(api, engine, ana):
    scenario, key = engine.write(ANSWER), {"Idempotency-Key": "k"}
    job_id = await (await api.user()).start(scenario)

    for headers in ({}, key):
        reply = await ana.post("/v1/jobs", headers, scenario=scenario, prompt="x", job_id=job_id)
        assert error_of(reply) == (409, "job_id_taken")
    assert (await ana.post("/v1/jobs", key, scenario=scenario, prompt="x")).status_code == 201


async def test_a_fork_reuses_earlier_levels_unless_its_repository_is_out_of_bounds(engine, ana):
    scenario, prompt = engine.write("levels: [{id: a}, {id: b}]"), engine.script("ok")
    job_id = await ana.start(scenario, prompt)
    await ana.reaches(job_id, "succeeded")
    path = f"/v1/jobs/{job_id}/fork"

    await ana.reaches((await ana.post(path, level="b")).json()["job_id"], "succeeded")

    assert len(engine.calls(prompt)) == 3
    assert error_of(await ana.post(path, level="c")) == (422, "fork_refused")
    assert error_of(await ana.post(path, level="b", job_id=job_id)) == (409, "job_id_taken")
    project = {"repo": str(engine.scenarios)}
    local = await engine.run("levels: [{id: a}]", tenant=ana.tenant, project=project)
    reply = await ana.post(f"/v1/jobs/{local.id}/fork", level="a")
    assert error_of(reply) == (403, "repo_not_allowed")


async def test_a_retry_resumes_a_failed_job_of_the_same_tenant(api, engine, ana):
    prompt = engine.script("ok", Answer(status=400), "done")
    job_id = await ana.start(engine.write("levels: [{id: a}, {id: b}]"), prompt)
    await ana.reaches(job_id, "failed")

    async with AsyncCerebrumClient(api.url, ana.secret) as client:
        result = await client.wait((await client.retry(job_id)).job_id)

    assert (result.output, len(engine.calls(prompt))) == ("done", 3)
    rows = {row["job_id"]: row for row in (await ana.get("/v1/jobs"))["items"]}
    assert (rows[job_id]["retried_by"], rows[result.job_id]["retry_of"]) == (result.job_id, job_id)
    assert error_of(await ana.post(f"/v1/jobs/{result.job_id}/retry")) == (422, "retry_refused")
    project = {"repo": str(engine.scenarios)}
    local = await engine.run("levels: [{id: a}]", tenant=ana.tenant, project=project)
    assert error_of(await ana.post(f"/v1/jobs/{local.id}/retry")) == (403, "repo_not_allowed")
    others = await engine.run("levels: [{id: a}]", engine.script(Answer(status=400)))
    assert error_of(await ana.post(f"/v1/jobs/{others.id}/retry")) == (404, "unknown_job")


async def test_bad_input_is_refused_before_anything_starts(engine, ana):
    scenario = engine.write(TYPED)
    fields = [
        ({"tenant": "default"}, 403, "tenant"),
        ({"bundle_ref": "a"}, 422, "bundle_ref"),
        ({"fork": {"job_id": "a", "level": "b"}}, 422, "fork"),
        ({"input_ref": "a"}, 422, "input_ref"),
        ({"scenario": str(engine.scenarios / f"{scenario}.yaml")}, 422, "scenario"),
        ({"scenario": "no_such"}, 422, "no_such"),
        ({"inputs": {"n": "x"}}, 422, "schema"),
        ({"inputs": {"a": ["", "\x00"]}}, 422, "a[1]"),
        ({"inputs": {"\ud800": 1}}, 422, "inputs"),
        ({"prompt": None}, 422, "`prompt` is missing"),
        ({"budget": {"max_cost_usd": 10**400}}, 422, "max_cost_usd"),
        ({"budget": {"max_cost_usd": float("nan")}}, 422, "NaN"),
        ({"job_id": "a:b"}, 422, "job_id"),
        ({"job_id": ""}, 422, "id"),
        ({"project": {"repo": str(engine.scenarios)}}, 403, "project.repo"),
        ({"project": {"repo": "https://git.invalid/a"}}, 403, "repo_hosts"),
        ({"project": {"scaffold": "../x"}}, 422, "scaffold"),
    ]
    cases = [(json.dumps({"scenario": scenario, "prompt": "x"} | f), *rest) for f, *rest in fields]
    cases += [(raw, 400, "JSON") for raw in ("{", "[" * 100_000, b"\xff{", "9" * 5_000)]

    for content, status, word in [*cases, ("[]", 422, "body"), ("", 422, "body")]:
        reply = await ana.request("POST", "/v1/jobs", content=content)
        assert reply.status_code == status, reply.text
        assert word in reply.json()["error"]["message"]
    for query in ("cursor=x", "limit=0", "status=x", "scenario=%00", "since=0001-01-01T00:00%2B09"):
        assert (await ana.request("GET", f"/v1/jobs?{query}")).status_code == 422, query
    assert (await ana.get("/v1/jobs"))["items"] == []


@pytest.mark.parametrize(
    ("repo", "allowed"),
    [
        ("https://git.example/team/app.git", True),
        ("ssh://git@A.Corp.Example:2222/app", True),
        ("git@git.example:team/app.git", True),
        ("https://git.example.other.example/app", False),
        ("https://git.example@other.example/app", False),
        ("https://other.example\\@git.example/app", False),
        ("https://other.example#@git.example/app", False),
        ("https://ana:secret@git.example/app", False),
        ("https://secret@git.example/app", False),
        ("git@git.example:a/../../app", False),
        ("file://git.example/srv/app", False),
        ("ext::git.example/app", False),
        ("git.example/app", False),
        ("https://git.example/app\n", False),
        ("", False),
    ],
)
def test_a_repository_must_be_remote_and_on_an_allowed_host(repo, allowed):
    try:
        check_repo(repo, ["git.example", "*.corp.example"])
    except InputError:
        assert not allowed
    else:
        assert allowed


def test_the_scenario_defaults_by_whether_there_is_a_project():
    assert Submission(prompt="x").scenario_id == "brain"
    assert Submission(prompt="x", project=Project()).scenario_id == "code_build"


async def test_pages_hold_each_job_once_even_when_they_began_together(engine, ana):
    rows = engine.sql(
        """INSERT INTO jobs (job_id, root_id, root_run, path, tenant, scenario_id, scenario, status,
                             started_at, ended_at)
           SELECT %s || n, '', '', '', %s, 's' || n %% 2, '{"id": "s"}',
                  (ARRAY['failed', 'succeeded', 'rejected'])[n %% 3 + 1],
                  '2020-01-01Z'::timestamptz + n / 10 * interval '1 day', now()
           FROM generate_series(10, 39) n RETURNING job_id""",
        *[ana.tenant] * 2,
    )

    async def listed(cursor="", **filters):
        found = await ana.get("/v1/jobs", limit=4, cursor=cursor, **filters)
        rest = await listed(found["next_cursor"], **filters) if found["next_cursor"] else []
        return [int(job["job_id"][-2:]) for job in found["items"]] + rest

    try:
        assert await listed() == list(range(39, 9, -1))
        assert await listed(status="failed", scenario="s0") == [36, 30, 24, 18, 12]
        assert await listed(since="2020-01-03", until="2020-01-04") == list(range(29, 19, -1))
    finally:
        gone = engine.sql("DELETE FROM jobs WHERE tenant = %s RETURNING job_id", ana.tenant)
        assert len(gone) == len(rows)


async def test_scenarios_are_listed_with_their_inputs(engine, ana):
    good, broken = engine.write(TYPED), engine.write("levels: 3")

    found = {each["id"]: each for each in (await ana.get("/v1/scenarios"))["items"]}
    (engine.scenarios / f"{broken}.yaml").unlink()

    assert found[good]["inputs"]["properties"]["n"]["default"] == 3
    assert broken not in found


async def test_with_temporal_down_a_start_gets_503_and_reads_still_work(engine, ana):
    key, job = {"Idempotency-Key": "k"}, {"scenario": engine.write(ANSWER), "prompt": "hi"}
    with refusing_address() as address:
        async with served(engine, TEMPORAL_ADDRESS=address) as api:
            user = await api.user(tenant=ana.tenant)
            reply = await user.post("/v1/jobs", key, **job)

            assert error_of(reply) == (503, "service_unreachable")
            assert (await api.http.get("/ready")).status_code == 503
            assert (await user.get("/v1/jobs"))["items"] == []
    await ana.reaches((await ana.post("/v1/jobs", key, **job)).json()["job_id"], "succeeded")
