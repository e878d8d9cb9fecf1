"""Signing and authenticating webhooks: Standard Webhooks, GitHub's signature and plain tokens."""

import base64
import hmac
import secrets
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime

from standardwebhooks.webhooks import EmptyWebhookSecretError, Webhook, WebhookVerificationError

_PREFIX = "whsec_"


def new_secret() -> str:
    return _PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


def signed_headers(secret: str, message_id: str, body: bytes) -> dict[str, str]:
    """Return the Standard Webhooks headers for a message that is sent now."""
    now = datetime.now(UTC)
    return {
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": " ".join(key.sign(message_id, now, body) for key in _keys(secret)),
    }


def is_authentic(secret: str, headers: Mapping[str, str], body: bytes) -> bool:
    """Whether the request shows that its sender has the secret. Header names are in lower case."""
    scheme, _, token = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer" and _equal(token.strip(), secret):
        return True
    if _equal(headers.get("x-gitlab-token", ""), secret):
        return True
    if signature := headers.get("x-hub-signature-256"):
        digest = hmac.new(secret.encode(), body, "sha256").hexdigest()
        if _equal(signature, f"sha256={digest}"):
            return True
    for key in _keys(secret):
        with suppress(WebhookVerificationError):
            key.verify(body, dict(headers), json_parse=False)
            return True
    return False


def _equal(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(), expected.encode())


def _keys(secret: str) -> list[Webhook]:
    """Without the prefix, some systems decode a secret as base64 and others use its bytes."""
    keys = []
    with suppress(ValueError, EmptyWebhookSecretError):
        keys.append(Webhook(secret))
    if not (keys and secret.startswith(_PREFIX)):
        keys.append(Webhook(secret.encode()))
    return keys
