"""Connections: their settings, the requests sent to them, and how answers are read."""

import base64
import gzip
import json
from urllib.parse import parse_qs, quote, unquote

import pytest
from click.testing import CliRunner

from cerebrum.cli.commands.scenarios import validate
from cerebrum.errors import InputError
from cerebrum.jobs.loader import check_file
from cerebrum.spec.templates.renderer import TemplateError, render_escaped
from cerebrum.stack import doctor
from cerebrum.tools import config, http_requests
from cerebrum.tools.base import ToolError
from cerebrum.util import secrets
from tests.support.quick_stack import refusing_address
from tests.support.service import DROP, HANG, Reply, Service, throttled

TOKEN = 'tok/en+"of=the&crm-77'
VALUES = [
    *("../admin", "a/b", "?x=1", "#", "%2e%2e", "@evil", "//host", "a\r\nb: c", "Zoë 東", "a&b=c"),
    *("{{ 7*7 }}", "${CRM_TOKEN}", "a\\..\\b", "a+b c", "\ue000"),
]


def configure(bench, servers=None, **crm):
    file = {"connections": {"crm": crm}, "mcp_servers": servers}
    (bench.folder / "tools.yaml").write_text(json.dumps(file))


@pytest.fixture
def crm(bench):
    with Service() as service:
        bench.env["CRM_TOKEN"] = TOKEN
        headers = {"Authorization": "Bearer ${CRM_TOKEN}"}
        configure(bench, url=f"{service.url}/api/?v=2", headers=headers, description="Customers.")
        yield service


def call(bench, method="GET", path="/x", **more):
    return bench.call("http:crm", method=method, path=path, **more)


async def failure(awaitable):
    with pytest.raises(ToolError) as raised:
        await awaitable
    return raised.value


@pytest.mark.parametrize(
    "template",
    [
        "/c/{{ x }}/d?q={{ x }}&r=1",
        "c/{{ x | urlencode }}/d?{{ {'q': x, 'r': 1} | urlencode }}",
        "{% set y %}{{ x }}{% endset %}/c{% for z in [y] %}/{{ z }}{% endfor %}/d?r=1&q={{ y }}",
    ],
)
async def test_a_value_stays_a_value(bench, crm, template):
    for value in VALUES:
        path = render_escaped(template, {"x": value}, "url")
        await call(bench, "POST", path, query={"s": value}, body={"t": value})

        request = crm.requests[-1]
        assert [*map(unquote, request.path.split("/"))] == ["", "api", "c", value, "d"]
        assert request.query == {"v": ["2"], "q": [value], "r": ["1"], "s": [value]}
        assert request.json == {"t": value}


@pytest.mark.parametrize("template", ["/c/{{ x }}/d", "{{ x }}", "/{{ x }}{{ '' }}?a=1"])
@pytest.mark.parametrize("value", ["..", ".", "", None])
def test_a_value_that_no_escape_protects_is_refused(template, value):
    with pytest.raises(TemplateError, match="another address"):
        render_escaped(template, {"x": value}, "url")


def test_a_whole_path_is_one_value_and_xml_is_escaped_once():
    assert render_escaped("{{ x }}", {"x": "//a/b"}, "url") == "%2F%2Fa%2Fb"
    assert render_escaped("/a{{ x }}?b={{ x }}", {"x": ""}, "url") == "/a?b="
    assert render_escaped("<a>{{ x }}{{ x | e }}</a>", {"x": "<"}, "xml") == "<a>&lt;&lt;</a>"
    assert render_escaped("{{ x }}", {"x": "<a/>"}, "xml") == "<a/>"


async def test_the_connections_own_parts_cannot_be_replaced(bench, crm):
    headers = {"HOST": "x", "authorization": "mine", "X-N": 3, "X-No": None, "X-Name": "Zoë"}
    query = {"v": 9, "ids": [1, 2], "on": True, "none": None}
    await call(bench, path="/x?v=8", headers=headers, query=query)
    broken = await failure(call(bench, headers={"X-A": "a\r\nX-B: b"}))

    (request,) = crm.requests
    assert request.target == "/api/x?v=2&ids=1&ids=2&on=true"
    assert request.headers["host"] in crm.url
    assert (request.headers["authorization"], request.headers["x-n"]) == (f"Bearer {TOKEN}", "3")
    assert request.headers["x-name"].encode("latin-1").decode() == "Zoë"
    assert not {"x-no", "idempotency-key"} & request.headers.keys()
    assert "X-A cannot hold a line break" in broken.message


async def test_the_body_is_written_as_its_content_type_says(bench, crm):
    form = {"content-type": "application/x-www-form-urlencoded"}
    await call(bench, "POST", headers=form, body={"a": "b&c=d", "n": [1, 2]})
    await call(bench, "PUT", headers={"Content-Type": "text/plain; charset=latin-1"}, body="é")
    await call(bench, "DELETE", headers={"idempotency-key": "mine"})

    posted, put, deleted = crm.requests
    assert parse_qs(posted.body.decode()) == {"a": ["b&c=d"], "n": ["1", "2"]}
    assert (put.body, deleted.body, deleted.key) == (b"\xe9", b"", "mine")
    assert "a map" in (await failure(call(bench, "POST", headers=form, body="a=b"))).message


@pytest.mark.parametrize(
    ("reply", "body"),
    [
        (Reply(204), None),
        (Reply(body="007"), "007"),
        (Reply(body='{"a": NaN}'), {"a": "NaN"}),
        (Reply(body=b'{"a": '), '{"a": '),
        (Reply(body=b"\xef\xbb\xbf[1]"), [1]),
        (Reply(body=gzip.compress(b"[1]"), headers={"content-encoding": "gzip"}), [1]),
        (Reply(body=b"caf\xe9", headers={"content-type": "text/csv; charset=latin-1"}), "café"),
        (Reply(body=b"a", headers={"content-type": "text/csv; charset=nonsense"}), "a"),
        (Reply(body=b"caf\xe9", headers={"content-type": "text/csv; charset=hex"}), "café"),
        (Reply(body=b"caf\xe9\r\n", headers={"content-type": "text/csv"}), "café\r\n"),
        (Reply(body="é\ufffd\r\n".encode(), headers={"content-type": "text/csv"}), "é\ufffd\r\n"),
    ],
)
async def test_an_answer_is_read(bench, crm, reply, body):
    crm.on("*", reply)

    assert (await call(bench))["body"] == body


async def test_what_a_job_cannot_hold_is_left_out(bench, crm, monkeypatch):
    headers = {"content-type": "image/png", "Set-Cookie": "a=b", "X-Next-Page-Token": "2"}
    crm.on("*", Reply(body=b"\x89PNG\0", headers=headers))
    picture = await call(bench)
    monkeypatch.setattr(http_requests, "MAX_REPLY_BYTES", 2)

    assert (picture["body"], picture["omitted"]) == (None, "The body is 5 bytes, not text.")
    assert picture["headers"].keys() == {"content-type", "content-length", "x-next-page-token"}
    assert (await failure(call(bench))).code == "limit_exceeded"
    assert "over the limit" in (await call(bench, "POST"))["omitted"]


@pytest.mark.parametrize(
    ("reply", "read_waits", "write"),
    [
        (Reply(404), False, "http_error"),
        (Reply(501), False, "http_error"),
        (throttled(7), True, "waits"),
        (Reply(503, headers={"retry-after": "1"}), True, "outcome_unknown"),
        *((Reply(status), True, "outcome_unknown") for status in (500, 502, 503, 504)),
        (DROP, True, "outcome_unknown"),
        (HANG, True, "outcome_unknown"),
    ],
)
async def test_only_a_write_that_was_refused_may_be_sent_again(
    bench, crm, reply, read_waits, write
):
    crm.on("*", reply)
    bench.timeout_s = 0.5 if reply is HANG else 60
    read, wrote = await failure(call(bench)), await failure(call(bench, "POST"))

    assert (read.code, bool(read.outage)) == ("http_error", read_waits)
    assert ("waits" if wrote.outage else wrote.code) == write
    assert reply.status != 429 or wrote.outage.retry_after_s == 7


async def test_a_write_that_reached_nobody_waits(bench):
    with refusing_address() as address:
        configure(bench, url=f"http://{address}")

        assert (await failure(call(bench, "POST"))).outage.service == "crm"


async def test_only_a_read_follows_a_redirect_and_only_within_the_connection(bench, crm):
    with Service() as other:
        targets = {"in": "/api/new?a=1", "out": f"{other.url}/api/x", "up": "/apix", "loop": "loop"}
        for name, location in targets.items():
            crm.on(f"* /api/{name}", Reply(307, headers={"location": location}))
        crm.on("POST /api/made", Reply(303, headers={"location": "/api/new"}))

        assert (await call(bench, path="/in"))["body"] == {"ok": True}
        assert (await call(bench, "POST", "/made"))["status"] == 303
        for method, path in [("GET", "out"), ("GET", "up"), ("GET", "loop"), ("POST", "in")]:
            assert "not followed" in (await failure(call(bench, method, path))).message
        assert (await call(bench, path="/out", accept_status=[307]))["status"] == 307
    assert [request.target for request in crm.received("* /api/new")] == ["/api/new?v=2&a=1"]
    assert not other.requests + crm.received("* /apix")


async def test_a_models_path_cannot_leave_the_connection(bench, crm):
    for path in ("../a", "/a/%2e%2e/b", "%252e%252e%2fa", "a\\..\\b", "/..;/a", "//h", crm.url):
        refused = await failure(bench.call("http.crm", method="GET", path=path))
        assert refused.code == "invalid_arguments"
    await bench.call("http.crm", method="GET", path="@h/a b#c?d=http://e/../f")

    assert [request.target for request in crm.requests] == ["/api/@h/a%20b%23c?v=2&d=http://e/../f"]


async def test_a_tool_offers_the_connections_methods_and_an_mcp_server_wins(bench, crm):
    assert (await bench.find("http.crm")).spec.description.endswith("Customers.")
    assert await bench.toolbox.expand(["http.*"], bench.env) == ["http.crm"]
    configure(bench, url=crm.url, methods=["GET"])

    properties = (await bench.find("http.crm")).spec.parameters["properties"]
    assert (properties["method"]["enum"], "body" in properties) == (["GET"], False)
    assert "allows only GET" in (await failure(call(bench, "POST"))).message
    configure(bench, {"http": {"command": "false"}}, url=crm.url)
    assert not config.connections_of("http.crm", bench.env)
    assert (await call(bench))["status"] == 200


@pytest.mark.parametrize(
    ("crm", "message"),
    [
        ({"url": "crm.test"}, "must start with http"),
        ({"url": "${HOST}"}, "must start with http"),
        ({"url": "http://a:literal@crm.test"}, "holds a password"),
        ({"url": "http://crm.test", "headers": {"Authorization": "Bearer x"}}, "is a secret"),
        ({"url": "http://crm.test", "signing_secret": "whsec_x"}, "must not hold"),
        ({"url": "http://crm.test", "signing_secret": "${UNSET}"}, "needs UNSET"),
    ],
)
def test_a_mistake_in_a_connection_is_named(bench, crm, message):
    configure(bench, **crm)

    with pytest.raises(InputError, match=message):
        config.find_connection("crm", bench.env | {"HOST": "crm.test"})


def test_credentials_are_secret_and_settings_are_not(bench):
    headers = {"X-R": "${REGION}", "X-Custom": "${THING}", "Authorization": "Basic ${LOGIN}"}
    configure(bench, url="${BASE}/${SHOP}?v=${DAY}&api_key=${K}", headers=headers)
    login = base64.b64encode(b"me:correct-horse").decode()
    env = {"REGION": "eu-central-1", "SHOP": "acme-store", "DAY": "2026-01-01", "LOGIN": login}
    env |= {"BASE": "https://crm.test/hooks/a1b2c3d4e5f6g7h8", "THING": "who-knows", "K": "k+k"}

    logins = {login, login.rstrip("="), "me:correct-horse", "correct-horse"}
    assert config.secret_values(bench.env | env) == {
        "who-knows",
        "a1b2c3d4e5f6g7h8",
        "k+k",
        *logins,
    }


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("path: 'https://crm.test/a'", "a whole URL"),
        ("path: /a/../b", "has a `.`"),
        ("headers: {Host: a}", "cannot set Host"),
        ("headers: {X-Key: '${KEY}'}", "as it is written"),
        ("body: {a: 1}", "ignore the body of a GET"),
        ("method: PUT, body: '{{ inputs | tojson }}'", "one JSON string"),
        ("method: PUT, body: a=b, headers: {Content-Type: a/x-www-form-urlencoded}", "is text"),
        ("method: PUT, body: {}, headers: {Content-Type: multipart/form-data}", "multipart"),
    ],
)
def test_a_mistake_in_a_level_is_named(tmp_path, keys, message):
    level = f"{{id: a, kind: http, connection: crm, {keys}}}"
    (tmp_path / "s.yaml").write_text(f"id: s\nversion: 1.0.0\nlevels: [{level}]")

    (problem,) = check_file(tmp_path / "s.yaml", None).problems
    assert message in problem.message


def test_validate_doctor_and_the_worker_learn_of_a_connections_variables(bench):
    configure(bench, url="http://crm.test", headers={"X-Key": "${CRM_KEY}"}, methods=["GET"])
    file = bench.folder / "s.yaml"
    file.write_text(
        "id: s\nversion: 1.0.0\nlevels:\n- {id: a, kind: http, connection: crm, method: PUT}\n"
        "- {id: b, tools: [http.cmr]}"
    )
    exported = bench.env | {"CRM_KEY": "k"}

    printed = CliRunner().invoke(validate, [str(file)], env=exported).output
    assert "s.yaml:4: warning: The connection 'crm' allows only GET" in printed
    assert "s.yaml:5: warning: No connection is named 'cmr'. Did you mean 'crm'?" in printed
    assert "needs CRM_KEY" in next(doctor._check_connections(bench.env)).detail
    assert "CRM_KEY" in config.secret_variables(bench.env)


async def test_an_echoed_secret_is_masked_before_an_error_is_clipped(bench, crm):
    escaped = "".join(f"\\u{ord(char):04x}" for char in TOKEN)
    crm.on("*", Reply(401, "x" * 290 + TOKEN), Reply(401, f'{{"got": "{escaped}"}}'))

    for _ in range(2):
        assert "[redacted]" in (await failure(call(bench))).message
    for text in (quote(TOKEN), json.dumps(TOKEN), json.dumps(TOKEN).replace("/", "\\/")):
        assert "[redacted]" in secrets.redact_data([text])[0]
    for user in ("", "a:", "ab:", "abc:"):
        assert len(secrets.redact(base64.b64encode(f"{user}{TOKEN}".encode()).decode())) < 21
