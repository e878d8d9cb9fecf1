"""Slack's payloads: the clicks that arrive, and the blocks that show a gate."""

import asyncio
import json
import tempfile
import time
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlencode
from uuid import UUID

from slack_sdk.signature import SignatureVerifier

from cerebrum.api.routes import slack
from cerebrum.integrations.slack.blocks import MAX_LABEL, MAX_TEXT, gate_blocks
from cerebrum.integrations.slack.messages import GateMessage
from cerebrum.payloads.job import Gate
from cerebrum.util.values import clean
from tests.fuzz.harness import JSON_WORDS, ODD_CHARACTERS, Harness, rejected, text_of

_SECRET = "signing-secret-of-the-fuzzer"
_TICKET = UUID(int=1)
_CONFIG = "tenants: {t: {channel: C1, users: {U1: {name: ana, roles: [lead]}}}}"


def click(data):
    """The input is the signed payload. Nothing is sent, and only a listed user decides."""
    body, now, decisions = urlencode({"payload": data}).encode(), str(int(time.time())), []
    signature = SignatureVerifier(_SECRET).generate_signature(timestamp=now, body=body)
    headers = {"x-slack-request-timestamp": now, "x-slack-signature": signature}
    env = {"SLACK_SIGNING_SECRET": _SECRET, "CEREBRUM_CONFIG_DIR": _folder().name}

    async def read_body():
        return body

    async def decide(job_id, decision):
        decisions.append(decision)
        return SimpleNamespace(refusal=None)

    async def handle():
        backend = SimpleNamespace(environment=lambda: env, client=SimpleNamespace(decide=decide))
        request = SimpleNamespace(body=read_body, headers=headers)
        if not (task := (await slack.slack_actions(backend, request)).background):
            return False
        _, parsed = task.args
        if reason := await slack._decide(backend, parsed, _message(prompt="?", options=["a", "b"])):
            assert not decisions
            return rejected(reason)
        (decision,) = decisions
        assert (parsed.user_id, decision.by, decision.roles) == ("U1", "ana", ["lead"])
        assert clean(decision.model_dump()) == decision.model_dump()
        return True

    return asyncio.run(handle())


def blocks(data):
    """The input is a question, with an option after each `|`. Slack's limits hold for any."""
    prompt, *options = text_of(data).split("|")
    for kind in ("question", "tool"):
        message = _message(kind=kind, prompt=prompt, options=options or None)
        for block in gate_blocks(message, None):
            labels = [each["text"] for each in block.get("elements", ()) if "action_id" in each]
            assert len({label["text"] for label in labels}) == len(labels) <= 25
            for label in labels:
                _assert_fits(label, MAX_LABEL)
            if "text" in block:
                _assert_fits(block["text"], MAX_TEXT)
    return bool(options)


def _assert_fits(element, limit):
    text = element["text"]
    assert element["type"] == "plain_text" and "<" not in text
    assert text.strip() and len(text.encode("utf-16-le")) <= 2 * limit


def _message(**fields):
    unset = dict.fromkeys(("channel", "ts", "decided_by", "comment", "answer"))
    job = {"job_id": "j", "tenant": "t", "scenario_id": "s"}
    gate = Gate(gate_id="g", **fields)
    return GateMessage(ticket=_TICKET, failures=0, gate=gate, status="open", **job, **unset)


@cache
def _folder():
    folder = tempfile.TemporaryDirectory()
    Path(folder.name, "slack.yaml").write_text(_CONFIG)
    return folder


_CLICK = {
    "type": "block_actions",
    "user": {"id": "U1"},
    "channel": {"id": "C1"},
    "actions": [{"action_id": "option_1", "value": str(_TICKET)}],
    "state": {"values": {"box": {"box": {"value": "Fine."}}}},
}

HARNESSES = {
    "slack_clicks": Harness(
        click,
        [json.dumps(_CLICK)],
        ["approve", "reject", "answer", "option_9", "U2", *JSON_WORDS, *ODD_CHARACTERS],
        structured=True,
    ),
    "slack_blocks": Harness(
        blocks,
        ['Call it?\n\n{"to": "<!channel>", "n": [1]}|Yes|No & more| '],
        ["&" * 20, "a" * 60, "\x1b", *JSON_WORDS, *ODD_CHARACTERS],
    ),
}
