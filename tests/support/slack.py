"""A mock of Slack's Web API, and the signed requests that Slack sends for a click."""

import hashlib
import hmac
import json
import time
from urllib.parse import parse_qsl, urlencode

from slack_sdk.models.blocks import Block

from tests.support.provider import Handler, LoopbackServer

TOKEN = "xoxb-stand-in-token"
SECRET = "stand-in-signing-secret"


class Slack(LoopbackServer):
    """The mock server. `env` has the variables that point Cerebrum at it."""

    def __init__(self):
        super().__init__(_SlackHandler)
        self.calls = []
        """The method and arguments of each accepted call."""
        self.refusals = []
        """Error replies (status, body, headers) for the next calls."""
        self.env = {
            "SLACK_BOT_TOKEN": TOKEN,
            "SLACK_SIGNING_SECRET": SECRET,
            "SLACK_API_URL": f"{self.url}/api",
        }

    def sent(self, method, about=""):
        return [body for name, body in self.calls if name == method and about in json.dumps(body)]


class _SlackHandler(Handler):
    def do_POST(self):
        server, text = self.server, self.read_body().decode()
        body = json.loads(text) if "json" in self.headers["content-type"] else dict(parse_qsl(text))
        if server.refusals:
            return self.reply(*server.refusals.pop(0))
        if self.headers["authorization"] != f"Bearer {TOKEN}":
            return self.reply(200, {"ok": False, "error": "invalid_auth"})
        check_blocks(body.get("blocks", []))
        body.setdefault("ts", f"1700000000.{len(server.calls):06}")
        server.calls.append((self.path.removeprefix("/api/"), body))
        return self.reply(200, {"ok": True, "channel": body["channel"], "ts": body["ts"]})


def check_blocks(blocks):
    """Validate blocks against the limits in Slack's SDK."""
    for block in Block.parse_all(json.loads(json.dumps(blocks))):
        block.to_dict()


def buttons(post):
    rows = [block["elements"] for block in post["blocks"] if block["type"] == "actions"]
    return {button["text"]["text"]: button for row in rows for button in row}


def click(post, label, user, typed=None):
    button = buttons(post)[label]
    payload = {
        "type": "block_actions",
        "user": {"id": user, "username": "whatever-they-like"},
        "channel": {"id": post["channel"]},
        "actions": [{"type": "button", "action_id": button["action_id"], "value": button["value"]}],
        "state": {"values": {"box": {"box": {"type": "plain_text_input", "value": typed}}}},
    }
    return urlencode({"payload": json.dumps(payload)}).encode()


def signed(body, secret=SECRET, age_s=0):
    timestamp = str(int(time.time()) - age_s)
    digest = hmac.new(secret.encode(), b"v0:%s:%s" % (timestamp.encode(), body), hashlib.sha256)
    return {"X-Slack-Request-Timestamp": timestamp, "X-Slack-Signature": f"v0={digest.hexdigest()}"}
