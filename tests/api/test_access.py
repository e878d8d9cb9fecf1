"""Who may do what: tokens, tenants, roles and limits."""

import asyncio
import re
from datetime import timedelta

import pytest

from cerebrum.api.app import PAGE_MODULES, ROUTE_MODULES
from cerebrum.api.middleware.rate_limiter import RequestLimiter
from tests.support.api import GATED, error_of, served
from tests.support.engine import unique
from tests.support.quick_stack import refusing_address

ROUTES = [
    (method, route.path)
    for module in (*ROUTE_MODULES, *PAGE_MODULES)
    for route in module.router.routes
    for method in route.methods
    if route.path.startswith(("/v1/", "/openapi"))
]
JOB_ROUTES = [(method, path) for method, path in ROUTES if "{job_id}" in path]
SUB_JOB = "levels: [{{id: inner, kind: scenario, scenario: {}}}]"


def fill_path(path, job_id):
    return re.sub(r"{.*?}", "x", path.replace("{job_id}", job_id))


async def test_every_route_but_health_needs_a_valid_token(api):
    revoked, expired = await api.user(), await api.user(lifetime=timedelta(seconds=-1))
    await api.backend.tokens.revoke(revoked.token.token_id)
    wrong = [{}, {"Authorization": "Bearer"}, {"Authorization": b"Bearer \xff"}]

    assert len(ROUTES) > 15
    for method, path in [*ROUTES, ("GET", "/docs"), ("GET", "/health/../v1/jobs")]:
        for headers in (*wrong, revoked.headers, expired.headers):
            reply = await api.http.request(
                method, fill_path(path, "j"), headers=headers, content="{"
            )
            assert error_of(reply) == (401, "unauthenticated"), path
    assert (await api.http.get("/health")).json()["status"] == "ok"
    ready = (await api.http.get("/ready")).json()
    assert ready["services"] == {"postgres": True, "temporal": True, "redis": True}


async def test_a_tokens_secret_is_not_stored(engine, ana):
    (row,) = engine.sql("SELECT tokens::text FROM tokens WHERE tenant = %s", ana.tenant)

    assert ana.secret[4:] not in row["tokens"]
    assert ana.secret.encode().hex() not in row["tokens"]
    assert (await ana.get("/v1/me"))["roles"] == ["lead"]


async def test_another_tenants_job_looks_like_no_job_on_every_route(api, engine, ana):
    job_id = await ana.start(engine.write(GATED))
    await ana.reaches(job_id, "waiting")
    stranger, body = await api.user("lead", "admin"), {"decision": "approve"}

    for method, path in JOB_ROUTES:
        theirs = await stranger.request(method, fill_path(path, job_id), json=body)
        absent = await stranger.request(method, fill_path(path, "absent"), json=body)
        assert error_of(theirs) == (404, "unknown_job"), path
        assert theirs.text.replace(job_id, "absent") == absent.text
    assert (await stranger.get("/v1/jobs", tenant=ana.tenant))["items"] == []
    assert (await stranger.get("/v1/approvals", job_id=job_id))["items"] == []
    assert (await ana.get(f"/v1/jobs/{job_id}"))["status"] == "waiting"


async def test_no_route_reveals_the_password_of_an_operators_repository(api, engine, ana):
    password = unique("pw")
    with refusing_address() as address:
        project = {"repo": f"http://ana:{password}@{address}/app.git"}
        job = await engine.run(GATED, tenant=ana.tenant, project=project)

    replies = [await ana.post(f"/v1/jobs/{job.id}/fork", level="ask")]
    replies += [await ana.request("GET", fill_path(p, job.id)) for m, p in ROUTES if m == "GET"]

    assert f"***@{address}" in job.message
    assert password not in "".join(reply.text for reply in replies)
    assert password not in str(await api.backend.queries.input(job.id))


@pytest.mark.parametrize("through", ["", ":inner"], ids=["root", "sub-job"])
async def test_only_the_gates_role_decides_and_the_owner_is_named(api, engine, ana, through):
    root = await ana.start(engine.write(SUB_JOB.format(engine.write(GATED))))
    await ana.reaches(root, "waiting")
    other = await api.user("admin", tenant=ana.tenant, owner="bo")
    path = f"/v1/jobs/{root}{through}/decisions"

    for decision in ("approve", "reject", "answer"):
        assert error_of(await other.post(path, decision=decision, text="x")) == (403, "wrong_role")
    assert error_of(await other.post(path, decision="approve", roles=["lead"]))[0] == 422
    assert (await other.get("/v1/approvals", mine=True))["items"] == []
    (gate,) = (await ana.get("/v1/approvals", mine=True))["items"]
    reply = await ana.post(path, decision="approve", gate_id=gate["gate_id"], by="the boss")

    assert reply.json()["accepted"]
    await ana.reaches(root, "succeeded")
    assert [row["decided_by"] for row in engine.job(root).approvals()] == ["ana"]
    assert {data["by"] for data in engine.job(root + through).data("decision_refused")} == {"bo"}


async def test_a_large_budget_needs_an_admin(api, engine, ana):
    job_id = await ana.start(engine.write("budget: {max_cost_usd: 99}\nlevels: [{id: say}]"))
    await ana.reaches(job_id, "waiting")
    admin, path = await api.user("admin", tenant=ana.tenant), f"/v1/jobs/{job_id}/decisions"

    assert error_of(await ana.post(path, decision="approve")) == (403, "wrong_role")
    assert (await admin.post(path, decision="reject")).status_code == 200
    await ana.reaches(job_id, "rejected")


async def test_of_several_decisions_at_once_exactly_one_wins(api, engine):
    user = await api.user()
    job_id = await user.start(engine.write("levels: [{id: ask, kind: human_approval}]"))
    await user.reaches(job_id, "waiting")
    path = f"/v1/jobs/{job_id}/decisions"

    by_update, *replies = await asyncio.gather(
        engine.job(job_id).decide("approve"),
        *(user.post(path, decision=choice) for choice in ("approve", "reject") * 3),
        return_exceptions=True,
    )

    statuses = [reply.status_code for reply in replies]
    assert set(statuses) <= {200, 409}
    assert statuses.count(200) + (isinstance(by_update, dict) and by_update["accepted"]) == 1


async def test_a_large_body_gets_413_and_a_quick_caller_429(engine):
    async def chunks():
        for _ in range(64):
            yield b" " * 65_536

    async with served(engine, CEREBRUM_API_MAX_BODY_BYTES="999", CEREBRUM_API_RATE="20") as api:
        user, other = await api.user(), await api.user()
        for content in (b" " * 1_000, b" " * 4_000_000, chunks()):
            reply = await user.request("POST", "/v1/jobs", content=content)
            assert error_of(reply) == (413, "body_too_large")
        replies = await asyncio.gather(*(user.request("GET", "/v1/me") for _ in range(20)))
        guesses = await asyncio.gather(*(api.http.get("/v1/me") for _ in range(20)))

        limited = next(reply for reply in replies if reply.status_code != 200)
        assert error_of(limited) == (429, "rate_limited")
        assert int(limited.headers["Retry-After"]) > 0
        assert {reply.status_code for reply in guesses} == {401, 429}
        assert await other.get("/v1/me")
        assert (await api.http.get("/health")).status_code == 200


@pytest.mark.parametrize(("per_minute", "burst"), [(1, 1), (60, 15), (240, 60)])
def test_the_rate_limit_recovers_with_time_and_ignores_rejected_requests(per_minute, burst):
    now = 0.0
    limiter = RequestLimiter(per_minute, lambda: now)

    waits = [limiter.wait_s("a") for _ in range(100)]
    now += waits[-1]

    assert waits.count(0) == burst
    assert [limiter.wait_s("a") > 0 for _ in range(2)] == [False, True]
