"""Requests to GitHub, and its stand-in's replies, against GitHub's OpenAPI descriptions."""

import json
import re
import subprocess
import tarfile

import jsonschema
import pytest

from cerebrum.integrations.forges.github import GitHubClient
from cerebrum.integrations.forges.repositories import ForgeRepository
from cerebrum.tools.forges import Forge
from tests.support.forges import TOKEN, WRITER, GitHub
from tests.support.real_servers import TOOLS

pytestmark = pytest.mark.slow

VERSION = "24.0.0"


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


@pytest.mark.parametrize("name", ["api.github.com", "ghes-3.17"])
async def test_every_request_and_reply_is_as_described(tmp_path, name):
    with GitHub(tmp_path) as forge:
        client = GitHubClient(
            ForgeRepository(Forge(kind="github", url=forge.url), forge.path, TOKEN)
        )
        forge.push({"a": "a"}, "cerebrum/a")
        forge.comment(WRITER, "Nearly", review=True)
        forge.comment(WRITER, "Here", path="a", line=1)
        await client.default_branch()
        created = await client.create("cerebrum/a", "main", "Title", "Body")
        await client.add_comment(1, "Text")
        assert created == await client.find("cerebrum/a") == await client.get(1)
        assert len(await client.review_comments(1)) == 3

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
