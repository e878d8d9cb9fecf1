"""What every adapter takes and gives. Workflow code may import this."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel

from cerebrum.errors import CerebrumError
from cerebrum.spec.scenario import Effort

Fault = Literal[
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


class Usage(BaseModel, frozen=True):
    """Each token is in exactly one of the first four counts."""

    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    reasoning: int = 0
    """The part of `output` that was reasoning."""

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write

    @property
    def total(self) -> int:
        return self.prompt + self.output


class ToolSpec(BaseModel, frozen=True):
    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON Schema for its arguments."""


class ToolCall(BaseModel, frozen=True):
    id: str
    name: str
    arguments: str
    """JSON text as the model wrote it, which may be anything."""


class ToolResult(BaseModel, frozen=True):
    text: str
    is_error: bool = False


class Turn(BaseModel, frozen=True):
    """A reply that calls tools."""

    text: str = ""
    calls: list[ToolCall]
    native: Any = None
    """What its provider wants back untouched, such as thinking blocks. None in a scripted one."""


class Exchange(BaseModel, frozen=True):
    turn: Turn
    results: list[ToolResult]
    """One for each call, in order."""


class Request(BaseModel, frozen=True):
    prompt: str
    system: str | None = None
    reply_schema: dict[str, Any] | None = None
    effort: Effort | None = None
    max_output_tokens: int
    tools: list[ToolSpec] = []
    history: list[Exchange] = []
    """What has followed the prompt, all with this model."""


@dataclass(frozen=True)
class Reply:
    """A whole answer. Anything less is a `ProviderError`."""

    text: str
    usage: Usage | None
    """None if the provider reported none."""
    turn: Turn | None = None
    """Set if the model calls tools."""


class ProviderError(CerebrumError):
    """A call that gave no answer.

    `usage` is what it was billed for: all zeros if the provider turned the request away or was
    never reached, and None if that is unknown.
    """

    def __init__(
        self, fault: Fault, message: str, usage: Usage | None, retry_after_s: float | None = None
    ) -> None:
        super().__init__(fault, message)
        self.fault = fault
        self.usage = usage
        self.retry_after_s = retry_after_s
