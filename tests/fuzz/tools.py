"""What tools read and write: MCP results, HTTP paths and answers, searches, and file edits."""

import json
from urllib.parse import unquote, urlsplit

from mcp import types
from pydantic import ValidationError

from cerebrum.errors import InputError
from cerebrum.tools import connection_tools
from cerebrum.tools.base import ToolContext, ToolError
from cerebrum.tools.connection_requests import url_for
from cerebrum.tools.connections import Connection
from cerebrum.tools.files.edits import TextFile, replace_once
from cerebrum.tools.http_requests import HttpReply, ServiceDown, known_charset
from cerebrum.tools.mcp.results import read_result
from cerebrum.tools.search import academic, web
from cerebrum.tools.search.hits import to_result
from cerebrum.util.secrets import redact_error
from cerebrum.util.values import clean
from tests.fuzz.harness import (
    JSON_WORDS,
    ODD_CHARACTERS,
    Harness,
    assert_storable,
    rejected,
    text_of,
    value_of,
)

_CONNECTION = Connection(url="https://crm.example/v1?key=own")


def mcp_result(data):
    """Each kind of caller gets what can be stored, and an error is never a result."""
    try:
        result = types.CallToolResult.model_validate(value_of(data))
    except ValidationError:
        return False
    for plan_format, for_model in ((1, True), (2, True), (2, False)):
        context = ToolContext("t", {}, 1, None, None, plan_format=plan_format, for_model=for_model)
        try:
            output = read_result("s.t", result, context)
        except ToolError as error:
            rejected(error)
        else:
            assert clean(output) == output and not result.is_error
    return not result.is_error


def http_path(data):
    """Nothing is sent. No path leaves the connection's URL, or replaces its own parameter."""
    path, _, name = text_of(data).partition("\n")
    try:
        url = urlsplit(url_for(_CONNECTION, path, {name: "given"}))
    except InputError as error:
        return rejected(error)
    assert (url.scheme, url.netloc, url.fragment) == ("https", "crm.example", "")
    assert f"{url.path}/".startswith("/v1/") and ".." not in map(unquote, url.path.split("/"))
    assert [unquote(pair.partition("=")[0]) for pair in url.query.split("&")].count("key") == 1
    return url.path != "/v1"


def http_answer(data):
    """The lines are a media type, a charset and the body."""
    media_type, charset, body = [*data.split(b"\n", 2), b"", b""][:3]
    reply = HttpReply(
        200, body, {"content-type": text_of(media_type)}, known_charset(text_of(charset))
    )
    assert_storable(reply.summary)
    return clean(connection_tools._body(reply))["body"] is not None


def search_results(data):
    """The input is a service's answer, which is read as the web's and as arXiv's."""
    reply, found = HttpReply(200, data), []
    for read in (
        lambda: web._parse_hits(reply.results()),
        lambda: academic._parse_arxiv_feed(reply),
    ):
        try:
            found += to_result(read(), {})
        except ServiceDown as error:
            assert str(error)
    assert clean(found) == found and all(hit["source"] for hit in found)
    return bool(found)


def error_text(data):
    """A credential in an error is hidden, whatever comes before it."""
    text = text_of(data)
    for line in ("Authorization: Bearer {}", "GET /a?token={}", "postgres://ana:{}@db/x"):
        assert "s3cr3tValue" not in redact_error(f"{text}\n{line.format('s3cr3tValue')}")
    return redact_error(text) != text


def file_edit(data):
    """An edit changes only its own passage, whatever the file's encoding and line ends."""
    if (file := TextFile.decode(data)) is None:
        return False
    assert file.encode(file.characters) == data
    try:
        edited, _ = replace_once(file, "x = 1", "x = 22", "a.py")
    except ToolError as error:
        return rejected(error)
    assert edited == file.encode(file.characters.replace("x = 1", "x = 22"))
    return True


_BLOCKS = [
    {"type": "text", "text": '{"a": [1]}'},
    {"type": "image", "mimeType": "image/png", "data": "aGk="},
    {"type": "resource_link", "name": "log", "uri": "file:///log", "title": "Log"},
    {"type": "resource", "resource": {"uri": "wiki://a", "text": "A"}},
    {"type": "resource", "resource": {"uri": "wiki://b", "mimeType": "text/csv", "blob": "YSxi"}},
]

HARNESSES = {
    "mcp_results": Harness(
        mcp_result,
        [
            json.dumps({"content": _BLOCKS, "structuredContent": {"a": [1]}, "isError": False}),
            json.dumps({"content": _BLOCKS[:1], "structuredContent": {"result": [{"a": [1]}]}}),
        ],
        ["audio", "isError", "description", "application/json", *JSON_WORDS],
        structured=True,
    ),
    "http_paths": Harness(
        http_path,
        ["/orders/7?a=b&key=c\nkey", "a/%2e%2e/b"],
        ["//", "/../", "%2E", "%6Bey", *"#@?&\\", *ODD_CHARACTERS],
    ),
    "http_answers": Harness(
        http_answer,
        [
            'application/json\n\n{"a": ["é"]}',
            b"text/csv\nlatin-1\ncaf\xe9",
            b"image/png\n\n\x89PNG\0",
        ],
        ["utf-16", "utf-7", "base64", "idna", "unicode_escape", *JSON_WORDS],
    ),
    "search_results": Harness(
        search_results,
        [
            '{"results": [{"url": "https://example.org/a", "title": "A", "content": "B"}]}',
            '<?xml version="1.0" encoding="utf-8"?><feed xmlns="http://www.w3.org/2005/Atom">'
            "<entry><id>1</id><title>A</title><summary>B</summary></entry></feed>",
        ],
        ["/api/errors", "<totalResults>1</totalResults>", "<!DOCTYPE a>", *JSON_WORDS],
    ),
    "error_texts": Harness(
        error_text,
        ["https://a:b@c/d?sig=e {'api_key': 'abcdefgh1'} Bearer abc123 hooks.slack.com/a/b"],
        ["://", "authorization: ", "token=", "eyJ", "sk-", "/v1/", *ODD_CHARACTERS],
    ),
    "file_edits": Harness(
        file_edit,
        [
            "\ufeff# café\r\nx = 1\r\n",
            "# café\nx = 1\n".encode("utf-16"),
            "# 注文の合計金額を表示します。\nx = 1\n".encode("cp932"),
            "# Вычисляет общую стоимость\nx = 1\n".encode("cp1251"),
        ],
        ["\r", "\ufeff", "# coding: gbk\n", *ODD_CHARACTERS],
    ),
}
