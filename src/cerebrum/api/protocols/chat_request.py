"""The body of a chat completion request, and its conversion to a job's input."""

import binascii
import mimetypes
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import unquote_to_bytes

from pydantic import BaseModel, ConfigDict, Field

from cerebrum.errors import ErrorCode, InputError
from cerebrum.payloads.job import BudgetLimits, Turn
from cerebrum.spec.json_schema.validator import schema_problems
from cerebrum.spec.problems import quoted
from cerebrum.spec.scenario import Compute

_INSTRUCTION_ROLES = ("system", "developer")
# Without a reply, the model would read that none was sent.
_ACKNOWLEDGED = "Understood."
_TEXT_PARTS = ("text", "refusal")


class ChatImage(BaseModel):
    url: str
    """A `data:` URL."""


class ChatFile(BaseModel):
    file_data: str | None = None
    """A `data:` URL, or bare base64."""
    file_id: str | None = None
    """The id from `POST /v1/files`."""
    filename: str | None = None


class ChatPart(BaseModel):
    type: str
    text: str | None = None
    refusal: str | None = None
    image_url: ChatImage | str | None = None
    file: ChatFile | None = None


class ChatMessage(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[ChatPart] | None = None

    def text(self) -> str:
        if not isinstance(self.content, list):
            return self.content or ""
        return "\n".join(p.text or p.refusal or "" for p in self.content if p.type in _TEXT_PARTS)

    def attachments(self) -> list[ChatPart]:
        parts = self.content if isinstance(self.content, list) else []
        return [part for part in parts if part.type not in _TEXT_PARTS]


class ChatStreamOptions(BaseModel):
    include_usage: bool | None = None


class ChatJsonSchema(BaseModel):
    definition: dict[str, Any] = Field({}, alias="schema")


class ChatResponseFormat(BaseModel):
    type: Literal["text", "json_object", "json_schema"] = "text"
    json_schema: ChatJsonSchema | None = None


@dataclass(frozen=True)
class ChatUpload:
    name: str
    content: bytes
    media_type: str | None


class ChatRequest(BaseModel):
    """Other parameters, such as `temperature`, are ignored: the scenario sets them."""

    model_config = ConfigDict(extra="allow")

    model: str
    """A scenario's id."""
    messages: list[ChatMessage] = Field(min_length=1)
    stream: bool | None = None
    stream_options: ChatStreamOptions | None = None
    response_format: ChatResponseFormat | None = None
    """The job's output is checked against it. It does not change what the job does."""
    n: int | None = None
    tool_choice: str | dict[str, Any] | None = None
    function_call: str | dict[str, Any] | None = None
    logprobs: bool | None = None
    modalities: list[str] | None = None
    inputs: dict[str, Any] | None = None
    session: str | None = None
    labels: dict[str, str] | None = None
    compute: Compute | None = None
    budget: BudgetLimits | None = None

    def check_supported(self) -> None:
        unsupported = {
            "`n` must be 1: a job has one answer.": self.n not in (None, 1),
            "`tool_choice` cannot force a call: a scenario calls only its own tools.": (
                _forces_call(self.tool_choice) or _forces_call(self.function_call)
            ),
            "`logprobs` are not available.": self.logprobs,
            "`modalities` can hold only `text`.": set(self.modalities or ()) - {"text"},
        }
        for message in (message for message, asked in unsupported.items() if asked):
            raise _invalid(message)
        if (schema := self.output_schema()) and (problems := schema_problems(schema)):
            raise _invalid(f"The schema in `response_format` is unusable: {'; '.join(problems)}.")

    def output_schema(self) -> dict[str, Any] | None:
        """Return the schema that the answer must fit, if the client asks for JSON."""
        wanted = self.response_format
        if wanted is None or wanted.type == "text":
            return None
        return wanted.json_schema.definition if wanted.json_schema else {"type": "object"}

    def conversation(self) -> tuple[str, list[Turn]]:
        """Return the prompt, and the turns before it.

        System messages become the first turn, as the user's words. A level's own `system` is the
        only system prompt that its model gets.
        """
        spoken = [
            m for m in self.messages if m.role == "user" or (m.role == "assistant" and m.text())
        ]
        if not spoken or spoken[-1].role != "user" or self.messages[-1].role == "tool":
            raise _invalid("`messages` must end with a user's message, which is the job's prompt.")
        exchanges: list[tuple[list[str], list[str]]] = []
        # A session has its own turns, with any edits, so the client's copy would repeat them.
        for message in () if self.session else spoken[:-1]:
            if not exchanges or (message.role == "user" and exchanges[-1][1]):
                exchanges.append(([], []))
            exchanges[-1][message.role == "assistant"].append(message.text())
        instructions = [
            t for m in self.messages if m.role in _INSTRUCTION_ROLES and (t := m.text())
        ]
        if instructions:
            exchanges.insert(0, (instructions, [_ACKNOWLEDGED]))
        turns = [
            Turn(prompt="\n\n".join(asked), output="\n\n".join(replies) or None)
            for asked, replies in exchanges
        ]
        return spoken[-1].text(), turns

    def files(self) -> list[ChatUpload | str]:
        """Return the latest message's attachments: uploads, and the ids of stored files.

        If it has none, an earlier message's are used, because a follow-up is about those.
        """
        for message in reversed(self.messages):
            if message.role == "user" and (parts := message.attachments()):
                return [_read_attachment(part, number) for number, part in enumerate(parts, 1)]
        return []


def _forces_call(choice: str | dict[str, Any] | None) -> bool:
    if isinstance(choice, dict) and isinstance(allowed := choice.get("allowed_tools"), dict):
        choice = allowed.get("mode")
    return choice not in (None, "auto", "none")


def _read_attachment(part: ChatPart, number: int) -> ChatUpload | str:
    if part.type == "image_url" and (image := part.image_url):
        return _decode(image if isinstance(image, str) else image.url, None, f"image-{number}")
    if part.type == "file" and (file := part.file):
        if data := file.file_data:
            url = data if ":" in data[:10] else f"data:;base64,{data}"
            return _decode(url, file.filename, f"file-{number}")
        if file.file_id:
            return file.file_id
    raise _invalid(
        f"A part of type {quoted(part.type)} cannot be read. Send `text`, `image_url` with a "
        "`url`, or `file` with `file_data` or a `file_id`."
    )


def _decode(url: str, name: str | None, stem: str) -> ChatUpload:
    header, comma, data = url.partition(",")
    if not (comma and header.lower().startswith("data:")):
        raise _invalid("An attachment must be a `data:` URL. Cerebrum fetches no other address.")
    media_type, *parameters = header.lower().removeprefix("data:").split(";")
    content = unquote_to_bytes(data)
    if "base64" in parameters:
        try:
            content = binascii.a2b_base64(b"".join(content.split()), strict_mode=True)
        except binascii.Error as error:
            raise _invalid(
                f"The attachment {quoted(name or stem)} is not base64: {error}."
            ) from None
    name = name or stem + (mimetypes.guess_extension(media_type) or "")
    return ChatUpload(name, content, media_type or None)


def _invalid(message: str) -> InputError:
    return InputError(ErrorCode.INVALID_INPUT, message)
