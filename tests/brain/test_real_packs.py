"""Packs of real services and documents. Only the model is a stand-in."""

import asyncio
import json

import httpx2
import pytest

from cerebrum.brain.packs.openapi import list_operations, parse_document
from cerebrum.spec.json_schema.validator import schema_problems
from cerebrum.tools.connections import Connection
from tests.support import public_services
from tests.support.engine import Engine
from tests.support.provider import Provider
from tests.support.stack import until

pytestmark = pytest.mark.slow


def test_nearly_all_of_githubs_document_is_usable():
    document = parse_document(public_services.github_document().read_bytes())

    operations = list_operations(document, Connection(url="http://127.0.0.1")).operations

    assert len({each.name for each in operations}) == len(operations) > 1_000
    assert [each.name for each in operations if each.unsupported] == ["repos_upload-release-asset"]
    schemas = [schema for each in operations for schema in (each.arguments, each.result) if schema]
    assert not any(map(schema_problems, schemas))


@pytest.mark.timeout(900)  # The first run installs the services.
async def test_ask_reads_and_writes_through_gitea_and_an_mcp_server(make_home, tmp_path):
    with Provider() as provider, public_services.gitea(tmp_path / "gitea") as (url, token):
        engine = Engine(make_home, tmp_path, provider)
        engine.home.env |= {"GITEA_TOKEN": token, "CEREBRUM_WITHOUT": "learner,api"}
        git = {"git": {"command": str(public_services.python_servers() / "mcp-server-git")}}
        include = ["issue*Issue", "issueListIssues", "createCurrentUserRepo", "repoGetRawFile"]
        public_services.write_config(engine.config, url, git, include=include)
        await engine.up()

        async def ask(text, capability, confirmed, **arguments):
            """The model plans this one step if routing declines, and gives these arguments."""
            plan = {"steps": [{"id": "s", "capability": capability, "arguments": arguments}]}
            replies = {"Decide how": {"route": "plan"}, "Break a request": plan}
            provider.on(
                text, lambda c: next((v for k, v in replies.items() if k in c.prompt), arguments)
            )
            started = await asyncio.to_thread(engine.home.json, "ask", text, "--detach")
            job = engine.job(started["job_id"])
            ending = asyncio.create_task(job.ended())
            if confirmed:
                await until(lambda: ending.done() or job.approvals())
                assert not ending.done(), (job.result["error"], job.result["outputs"])
                await job.signal("approve")
            await until(lambda: ending.done() or len(job.approvals()) > confirmed)
            assert len(job.approvals()) == confirmed, job.approvals()
            (step,) = (await ending).output["steps"]
            assert step["capability"] == capability
            assert token not in json.dumps([job.result, job.events()], default=str)
            return step["output"]

        try:
            site = {"owner": "ada", "repo": "site"}
            text = "create a repository called site, with auto init"
            await ask(text, "gitea_createCurrentUserRepo", 1, name="site", auto_init=True)
            text = 'create an issue in ada/site with the title "Login is broken"'
            await ask(text, "gitea_issueCreateIssue", 1, **site, title="Login is broken")
            # The router's rules take all after `about` for the body. The model does not.
            text = "create an issue in ada/site about slow search when you have a minute"
            second = await ask(
                text, "gitea_issueCreateIssue", 1, **site, title="Slow", body="search"
            )
            assert second["body"] == "search"
            issue = await ask("get issue 1 of ada/site", "gitea_issueGetIssue", 0, **site, index=1)
            text = "get the raw file README.md from the repository ada/site"
            readme = await ask(text, "gitea_repoGetRawFile", 0, **site, filepath="README.md")
            assert (issue["title"], readme.strip()) == ("Login is broken", "# site")
            issues = httpx2.get(f"{url}/api/v1/repos/ada/site/issues", trust_env=False).json()
            assert len(issues) == 2

            clone = str(tmp_path / "clone")
            await (
                await asyncio.create_subprocess_exec("git", "clone", "-q", f"{url}/ada/site", clone)
            ).wait()
            text = f"create a new git branch called fix in {clone}"
            await ask(text, "git_git_create_branch", 1, repo_path=clone, branch_name="fix")
            text = f"list the local git branches in {clone}"
            assert "fix" in await ask(
                text, "git_git_branch", 0, repo_path=clone, branch_type="local"
            )
        finally:
            await asyncio.to_thread(engine.home.down)
