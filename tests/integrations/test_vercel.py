import logging

import pytest

from cerebrum.errors import CerebrumError, InputError
from cerebrum.integrations import vercel
from cerebrum.workspace.deploy_files import MAX_BYTES
from tests.support.files import write_files
from tests.support.vercel import HOOK_ID, TOKEN, Vercel


@pytest.fixture
def server(monkeypatch, caplog):
    monkeypatch.setattr(vercel, "POLL_S", 0.001)
    caplog.set_level(logging.DEBUG)
    with Vercel() as server:
        yield server
    logged = "".join(record.getMessage() for record in caplog.get_records("call"))
    assert HOOK_ID not in logged and TOKEN not in logged


@pytest.fixture
def site(tmp_path):
    return write_files(tmp_path / "site", {"index.html": "hi"})


async def failure(call):
    with pytest.raises(CerebrumError) as caught:
        await call
    assert caught.value.code == "deploy_failed"
    assert HOOK_ID not in caught.value.message
    return caught.value.message


async def test_the_files_are_sent_without_secrets_or_dependencies(server, site, tmp_path):
    private = [".env", "app/.env.local", "prod.env", "app/node_modules/x/i.js", ".git/config"]
    write_files(site, dict.fromkeys(private, "private"))
    (site / "app/logo.png").write_bytes(b"\x89\0")
    (tmp_path / "outside").write_text("private")
    links = {"out": tmp_path / "outside", "up": tmp_path, "env": ".env", "loop": "loop"}
    for name, target in (links | {"home.html": "index.html"}).items():
        (site / name).symlink_to(target)
    await vercel.trigger(server.api_env | {"VERCEL_TEAM_ID": "t1"}, "My Site!", site, "k")
    assert server.files == {"index.html": b"hi", "home.html": b"hi", "app/logo.png": b"\x89\0"}
    ((query, body),) = server.posts
    assert (query["teamId"], body["name"]) == ("t1", "my-site")


async def test_a_deployment_is_followed_through_transient_errors(server, site):
    server.states = [404, "BUILDING", 429, 500, "READY"]
    started = await vercel.trigger(server.api_env, "site", site, "k")
    ended = await vercel.follow(server.api_env, started, 60)
    assert (started.state, ended.state) == ("queued", "ready")
    assert ended.url == "https://site-1.vercel.app"


@pytest.mark.parametrize(
    ("state", "expected"),
    [("ERROR", "exited with 1"), ("CANCELED", "canceled"), (403, "TOKEN"), (500, "may yet")],
)
async def test_a_deployment_that_does_not_go_live_is_a_failure(server, site, state, expected):
    server.states = [state]
    started = await vercel.trigger(server.api_env, "site", site, "k")
    timeout_s = 0.1 if state == 500 else 60
    assert expected in await failure(vercel.follow(server.api_env, started, timeout_s))


@pytest.mark.parametrize("way", ["api_env", "hook_env"])
@pytest.mark.parametrize(
    ("refusal", "expected"), [(429, "Nothing was"), (503, "may have"), ("drop", "may have")]
)
async def test_the_request_is_never_repeated(server, site, way, refusal, expected):
    server.refusal = refusal
    assert expected in await failure(vercel.trigger(getattr(server, way), "site", site, "k"))
    assert len(server.posts) == 1


async def test_a_deployment_whose_answer_was_lost_is_found_by_its_key(server, site):
    server.refusal = "drop"
    for key in ("mine", "another"):
        await failure(vercel.trigger(server.api_env, "site", site, key))
    assert (await vercel.find(server.api_env, "mine")).id == "dpl_1"
    assert await vercel.find(server.api_env, "never sent") is None
    assert await vercel.find(server.hook_env, "mine") is None


async def test_a_hook_is_followed_only_with_a_token_and_not_to_an_older_deployment(server, site):
    server.deploy({"deployHookId": HOOK_ID}, age_s=60)["readyState"] = "READY"
    both = server.hook_env | server.api_env | {"VERCEL_DEPLOY_VIA": "hook"}
    started = await vercel.trigger(both, "site", site, "k")
    assert (await vercel.follow(server.hook_env, started, 60)).state == "triggered"
    ended = await vercel.follow(both, started, 60)
    assert (ended.id, ended.state, ended.via) == ("dpl_2", "ready", "hook")


async def test_a_project_that_is_too_large_is_not_sent(server, site):
    (site / "film").write_bytes(bytes(MAX_BYTES))
    assert "7 MiB" in await failure(vercel.trigger(server.api_env, "site", site, "k"))
    assert not server.posts


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({}, "VERCEL_TOKEN or VERCEL_DEPLOY_HOOK_URL"),
        ({"VERCEL_DEPLOY_HOOK_URL": HOOK_ID}, "must be a URL"),
        ({"VERCEL_TOKEN": TOKEN, "VERCEL_DEPLOY_VIA": "hook"}, "set VERCEL_DEPLOY_HOOK_URL"),
    ],
)
def test_missing_settings_are_named(env, expected):
    with pytest.raises(InputError, match=expected):
        vercel.check_configured(env)


@pytest.mark.parametrize(
    ("made", "variables", "expected"),
    [
        (404, {"VERCEL_TARGET": "staging"}, "first deployment, so the target is production"),
        ([], {}, "'my-site'. This is its first deployment, so the target is production"),
        ([{}], {"VERCEL_TEAM_ID": "t1"}, "'my-site' of the team t1, with the target preview."),
        ([{}], {"VERCEL_TARGET": "production"}, "'my-site', with the target production."),
        ([{}], {"VERCEL_PROJECT": "other"}, "'other', a new project"),
        (403, {}, "If it is new, this is its first deployment"),
        (500, {}, "If it is new, this is its first deployment"),
    ],
)
async def test_an_approver_is_told_the_project_and_the_target(server, made, variables, expected):
    server.projects["my-site"], env = made, server.api_env | variables

    assert expected in await vercel.describe(env, vercel.destination(env, "My Site!"))


async def test_a_hooks_project_is_named_without_its_secret(server):
    place = vercel.destination(server.hook_env, "site")
    described = await vercel.describe(server.hook_env, place)

    assert "branch of the Vercel project 'prj_1', and not this commit" in described
    assert HOOK_ID not in f"{place}{described}"
