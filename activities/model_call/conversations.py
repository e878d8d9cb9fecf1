"""Stores a tool loop's turns as a chain of blobs, so that none passes through Temporal twice."""

import asyncio
import json
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from cerebrum.activities.services import Services
from cerebrum.catalog.pricing import Usage
from cerebrum.errors import InputError
from cerebrum.payloads import ask_user_tool
from cerebrum.payloads.activities import core
from cerebrum.payloads.messages import (
    AssistantMessage,
    Message,
    ModelRequest,
    ToolCall,
    ToolMessage,
    ToolResult,
    ToolSpec,
)
from cerebrum.payloads.value import Value
from cerebrum.spec.json_schema.validator import violations
from cerebrum.spec.names import ASK_USER
from cerebrum.util.text import clip
from cerebrum.util.values import as_text, clean

_OUTPUT_CHARS = 24_000
_MAX_CALLS = 100
_REJECTION_CHARS = 2_000


class _Link(BaseModel):
    opening: ModelRequest | None = None
    """In the first link, so that the prompt stays the same while the workspace changes.

    A conversation that was shortened starts a new chain, so that later turns keep the same cuts.
    """
    previous: str | None = None
    results: list[ToolResult] = []
    """The results of the previous turn's tool calls."""
    turn: AssistantMessage
    usage: Usage | None = None


@dataclass(frozen=True)
class LoadedConversation:
    request: ModelRequest
    """The loop's first request, with all the messages that have followed it."""
    usage: Usage | None
    """That of its latest turn."""


async def tool_specs(services: Services, call: core.CallRequest) -> list[ToolSpec]:
    if not call.tools:
        return []
    plugins, find = await services.plugins(call.job), services.toolbox.find
    return [
        ask_user_tool.SPEC if name == ASK_USER else (await find(name, plugins, services.env)).spec
        for name in await services.toolbox.expand(call.tools, services.env)
    ]


async def load(services: Services, conversation: core.Conversation) -> LoadedConversation:
    load_value = await services.blobs.loader(output.value for output in conversation.outputs)

    def result_of(output: core.ToolOutput) -> ToolResult:
        lines = filter(None, (output.preface, _truncate(as_text(load_value(output.value)))))
        return ToolResult(text="\n".join(lines), is_error=output.is_error)

    results = await asyncio.to_thread(lambda: list(map(result_of, conversation.outputs)))
    later: list[Message] = []
    usage = None
    ref: str | None = conversation.ref
    while True:
        link = _Link.model_validate(await services.blobs.load(Value(ref=ref)))
        usage = usage if later else link.usage
        later = [link.turn, ToolMessage(parts=results), *later]
        if link.opening:
            messages = link.opening.messages + later
            return LoadedConversation(link.opening.model_copy(update={"messages": messages}), usage)
        ref, results = link.previous, link.results


async def append_turn(
    services: Services,
    previous: str | None,
    request: ModelRequest,
    turn: AssistantMessage,
    usage: Usage | None,
) -> str:
    if previous:
        link = _Link(previous=previous, results=request.last_results, turn=turn, usage=usage)
    else:
        link = _Link(opening=request, turn=turn, usage=usage)
    return await services.blobs.put(link.model_dump_json().encode())


async def tool_uses(
    services: Services, call: core.CallRequest, request: ModelRequest, turn: AssistantMessage
) -> list[core.ToolUse]:
    uses, offered = [], [tool.name for tool in request.tools]
    for number, tool_call in enumerate(turn.tool_calls):
        arguments, problem = _parse_arguments(tool_call, offered)
        if number >= _MAX_CALLS:
            arguments, problem = {}, f"Not run: make at most {_MAX_CALLS} calls in one turn."
        value = await services.blobs.pack(arguments, call.inline_bytes)
        uses.append(core.ToolUse(name=tool_call.name[:200], arguments=value, problem=problem))
    return uses


def _parse_arguments(tool_call: ToolCall, offered: list[str]) -> tuple[dict[str, Any], str | None]:
    if tool_call.rejection is not None:
        why = clip(tool_call.rejection, _REJECTION_CHARS)
        return {}, f"The provider rejected this call, so it was not made: {why}"
    if tool_call.name not in offered:
        return {}, f"There is no tool {clip(tool_call.name, 100)!r}. Use: {', '.join(offered)}."
    try:
        arguments = clean(json.loads(tool_call.arguments.strip() or "{}"))
    except (ValueError, RecursionError, InputError) as error:
        return {}, f"The arguments are not usable JSON: {error}"
    if not isinstance(arguments, dict):
        return {}, "The arguments must be one JSON object."
    if tool_call.name == ASK_USER and violations(ask_user_tool.SCHEMA, arguments):
        return {}, "Give the `question`, as text."
    return arguments, None


def _truncate(text: str) -> str:
    """Cut out the middle of a long output, as a command's errors usually come last."""
    if len(text) <= _OUTPUT_CHARS:
        return text or "(no output)"
    half, cut = _OUTPUT_CHARS // 2, len(text) - _OUTPUT_CHARS
    note = f"[Output truncated: {cut:,} characters were cut here. Ask for a smaller part.]"
    return f"{text[:half]}\n{note}\n{text[-half:]}"
