"""Whose rights a `brain` job acts with. It is in the workflow's memo, which no input can set."""

from cerebrum.payloads.base import Payload

ASKER_MEMO = "cerebrum_asker"


class Asker(Payload, frozen=True):
    """Who made a `brain` request. Without a token or operator rights, it can only read."""

    token_id: str | None = None
    is_operator: bool = False
    name: str | None = None


NO_RIGHTS = Asker()
OPERATOR = Asker(is_operator=True)
