"""What reaches the API: forms, deliveries to hooks and their signatures, and chat requests."""

import hmac
import json
from urllib.parse import urlencode

from pydantic import ValidationError

from cerebrum.api.pages.input_fields import LIMIT_LABELS, read_inputs, read_limits
from cerebrum.api.protocols.chat_request import ChatRequest
from cerebrum.errors import InputError
from cerebrum.integrations.webhooks.deliveries import HookDelivery
from cerebrum.integrations.webhooks.signatures import is_authentic, signed_headers
from cerebrum.spec.json_schema.forms import form_problems, with_text
from cerebrum.spec.json_schema.validator import violations
from cerebrum.store.webhooks.hooks import Hook
from cerebrum.util.values import clean
from tests.fuzz.harness import JSON_WORDS, ODD_CHARACTERS, Harness, rejected, text_of, value_of

_SECRET = "whsec_" + "fuzz" * 8
_FORM_TYPE = {"content-type": "application/x-www-form-urlencoded"}
_LINE = {"type": "object", "properties": {"amount": {"type": "number", "multipleOf": 0.01}}}
_SCHEMA = {
    "type": "object",
    "properties": {
        "n": {"type": "integer", "minimum": 0},
        "rate": {"type": "number"},
        "ok": {"type": "boolean"},
        "size": {"enum": ["s", 2, None]},
        "day": {"type": "string", "format": "date"},
        "tags": {"type": "array", "items": {"type": "string"}},
        "lines": {"type": "array", "items": _LINE},
    },
}
_HOOK = Hook(
    name="h",
    tenant="t",
    scenario="s",
    key="{{ body.id }}",
    session="t-{{ body.ticket.id }}",
    labels={"n": "{{ body.n }}"},
    when="!has(body.skip)",
)
_FIELD_WORDS = [*(f"{name}=" for name in _SCHEMA["properties"]), *JSON_WORDS, *ODD_CHARACTERS]


def job_form(data):
    """Each line is `field=text`."""
    fields = dict(_pairs(data))
    try:
        limits = read_limits(fields)
        inputs = read_inputs(_SCHEMA, {f"inputs.{name}": text for name, text in fields.items()})
    except InputError as error:
        return rejected(error)
    assert clean([inputs, limits]) == [inputs, limits]
    assert not violations(_SCHEMA, inputs)
    assert all(limit is None or limit >= 0 for limit in limits.values())
    return bool(inputs)


def gate_form(data):
    """Each line is `path=text`, as `--set` takes it."""
    proposed = {"n": 1, "lines": [{"amount": 2.5}]}
    values, original = proposed, json.dumps(proposed)
    try:
        for path, text in _pairs(data):
            values = with_text(_SCHEMA, values, path, text)
        problems = form_problems(_SCHEMA, values, proposed)
    except InputError as error:
        return rejected(error)
    assert json.dumps(proposed) == original
    if problems:
        return rejected(*problems.values())
    assert not violations(_SCHEMA, values)
    return values != proposed


def _pairs(data):
    return [line.partition("=")[::2] for line in text_of(data).split("\n") if line]


def delivery(data):
    try:
        first, again = (HookDelivery(_HOOK, _SECRET, _FORM_TYPE, data) for _ in range(2))
        first.reason_to_ignore()
        fields = first.job_fields(_SCHEMA)
    except InputError as error:
        return rejected(error)
    assert first.idempotency_key() == again.idempotency_key()
    del fields["budget"]
    assert clean(fields) == fields
    if isinstance(body := value_of(data), dict):
        as_github_form = urlencode({"payload": json.dumps(body)}).encode()
        wrapped = HookDelivery(_HOOK, _SECRET, _FORM_TYPE, as_github_form)
        assert wrapped.job_fields(_SCHEMA)["inputs"] == fields["inputs"] == body
    return True


def signature(data):
    """Headers, an empty line and a body. Only what was signed with the secret is authentic."""
    head, _, body = data.partition(b"\n\n")
    headers = dict(line.partition(": ")[::2] for line in head.decode("latin-1").split("\n"))
    signed = signed_headers(_SECRET, "id", body)
    assert not is_authentic(_SECRET, headers, body)
    assert not is_authentic(_SECRET, signed | headers, body + b" ")
    github = {
        "x-hub-signature-256": f"sha256={hmac.digest(_SECRET.encode(), body, 'sha256').hex()}"
    }
    assert is_authentic(_SECRET, headers | signed, body)
    assert is_authentic(_SECRET, headers | github, body)
    return bool(body)


def chat(data):
    try:
        request = ChatRequest.model_validate(value_of(data))
    except ValidationError:
        return False
    try:
        request.check_supported()
        (prompt, turns), files = request.conversation(), request.files()
    except InputError as error:
        return rejected(error)
    asked = [message for message in request.messages if message.role == "user"]
    assert prompt == asked[-1].text()
    if not request.session:
        assert all(any(each.text() in turn.prompt for turn in turns) for each in asked[:-1])
    assert bool(files) == any(message.attachments() for message in asked)
    return True


_PARTS = [
    {"type": "text", "text": "And this?"},
    {"type": "image_url", "image_url": {"url": "data:image/png;base64,aGk="}},
    {"type": "file", "file": {"file_data": "aGk=", "filename": "a.txt"}},
]
_CHAT = {
    "model": "quick_qa",
    "messages": [
        *({"role": role, "content": "Hi"} for role in ("system", "user", "assistant")),
        {"role": "user", "content": _PARTS},
    ],
    "tool_choice": {"allowed_tools": {"mode": "auto"}},
    "response_format": {"type": "json_schema", "json_schema": {"schema": _LINE}},
}

HARNESSES = {
    "job_forms": Harness(
        job_form,
        ['n=3\nrate=.5\nok=on\nsize=2\ntags=a\nlines=[{"amount": 1}]\nmax_cost_usd=1', "n=3"],
        [*(f"{name}=" for name in LIMIT_LABELS), "inf", "9" * 40, *_FIELD_WORDS],
    ),
    "gate_forms": Harness(
        gate_form,
        ['lines[0].amount=1,200.50\nlines.1={"amount": 2}\ntags=a\nday=2026-01-31', "n=2"],
        ["[-1]", '["', "9" * 40, *_FIELD_WORDS],
    ),
    "deliveries": Harness(
        delivery,
        ['{"id": 1, "ticket": {"id": " "}, "n": [null]}', "n=3&tags=a&tags=b&x=%C3%A9", "[1]"],
        ["payload=", "%00", "%ff", '"skip":', *_FIELD_WORDS],
    ),
    "signatures": Harness(
        signature,
        [
            "webhook-id: a\nwebhook-timestamp: 1700000000\nwebhook-signature: v1,aGk= v2,x\n\n{}",
            "webhook-signature: v1,aGk=\n\n{}",
            "authorization: Bearer a\nx-gitlab-token: b\nx-hub-signature-256: sha256=0\n\n{}",
        ],
        ["nan", "inf", "1e999", "v1,", "é"],
    ),
    "chat": Harness(
        chat,
        [json.dumps(_CHAT)],
        [*ChatRequest.model_fields, "tool", "developer", "refusal", "file_id", "$ref", "pattern"],
        structured=True,
    ),
}
