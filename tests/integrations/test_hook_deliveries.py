"""Authenticating and reading a delivery to a hook, with no server."""

import json
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

import pytest
from standardwebhooks import Webhook

from cerebrum.errors import InputError
from cerebrum.integrations.webhooks.deliveries import HookDelivery, check_hook
from cerebrum.integrations.webhooks.signatures import is_authentic, new_secret, signed_headers
from cerebrum.payloads.job import Project
from cerebrum.store.webhooks.hooks import Hook

SECRET = new_secret()
FORM = {"content-type": "application/x-www-form-urlencoded"}


def hook(**fields):
    return Hook(**{"name": "desk", "tenant": "acme", "scenario": "support"} | fields)


def delivery(body, headers=None, **fields):
    content = body if isinstance(body, bytes) else json.dumps(body).encode()
    return HookDelivery(hook(**fields), SECRET, headers or {}, content)


def standard(secret, body, age_s=0):
    at = datetime.now(UTC) - timedelta(seconds=age_s)
    return {
        "webhook-id": "msg_1",
        "webhook-timestamp": str(int(at.timestamp())),
        "webhook-signature": Webhook(secret).sign("msg_1", at, body),
    }


def test_the_example_in_githubs_docs_is_accepted():
    digest = "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    headers = {"x-hub-signature-256": f"sha256={digest}"}

    assert is_authentic("It's a Secret to Everybody", headers, b"Hello, World!")
    assert not is_authentic("It's a Secret to Everybody", headers, b"Hello, World!\n")


def test_gitlab_sends_the_secret_itself():
    assert is_authentic(SECRET, {"x-gitlab-token": SECRET}, b"{}")
    assert not is_authentic(SECRET, {"x-gitlab-token": "other"}, b"{}")


def test_a_payload_names_the_branch_or_is_refused():
    project = Project(repo="https://git.test/a/b", ref="{{ body.ref }}", pull_request=True)
    fields = delivery({"ref": "cerebrum/a"}, project=project).job_fields(None)

    assert fields["project"] == {"repo": project.repo, "ref": "cerebrum/a", "pull_request": True}
    for body in ({}, {"ref": None}, {"ref": " "}):
        with pytest.raises(InputError, match="--ref"):
            delivery(body, project=project).job_fields(None)
    with pytest.raises(InputError, match="--ref"):
        check_hook(hook(project=Project(ref="{{ inputs.ref }}")))


def test_a_standard_signature_must_be_fresh_and_cover_the_id_and_the_body():
    good = standard(SECRET, b"{}")
    rotated = f"{standard(new_secret(), b'{}')['webhook-signature']} {good['webhook-signature']}"

    assert is_authentic(SECRET, good | {"webhook-signature": rotated}, b"{}")
    assert not is_authentic(SECRET, good, b"{ }")
    for wrong in (
        good | {"webhook-id": "msg_2"},
        good | {"webhook-timestamp": "nan"},
        good | {"webhook-signature": "é v1"},
        standard(SECRET, b"{}", age_s=600),
        standard(SECRET, b"{}", age_s=-600),
        {"authorization": "Bearer é", "x-hub-signature-256": "é"},
        {},
    ):
        assert not is_authentic(SECRET, wrong, b"{}")


def test_a_secret_without_the_prefix_works_as_base64_and_as_bytes():
    plain = "chosenbythesender123"

    for key in (plain, plain.encode()):
        assert is_authentic(plain, standard(key, b"{}"), b"{}")
        assert Webhook(key).verify(b"{}", signed_headers(plain, "msg_1", b"{}")) == {}
    assert " " not in signed_headers(SECRET, "msg_1", b"{}")["webhook-signature"]


@pytest.mark.parametrize(
    ("content", "headers", "inputs"),
    [
        (b'[{"n": 1}]', {}, {"items": [{"n": 1}]}),
        (b"", {}, {}),
        (b'{"text": "a\\u0000=b"}', FORM, {"text": "a\ufffd=b"}),
        (urlencode({"payload": '{"n": 1}'}).encode(), FORM, {"n": 1}),
        (b"n=3&zip=007&t=a&t=Zo%C3%AB", FORM, {"n": 3, "zip": "007", "t": ["a", "Zoë"]}),
    ],
)
def test_the_payload_becomes_the_inputs(content, headers, inputs):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}

    assert delivery(content, headers).job_fields(schema)["inputs"] == inputs


@pytest.mark.parametrize("content", [b'{"a":', b"12", b'{"a": NaN}', b"[" * 100_000])
def test_a_body_that_cannot_be_inputs_is_refused(content):
    with pytest.raises(InputError):
        delivery(content, {"content-type": "application/json"})


def test_templates_read_headers_in_any_case_but_no_credential():
    headers = {"x-event": "opened", "authorization": "Bearer x", "x-own": SECRET, "cookie": "c"}
    prompt = "{{ headers['X-Event'] }} {{ headers.x_event }} {{ headers }} {{ body.text }}"

    fields = delivery({"text": "{{ 6 * 7 }}"}, headers, prompt=prompt).job_fields(None)

    assert fields["prompt"] == 'opened opened {"x-event": "opened"} {{ 6 * 7 }}'


@pytest.mark.parametrize("template", ["{{ body.id }}", "ticket-{{ body.id }}"])
@pytest.mark.parametrize("body", [{}, {"id": None}, {"id": " "}])
def test_a_key_or_a_session_with_no_value_joins_no_deliveries(template, body):
    read = delivery(body, key=template, session=template)

    assert (read.idempotency_key(), read.job_fields(None)["session"]) == (None, None)
    assert ["--key" in read.warnings[0], "--session" in read.warnings[1]] == [True, True]
    assert delivery(body, {"webhook-id": "1"}, key=template).idempotency_key()


def test_keys_differ_by_hook_and_by_source():
    def key(headers=None, **fields):
        return delivery({"id": 0}, headers, **fields).idempotency_key()

    by_id = key(key="{{ body.id }}")
    by_header = [key({name: "0"}) for name in ("webhook-id", "x-github-delivery")]

    assert by_id == key({"webhook-id": "other"}, key="{{ body.id }}")
    assert len({None, by_id, *by_header, key(key="{{ body.id }}", name="shop")}) == 5


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"name": "a/b"}, "A hook's name"),
        ({"prompt": "{{ body"}, "--prompt: Bad template"),
        ({"session": "{{ inputs.id }}"}, "--session: nothing here is named 'inputs'"),
        ({"labels": {"a": "{{ headers.Authorization }}"}}, "--label a: the header"),
        ({"key": "body.id"}, "every delivery would be a repeat"),
        ({"when": "action == 'opened'"}, "--when: nothing here"),
    ],
)
def test_mistakes_are_found_at_creation(fields, message):
    with pytest.raises(InputError, match=message):
        check_hook(hook(**fields))
