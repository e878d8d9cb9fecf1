"""The clients' requests and the stand-ins' replies, against what is published of each API.

GitHub's OpenAPI descriptions are a package. GitLab's is not, so the client Gitbeaker stands for it.
"""

import asyncio
import json
import re
import subprocess
import tarfile

import jsonschema
import pytest

from cerebrum.integrations.forges.github import GitHubClient
from cerebrum.integrations.forges.gitlab import GitLabClient
from cerebrum.integrations.forges.repositories import ForgeRepository
from cerebrum.tools.forges import Forge
from tests.support.forges import TOKEN, WRITER, GitHub, GitLab
from tests.support.real_servers import TOOLS

pytestmark = pytest.mark.slow

VERSION = "24.0.0"
GITBEAKER = "43.8.0"
SAME_CALLS = """
const [host, oauthToken, project] = process.argv.slice(1);
const api = new (require("@gitbeaker/rest").Gitlab)({ host, oauthToken });
const page = { perPage: 100, page: 1 };
(async () => {
  await api.Projects.show(project);
  await api.MergeRequests.create(project, "cerebrum/a", "main", "Title", { description: "Body" });
  await api.MergeRequestNotes.create(project, 1, "Text");
  await api.MergeRequests.all({
    projectId: project, sourceBranch: "cerebrum/a", state: "all", ...page,
  });
  await api.MergeRequests.show(project, 1);
  await api.MergeRequestNotes.all(project, 1, page);
  for (const id of [1, 2]) await api.ProjectMembers.show(project, id, { includeInherited: true });
})();
"""


def description(name):
    archive = TOOLS / f"octokit-openapi-{VERSION}.tgz"
    if not archive.exists():
        TOOLS.mkdir(parents=True, exist_ok=True)
        subprocess.run(["npm", "pack", f"@octokit/openapi@{VERSION}"], cwd=TOOLS, check=True)
    with tarfile.open(archive) as package:
        return json.load(package.extractfile(f"package/generated/{name}.json"))


def resolved(document, node):
    while "$ref" in node:
        _, _, kind, name = node["$ref"].split("/")
        node = document["components"][kind][name]
    return node


def check(document, schema, value, *, is_whole):
    """Every field must be described. A reply may leave out those that nothing reads."""
    schema = resolved(document, schema)
    if value is None:
        assert schema.get("nullable")
    elif isinstance(value, list):
        for item in value:
            check(document, schema["items"], item, is_whole=is_whole)
    elif isinstance(value, dict):
        assert not is_whole or set(schema.get("required", ())) <= value.keys()
        for name, member in value.items():
            check(document, schema["properties"][name], member, is_whole=is_whole)
    else:
        jsonschema.validate(value, schema)


async def use_every_route(client, comments):
    await client.default_branch()
    created = await client.create("cerebrum/a", "main", "Title", "Body")
    await client.add_comment(1, "Text")
    assert created == await client.find("cerebrum/a") == await client.get(1)
    assert len(await client.review_comments(1)) == comments


@pytest.mark.parametrize("name", ["api.github.com", "ghes-3.17"])
async def test_every_request_and_reply_is_as_described(tmp_path, name):
    with GitHub(tmp_path) as forge:
        client = GitHubClient(
            ForgeRepository(Forge(kind="github", url=forge.url), forge.path, TOKEN)
        )
        forge.push({"a": "a"}, "cerebrum/a")
        forge.comment(WRITER, "Nearly", review=True)
        forge.comment(WRITER, "Here", path="a", line=1)
        await use_every_route(client, comments=3)

    document, operations = description(name), set()
    for request, reply in forge.exchanges:
        path = request.path.replace(forge.api, "/repos/{owner}/{repo}")
        path = re.sub(r"/(pull|issue)s/\d+", r"/\1s/{\1_number}", path)
        operation = document["paths"][path][request.method.lower()]
        operations.add(operation["operationId"])
        parameters = {
            p["name"]: p for p in (resolved(document, p) for p in operation["parameters"])
        }
        for key, (text,) in request.query.items():
            value = int(text) if text.isdigit() else text
            check(document, parameters[key]["schema"], value, is_whole=True)
        if request.body:
            sent = operation["requestBody"]["content"]["application/json"]["schema"]
            check(document, sent, request.json, is_whole=True)
        described = operation["responses"][str(reply.status)]["content"]["application/json"]
        check(document, described["schema"], reply.body, is_whole=False)
    assert len(operations) == 8


def gitbeaker():
    folder = TOOLS / f"gitbeaker-{GITBEAKER}"
    if not (folder / "package-lock.json").exists():
        install = ["npm", "install", "--ignore-scripts", "--no-audit", "--prefix", folder]
        subprocess.run([*install, f"@gitbeaker/rest@{GITBEAKER}"], check=True)
    return folder


def declared(types, *names):
    """Return the members of these TypeScript types, with those that they extend."""
    members = set()
    for name in names:
        found = re.search(rf"^(?:interface|type) {name} (.*?)\{{$(.*?)^\}}", types, re.M | re.S)
        members |= set(re.findall(r"^    (\w+)\??:", found[2], re.M))
        members |= declared(types, *re.findall(r"\w+Schema", found[1]))
    return members


async def test_gitlab_is_asked_as_gitbeaker_asks_it_and_answers_in_its_types(tmp_path):
    folder, sent = gitbeaker(), []
    for caller in ("gitbeaker", "cerebrum"):
        with GitLab(tmp_path / caller) as forge:
            forge.push({"a": "a"}, "cerebrum/a")
            forge.comment(WRITER, "Here", path="a", line=1)
            if caller == "gitbeaker":
                node = ["node", "-e", SAME_CALLS, forge.url, TOKEN, forge.path]
                await asyncio.to_thread(subprocess.run, node, cwd=folder, check=True)
            else:
                repository = ForgeRepository(Forge(kind="gitlab", url=forge.url), forge.path, TOKEN)
                await use_every_route(GitLabClient(repository), comments=2)
        sent.append(
            [
                (r.method, r.path, r.query, r.headers["authorization"], r.body and r.json)
                for r in forge.requests
            ]
        )
    assert sent[0] == sent[1] and len(sent[0]) == 8

    types = (folder / "node_modules/@gitbeaker/core/dist/index.d.ts").read_text()
    project, merge_request, _, _, _, notes, member, _ = (reply.body for _, reply in forge.exchanges)
    note = notes[-1]
    for reply, name in [
        (project, "ProjectSchema"),
        (merge_request, "MergeRequestSchema"),
        (note, "MergeRequestDiscussionNoteSchema"),
        (note["author"], "SimpleUserSchema"),
        (note["position"], "DiscussionNotePositionTextSchema"),
        (member, "MemberSchema"),
    ]:
        assert reply.keys() <= declared(types, name)
