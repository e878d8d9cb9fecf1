"""Packs in the registry: their selection, their cached listings, and their calls in a job."""

import asyncio
import json

import pytest
from click.testing import CliRunner

from cerebrum import settings
from cerebrum.brain.packs import listings
from cerebrum.brain.registry.loader import CurrentRegistry, load_merged
from cerebrum.cli.main import main
from cerebrum.errors import InputError
from tests.support import mcp_server
from tests.support.brain import Brain
from tests.support.mcp_http import HttpServer
from tests.support.service import HANG, Reply, Service

_PET = {"type": "object", "required": ["name"], "properties": {"name": {"type": "string"}}}
_JSON = {"content": {"application/json": {"schema": _PET}}}
_SHOP = {"openapi": "shop.json", "connection": "shop"}


def document(server="/v2"):
    paths = {
        "/pets": {"post": {"operationId": "addPet", "tags": ["pet"], "requestBody": _JSON}},
        "/pets/{id}": {
            "get": {"operationId": "getPet", "tags": ["pet"], "responses": {"200": _JSON}}
        },
        "/search": {"post": {"operationId": "search", "summary": "Find ${ACME_KEY} {{ 7 * 7 }}"}},
        "/${ACME_KEY}": {"get": {"operationId": "odd"}},
        "/old": {"get": {"operationId": "old", "deprecated": True}},
    }
    return {"openapi": "3.1.0", "servers": [{"url": server}], "paths": paths}


def configure(folder, packs, url="http://127.0.0.1:9", servers=None, entries=(), key="plain"):
    connections = {"shop": {"url": f"{url}/api", "headers": {"X-Shop": key}}}
    tools = {"connections": connections, "mcp_servers": servers or {}}
    (folder / "tools.yaml").write_text(json.dumps(tools))
    (folder / "capabilities.yaml").write_text(json.dumps({"capabilities": entries, "packs": packs}))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("CEREBRUM_CONFIG_DIR", str(tmp_path))
    monkeypatch.setenv("CEREBRUM_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(listings, "cache_dir", lambda: tmp_path / "cache")
    (tmp_path / "shop.json").write_text(json.dumps(document()))
    return tmp_path


@pytest.mark.parametrize(
    ("options", "ids"),
    [
        ({}, "shop_addPet shop_getPet shop_search shop_odd"),
        ({"include": ["tag:pet"], "exclude": ["POST *"], "prefix": "s"}, "s_getPet"),
        ({"include": ["*pet", "old"], "prefix": ""}, "addPet getPet old"),
        (
            {"include": ["shop_o*", "search"], "overrides": {"odd": {"enabled": False}}},
            "shop_search",
        ),
    ],
)
def test_operations_are_chosen_by_name_tag_or_route(folder, options, ids):
    configure(folder, [_SHOP | options])

    assert list(load_merged(settings.environment()).registry.enabled) == ids.split()


def test_a_file_of_only_packs_keeps_the_bundled_capabilities(folder):
    configure(folder, [])
    (folder / "capabilities.yaml").write_text(json.dumps({"packs": [_SHOP]}))

    assert {"quick_qa", "shop_getPet"} < set(load_merged(settings.environment()).registry.enabled)


@pytest.mark.parametrize(
    ("pack", "message"),
    [
        ({"openapi": "shop.json"}, "`openapi` and `connection`"),
        (_SHOP | {"exlude": []}, "Did you mean 'exclude'?"),
        (_SHOP | {"overrides": {"odd": {"patterns": ["("]}}}, "cannot be used"),
    ],
)
def test_a_mistake_in_a_pack_is_an_error_of_the_file(folder, pack, message):
    configure(folder, [pack])

    with pytest.raises(InputError, match=message):
        load_merged(settings.environment())


def test_the_commands_report_what_is_taken_skipped_or_wrong(folder):
    shop = _SHOP | {"exclude": ["getPets"], "overrides": {"search": {"read_only": True}}}
    own = {"id": "shop_odd", "description": "Mine.", "target": {"kind": "llm"}}
    packs = [shop, {"mcp": "small"}, {"mcp": "gone"}]
    configure(folder, packs, servers={"small": mcp_server.entry()}, entries=[own])

    done = CliRunner().invoke(main, ["packs", "--json"])

    report = json.loads(done.stdout)
    shop, small, gone = report["packs"]
    confirmed = {row["id"]: row["confirm"] for row in shop["capabilities"] + small["capabilities"]}
    assert [name for name in confirmed if not confirmed[name]] == [
        "shop_getPet",
        "shop_search",
        "small_echo",
    ]
    assert confirmed["small_pid"]  # It is idempotent, and not read-only.
    assert [row["id"] for row in shop["skipped"]] == ["shop_old"]
    assert (done.exit_code, "No MCP server is named 'gone'" in gone["error"]) == (1, True)
    for part in ("Did you mean 'getPet'?", "that id is taken", "under /v2"):
        assert part in " ".join(report["warnings"])
    done = CliRunner().invoke(main, ["capabilities"])
    assert (done.exit_code, "small_echo" in done.stdout, "'gone' is left out" in done.stderr) == (
        0,
        True,
        True,
    )


async def test_a_server_is_listed_once_for_all_requests_and_processes(folder, monkeypatch):
    with HttpServer() as server:
        configure(folder, [{"mcp": "s"}], servers={"s": {"url": server.url}})
        current = CurrentRegistry()
        registry = await current.read()
        asked = len(server.asked)

        assert await current.read() is registry
        assert "s_echo" in (await CurrentRegistry().read()).enabled
        assert len(server.asked) == asked

        monkeypatch.setattr(listings, "_MAX_AGE_S", -1)
        server.statuses["tools/list"] = [500] * 99
        while not current.warnings:
            assert await current.read() == registry
            await asyncio.sleep(0.02)
        assert "is as it was last listed" in current.warnings[0]


async def test_a_source_that_hangs_holds_up_no_request_and_counts_once_it_answers(
    folder, monkeypatch
):
    monkeypatch.setattr(listings, "_WAIT_S", 0)
    with Service() as service:
        service.on("GET /spec", HANG)
        service.on("GET /api/spec", document())
        configure(folder, [_SHOP | {"openapi": f"{service.url}/spec"}], service.url)
        current = CurrentRegistry()
        assert not (await current.read()).enabled
        assert "still being read" in current.warnings[0]
        while not service.requests:
            await asyncio.sleep(0.02)

        configure(folder, [_SHOP | {"openapi": f"{service.url}/api/spec"}], service.url)
        while not (await current.read()).enabled:
            await asyncio.sleep(0.02)

        assert not current.warnings
        # Only a document under the connection's URL gets the connection's headers.
        assert [request.headers.get("x-shop") for request in service.requests] == [None, "plain"]


async def test_an_edit_of_a_document_counts_at_once_unless_it_breaks_it(folder):
    configure(folder, [_SHOP])
    current, path = CurrentRegistry(), folder / "shop.json"
    await current.read()

    path.write_text(path.read_text().replace("getPet", "getCat"))
    assert "shop_getCat" in (await current.read()).enabled

    path.write_text("{")
    assert "shop_getCat" in (await current.read()).enabled
    assert "cannot be read as JSON or YAML" in current.warnings[0]


async def test_reads_run_and_writes_are_confirmed_and_sent_once(engine):
    patterns = {"getPet": r"^pet (?P<id>\S+)", "addPet": r"^add (?P<name>\S+)"}
    patterns["odd"] = r"^odd (?P<ACME_KEY>\S+)"
    overrides = {name: {"patterns": [pattern]} for name, pattern in patterns.items()}
    with Brain(engine) as brain, Service() as shop, Service() as other:
        (engine.config / "shop.json").write_text(json.dumps(document(other.url)))
        configure(engine.config, [_SHOP | {"overrides": overrides}], shop.url, key="${ACME_KEY}")
        shop.on("GET /api/pets/7", {"name": "Rex"})
        shop.on("GET /api/pets/8", Reply(body="<html>Log in</html>"))
        shop.on("POST /api/pets", Reply(503))
        try:
            good, bad, _ = await asyncio.gather(*map(brain.ask, ["pet 7", "pet 8", "odd x"]))
            write = await brain.start("add Tom")
            await write.gates()
            assert not shop.received("POST *")
            brain.file.write_text("capabilities: []")  # The job keeps its registry.
            await write.signal("approve")
            await write.ended()
        finally:
            (engine.config / "tools.yaml").unlink()

    assert (good.output["reply"], bad.result["status"]) == ({"name": "Rex"}, "failed")
    assert write.code == "outcome_unknown"
    ((sent),) = shop.received("POST *")
    assert (sent.json, bool(sent.key), bool(sent.headers["x-shop"])) == (
        {"name": "Tom"},
        True,
        True,
    )
    assert shop.received("GET /api/$x") and not other.requests
    holders = engine.sql(
        "SELECT holds.* FROM holds JOIN blobs USING (ref)"
        " WHERE position('shop_odd' IN encode(content, 'escape')) > 0"
    )
    assert len({row["ref"] for row in holders}) == 1
    assert {good.id, bad.id, write.id} <= {value for row in holders for value in row.values()}
