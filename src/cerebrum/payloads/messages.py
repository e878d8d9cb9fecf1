"""Model requests and replies. A conversation is a list of messages made of typed parts.

Version 0.1.0 stored requests and replies in another shape, which the validators here still read.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from cerebrum.catalog.entries import Api
from cerebrum.catalog.pricing import Usage
from cerebrum.spec.scenario import Effort
from cerebrum.util.values import is_none


class TextPart(BaseModel, frozen=True):
    type: Literal["text"] = "text"
    text: str


class ReasoningPart(BaseModel, frozen=True):
    """Reasoning that the provider needs back unchanged. Only the adapter for `api` reads it."""

    type: Literal["reasoning"] = "reasoning"
    api: Api
    blocks: list[dict[str, Any]]
    tokens: int
    """An upper bound on the reasoning tokens that the blocks encode, however short they are."""


class ToolCall(BaseModel, frozen=True):
    type: Literal["tool_call"] = "tool_call"
    id: str
    name: str
    arguments: str
    """The text that the model wrote, which may not be valid JSON."""
    rejection: str | None = Field(None, exclude_if=is_none)
    """Why the provider itself rejected the call. It is not run, and this is its error."""


class ToolResult(BaseModel, frozen=True):
    type: Literal["tool_result"] = "tool_result"
    text: str
    is_error: bool = False
    call_id: str = ""
    """Set when the request is prepared for a provider, since call ids may be rewritten then."""


FileForm = Literal["text", "pictures", "text_and_pictures", "pdf", "omitted"]
"""How a file is shown to a model."""


class FileMeasurements(BaseModel, frozen=True):
    """What decides which models can take a file, and what it can cost."""

    kind: Literal["text", "picture", "pdf"]
    bytes: int
    text_bytes: int = 0
    pages: int = 0
    pictures: int = 0
    """How many pictures show it: a picture's pages, or a PDF's scanned ones."""
    width: int = 0
    """With `height`, the most pixels that one of those is sent with."""
    height: int = 0
    is_encrypted: bool = False
    """It opens with no password, but providers refuse it as a PDF."""


class FilePart(BaseModel, frozen=True):
    """One of the job's files. Its content is loaded only to be sent."""

    type: Literal["file"] = "file"
    id: str
    name: str
    measurements: FileMeasurements
    sent_as: FileForm = "omitted"
    """Set for each model that is called."""


class MediaPart(BaseModel, frozen=True):
    """A picture or a PDF, in a request that is being sent. It is never stored."""

    type: Literal["media"] = "media"
    media_type: Literal["image/jpeg", "image/png", "application/pdf"]
    name: str
    base64: str = Field(repr=False)

    @property
    def is_pdf(self) -> bool:
        return self.media_type == "application/pdf"

    @property
    def data_url(self) -> str:
        return f"data:{self.media_type};base64,{self.base64}"


FileContents = Mapping[str, Sequence[TextPart | MediaPart]]
"""The parts that are sent in place of each file, by its id."""


class UserMessage(BaseModel, frozen=True):
    role: Literal["user"] = "user"
    parts: list[TextPart | FilePart | MediaPart]

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, TextPart))

    @property
    def files(self) -> list[FilePart]:
        return [part for part in self.parts if isinstance(part, FilePart)]


class AssistantMessage(BaseModel, frozen=True):
    role: Literal["assistant"] = "assistant"
    parts: list[Annotated[ReasoningPart | TextPart | ToolCall, Field(discriminator="type")]]

    @classmethod
    def of(
        cls, text: str, calls: Iterable[ToolCall] = (), reasoning: ReasoningPart | None = None
    ) -> Self:
        parts = (reasoning, TextPart(text=text) if text else None, *calls)
        return cls(parts=[part for part in parts if part])

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, TextPart))

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [part for part in self.parts if isinstance(part, ToolCall)]

    @property
    def reasoning(self) -> ReasoningPart | None:
        return next((part for part in self.parts if isinstance(part, ReasoningPart)), None)

    @model_validator(mode="before")
    @classmethod
    def _upgrade_from_0_1_0(cls, data: Any) -> Any:
        if not (isinstance(data, dict) and "calls" in data):
            return data
        native = data.get("native")
        reasoning = ReasoningPart(**native, blocks=native["parts"]) if native else None
        return dict(cls.of(data["text"], (ToolCall(**call) for call in data["calls"]), reasoning))


class ToolMessage(BaseModel, frozen=True):
    """The results of the previous message's tool calls: one for each call, in order."""

    role: Literal["tool"] = "tool"
    parts: list[ToolResult]


Message = Annotated[UserMessage | AssistantMessage | ToolMessage, Field(discriminator="role")]


class ToolSpec(BaseModel, frozen=True):
    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON Schema for its arguments."""


class ModelRequest(BaseModel, frozen=True):
    messages: list[Message]
    system: str | None = None
    reply_schema: dict[str, Any] | None = None
    effort: Effort | None = None
    max_output_tokens: int
    temperature: float | None = None
    top_p: float | None = None
    stop: list[str] = []
    tools: list[ToolSpec] = []
    counted_tokens: int | None = Field(None, exclude_if=is_none)
    """The provider's count of the input with its margin, if one was needed. It is not sent."""

    @property
    def prompt(self) -> str:
        """The text of the last user message. Any before it are a session's earlier turns."""
        return next((m.text for m in reversed(self.messages) if isinstance(m, UserMessage)), "")

    @property
    def files(self) -> list[FilePart]:
        return [file for m in self.messages if isinstance(m, UserMessage) for file in m.files]

    @property
    def history_turns(self) -> int:
        """How many earlier turns, of two messages each, come before the prompt."""
        return max(0, sum(isinstance(message, UserMessage) for message in self.messages) - 1)

    def with_history(self, turns: int) -> Self:
        """Return a copy with only that many of the latest earlier turns."""
        messages = self.messages[2 * (self.history_turns - turns) :]
        return self.model_copy(update={"messages": messages})

    @property
    def last_results(self) -> list[ToolResult]:
        """The tool results that the conversation ends with. Empty on its first turn."""
        return last.parts if isinstance(last := self.messages[-1], ToolMessage) else []

    @model_validator(mode="before")
    @classmethod
    def _upgrade_from_0_1_0(cls, data: Any) -> Any:
        if not (isinstance(data, dict) and "prompt" in data):
            return data
        messages: list[Message] = []
        # The journal row of a later turn has an empty prompt, and only the last exchange.
        if data["prompt"] or not data.get("history"):
            messages.append(UserMessage(parts=[TextPart(text=data["prompt"])]))
        for exchange in data.get("history", ()):
            messages += [
                AssistantMessage(**exchange["turn"]),
                ToolMessage(parts=exchange["results"]),
            ]
        return data | {"messages": messages}


@dataclass(frozen=True)
class ModelReply:
    """A complete reply. An incomplete one is a `ProviderError`."""

    message: AssistantMessage
    usage: Usage | None
    """None if the provider reported none."""
