"""The ways in which a model call can fail."""

from typing import Literal

from cerebrum.catalog.pricing import Usage
from cerebrum.errors import CerebrumError

ProviderErrorCode = Literal[
    "auth",
    "billing",
    "rate_limited",
    "unavailable",
    "stream_cut",
    "context_overflow",
    "model_not_found",
    "bad_request",
    "refused",
    "reply_truncated",
    "timeout",
    "level_timeout",
]


class ProviderError(CerebrumError):
    """A model call that gave no complete reply.

    `usage` is what it was billed for: all zeros if the provider rejected the request or was
    never reached, and None if that is unknown. `fitting_cap` is the output cap under which a
    request that was too large would have been accepted, if the provider's figures show one.
    """

    def __init__(
        self,
        fault: ProviderErrorCode,
        message: str,
        usage: Usage | None,
        retry_after_s: float | None = None,
        fitting_cap: int | None = None,
    ) -> None:
        super().__init__(fault, message)
        self.fault = fault
        self.usage = usage
        self.retry_after_s = retry_after_s
        self.fitting_cap = fitting_cap
        self.cut_text = ""
        """The text of a reply that was cut at its cap, with any reasoning between tags."""
        self.reasoning_bytes = 0
        """The size of the reasoning that a cut reply sent apart from its text."""
