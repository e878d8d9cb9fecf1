"""Which forge gets a token, which checks allow a pull request, and what its text can do."""

import time
from datetime import UTC, datetime

import pytest
from markdown_it import MarkdownIt

from cerebrum.errors import InputError
from cerebrum.integrations.forges.client import Comment, ForgeRefusal
from cerebrum.integrations.forges.descriptions import Description, review_request
from cerebrum.integrations.forges.pull_requests import client_of
from cerebrum.integrations.forges.repositories import ForgeRepository, find_repository
from cerebrum.payloads.budget import ZERO
from cerebrum.payloads.state.levels import VerifierReport
from cerebrum.payloads.workspace import Check, Workspace
from cerebrum.policy.pull_requests import check_of, failed_checks, outdated_checks
from cerebrum.spec.scenario import VerifierUse
from cerebrum.tools.config import secret_variables
from cerebrum.tools.forges import Forge
from cerebrum.tools.http_requests import ServiceDown
from cerebrum.workspace.inert_text import inert_line
from tests.support.forges import TOKEN, WRITER, GitLab
from tests.support.service import Reply, Service

LAB = "https://lab.test:8443/git"
TOOLS = """
forges:
  hub: {kind: github, url: "https://hub.test/"}
  shop: {kind: gitlab, url: "https://lab.test:8443/git", token_env: SHOP, tenants: [shop]}
  rest: {kind: gitlab, url: "https://lab.test:8443/git", repositories: ["open/*"]}
  tea: {kind: gitea, url: "http://127.0.0.1:3000"}
"""


@pytest.fixture
def env(tmp_path):
    (tmp_path / "tools.yaml").write_text(TOOLS)
    return {
        "CEREBRUM_CONFIG_DIR": str(tmp_path),
        "GITHUB_TOKEN": "h",
        "SHOP": "s",
        "GITLAB_TOKEN": "l",
    }


@pytest.mark.parametrize(
    ("repo", "tenant", "api_url", "token"),
    [
        ("https://HUB.test:443/a/b.git/", "x", "https://hub.test/api/v3/repos/a/b", "h"),
        ("git@hub.test:a/b.git", "x", "https://hub.test/api/v3/repos/a/b", "h"),
        ("ssh://git@lab.test:22/a/b/c", "shop", f"{LAB}/api/v4/projects/a%2Fb%2Fc", "s"),
        (f"{LAB}/Open/b", "x", f"{LAB}/api/v4/projects/Open%2Fb", "l"),
    ],
)
def test_an_address_finds_its_forge(env, repo, tenant, api_url, token):
    found = find_repository(repo, tenant, env)
    assert (client_of(found).api_url, found.token) == (api_url, token)


@pytest.mark.parametrize(
    ("repo", "said"),
    [
        ("http://hub.test/a/b", "url: http://hub.test\n"),
        ("https://hub.test:444/a/b", "url: https://hub.test:444\n"),
        ("https://hub.test.other.test/a/b", "not one of the team's forges"),
        ("https://lab.test:8443/gitx/open/b", "not one of the team's forges"),
        ("https://lab.test:8443/git/closed/b", "may not use the token"),
        ("https://lab.test:8443/git/open/../closed/b", "must name a repository"),
        ("https://lab.test:8443/git/open/%2e%2e/closed/b", "must name a repository"),
        ("https://hub.test/a/b/tree/main", "must name a repository"),
        ("http://127.0.0.1:3000/a/b", "export GITEA_TOKEN="),
        ("file:///a/b", "https or ssh address"),
    ],
)
def test_any_other_gets_no_token(env, repo, said):
    with pytest.raises(InputError) as refusal:
        find_repository(repo, "x", env)
    assert said in refusal.value.message


def test_the_lines_in_the_message_are_enough(tmp_path):
    env = {"CEREBRUM_CONFIG_DIR": str(tmp_path), "GITLAB_TOKEN": "l"}
    with pytest.raises(InputError) as refusal:
        find_repository("git@gitlab.test:a/b.git", "x", env)
    (tmp_path / "tools.yaml").write_text(refusal.value.message.partition("\n\n")[2])

    assert find_repository("git@gitlab.test:a/b.git", "x", env).url == "https://gitlab.test/a/b"
    assert secret_variables(env) == {"GITLAB_TOKEN"}


@pytest.mark.parametrize(
    ("ran", "outdated"),
    [
        ({"test": "last", "verdict": "middle"}, []),
        ({"regex": "base"}, []),
        ({"test": "base"}, ["test"]),
        ({"test": "middle", "regex": "last"}, ["test"]),
        ({"verdict": "middle"}, ["verdict"]),
    ],
)
def test_which_checks_a_later_change_makes_void(ran, outdated):
    workspace = Workspace(branch="b", base="base", commit="last", snapshot="")
    checks = [Check(level="l", key=k, name=k, status="pass", commit=at) for k, at in ran.items()]
    assert [check.name for check in outdated_checks(checks, workspace, ["test"])] == outdated


@pytest.mark.parametrize(
    ("later", "outdated"),
    [
        ({"timeout_s": 5, "command": "make test"}, []),
        ({"command": "make lint", "timeout_s": 5}, ["first"]),
    ],
)
def test_only_the_same_params_renew_a_check(later, outdated):
    def passed(level, params, commit):
        report = VerifierReport.model_construct(status="pass")
        return check_of(level, VerifierUse(name="command", params=params), report, commit)

    workspace = Workspace(branch="b", base="base", commit="last", snapshot="")
    checks = [
        passed("first", {"command": "make test", "timeout_s": 5}, "middle"),
        passed("second", later, "last"),
    ]
    assert [check.level for check in outdated_checks(checks, workspace, ["command"])] == outdated


@pytest.mark.parametrize(
    ("text", "inert"),
    [
        ("Closes: a/b#1, FIXED GH-2", "Closes: ref. a/b#1, FIXED ref. GH-2"),
        (
            "resolves issue https://x.test/a/-/issues/3",
            "resolves issue ref. https://x.test/a/-/issues/3",
        ),
        ("Fix the bug in #4 for a@b.test", "Fix the bug in #4 for a@b.test"),
        ("cc @all\n[ci skip]", "cc @ all (ci skip)"),
    ],
)
def test_a_line_does_nothing_on_a_forge(text, inert):
    assert inert_line(text) == inert


def test_a_request_stays_inside_its_code_block():
    key = "ghp_" + "A1" * 18
    request = (
        f"<b>Hi</b> @ana {'long ' * 30}\n````\r/merge\u2028/close\n# Checks\n{key} {'x' * 10**6}"
    )
    described = Description("job`<i>", "c" * 40, request, [], ZERO)
    html = MarkdownIt().render(described.body)

    before, _, rest = html.partition("<pre>")
    assert "@ana" not in before + rest.partition("</pre>")[2] + described.title
    assert "<b>" not in html + described.title and "<i>" not in html and "<h1>" not in html
    assert not any(line.startswith("/") for line in described.body.splitlines())
    assert key not in described.body and "longer than this" in described.body
    assert len(described.title) <= 72 and len(described.body) < 9_000
    assert Description("j", "c", " \n", [], ZERO).title == "Changes by job j"


def test_the_latest_comments_are_kept_and_those_before_the_last_commit_are_marked():
    def comment(day, text):
        return Comment("ana", text, datetime(2026, 1, day, tzinfo=UTC))

    old = [comment(day, f"old{day} " + "x" * 5_000) for day in range(1, 20)]
    request = review_request("Go", [comment(25, "new"), *old], comment(20, "ours"))
    assert request.index("new") < request.index("Earlier") < request.index("old19 ")
    assert "old1 " not in request and len(request) < 61_000


async def test_gitlabs_resolved_and_internal_notes_are_left_out(tmp_path):
    with GitLab(tmp_path) as forge:
        for flag in ("resolved", "internal", "confidential"):
            forge.comment(WRITER, flag, **{flag: True})
        forge.comment(WRITER, "Open", resolved=False, internal=False)
        repository = ForgeRepository(Forge(kind="gitlab", url=forge.url), forge.path, TOKEN)
        assert [each.text for each in await client_of(repository).review_comments(1)] == ["Open"]


@pytest.mark.parametrize(
    ("name", "on_fail", "status", "blocks"),
    [
        ("llm_judge", "continue", "fail", False),
        ("llm_judge", "continue", "error", True),
        ("llm_judge", None, "fail", True),
        ("test", "continue", "fail", True),
    ],
)
def test_only_a_judges_advice_may_fail(name, on_fail, status, blocks):
    use, report = VerifierUse(name=name, on_fail=on_fail), VerifierReport(status=status)
    assert bool(failed_checks([check_of("accept", use, report, "c")])) == blocks


async def test_a_403_is_waited_out_only_if_it_is_a_rate_limit():
    used_up = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(int(time.time()) + 600)}
    with Service() as server:
        server.on("*", Reply(403, {}, used_up), Reply(403, {}), Reply(200, "<html>Sign in"))
        client = client_of(ForgeRepository(Forge(kind="github", url=server.url), "a/b", "t"))
        with pytest.raises(ServiceDown) as throttled:
            await client.default_branch()
        for said in ("GITHUB_TOKEN", "did not answer as github does"):
            with pytest.raises(ForgeRefusal, match=said):
                await client.default_branch()
    assert throttled.value.outage.retry_after_s > 300
