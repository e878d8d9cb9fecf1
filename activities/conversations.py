"""A tool loop's turns, stored as a chain so that none travels through Temporal twice."""

from __future__ import annotations

import asyncio
import json
from typing import Any

from pydantic import BaseModel

from cerebrum.activities.services import Services
from cerebrum.errors import InputError
from cerebrum.models.calls import Exchange, Request, ToolCall, ToolResult, ToolSpec, Turn
from cerebrum.payloads import questions, steps
from cerebrum.payloads.value import Value
from cerebrum.spec.json_schemas import violations
from cerebrum.spec.names import ASK_USER
from cerebrum.text import clip
from cerebrum.values import as_text, clean

_OUTPUT_CHARS = 24_000
_MOST_CALLS = 100


class _Link(BaseModel):
    opening: Request | None = None
    """Only in the first, so that the prompt stays as it was while the workspace changes."""
    previous: str | None = None
    results: list[ToolResult] = []
    """Of the previous turn's calls."""
    turn: Turn


async def tool_specs(services: Services, call: steps.CallRequest) -> list[ToolSpec]:
    if not call.tools:
        return []
    plugins, find = await services.plugins(call.job), services.toolbox.find
    return [
        questions.OFFERED if name == ASK_USER else (await find(name, plugins, services.env)).spec
        for name in dict.fromkeys(call.tools)
    ]


async def resumed(services: Services, conversation: steps.Conversation) -> Request:
    """The loop's first request, with all that has followed it."""
    load = await services.blobs.loader(output.value for output in conversation.outputs)
    results = await asyncio.to_thread(
        lambda: [
            ToolResult(text=_cut(as_text(load(output.value))), is_error=output.is_error)
            for output in conversation.outputs
        ]
    )
    history, at = [], Value(ref=conversation.ref)
    while True:
        link = _Link.model_validate(await services.blobs.load(at))
        history.append(Exchange(turn=link.turn, results=results))
        if link.opening:
            return link.opening.model_copy(update={"history": history[::-1]})
        at, results = Value(ref=link.previous), link.results


async def extended(
    services: Services, call: steps.CallRequest, request: Request, turn: Turn
) -> str:
    if call.conversation:
        link = _Link(previous=call.conversation.ref, results=request.history[-1].results, turn=turn)
    else:
        link = _Link(opening=request, turn=turn)
    return await services.blobs.put(link.model_dump_json().encode())


async def uses_in(services: Services, call: steps.CallRequest, turn: Turn) -> list[steps.ToolUse]:
    uses = []
    for number, made in enumerate(turn.calls):
        arguments, problem = _read(made, call.tools)
        if number >= _MOST_CALLS:
            arguments, problem = {}, f"Not run: make at most {_MOST_CALLS} calls in one turn."
        value = await services.blobs.pack(arguments, call.inline_bytes)
        uses.append(steps.ToolUse(name=made.name[:200], arguments=value, problem=problem))
    return uses


def _read(made: ToolCall, offered: list[str]) -> tuple[dict[str, Any], str | None]:
    if made.name not in offered:
        return {}, f"There is no tool {clip(made.name, 100)!r}. Use: {', '.join(offered)}."
    try:
        arguments = clean(json.loads(made.arguments.strip() or "{}"))
    except (ValueError, RecursionError, InputError) as error:
        return {}, f"The arguments are not usable JSON: {error}"
    if not isinstance(arguments, dict):
        return {}, "The arguments must be one JSON object."
    if made.name == ASK_USER and violations(questions.ACCEPTED, arguments):
        return {}, "Give the `question`, as text."
    return arguments, None


def _cut(text: str) -> str:
    """Both ends are kept, as a command's errors usually come last."""
    if len(text) <= _OUTPUT_CHARS:
        return text or "(no output)"
    half, cut = _OUTPUT_CHARS // 2, len(text) - _OUTPUT_CHARS
    note = f"[Output truncated: {cut:,} characters were cut here. Ask for a smaller part.]"
    return f"{text[:half]}\n{note}\n{text[-half:]}"
