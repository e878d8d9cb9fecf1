"""Turns the result of an MCP call into a `tool` level's output, or into what a model reads."""

import base64
import json
from contextlib import suppress
from typing import Any

from mcp import types

from cerebrum.errors import ErrorCode, InputError
from cerebrum.tools.base import ToolContext, ToolError
from cerebrum.util import secrets
from cerebrum.util.text import clip, decode, storable
from cerebrum.util.values import as_text, clean

_MAX_ERROR_CHARS = 8_000


def read_result(name: str, result: types.CallToolResult, context: ToolContext) -> Any:
    text = storable("\n".join(map(_block_text, result.content)))
    data = result.structured_content
    shows_all = context.for_model and context.plan_format >= 2
    if result.is_error:
        reason = _all_parts(result, data) if shows_all else text or data
        cause = secrets.redact_error(storable(as_text(reason or "no reason was given")))
        raise ToolError(ErrorCode.TOOL_FAILED, f"{name} failed: {clip(cause, _MAX_ERROR_CHARS)}")
    # Python servers wrap what is not an object in {"result": ...}, but not in its text.
    if isinstance(data, dict) and list(data) == ["result"] and not _is_json_of(text, data):
        data = data["result"]
    elif data is None and not shows_all:
        return text
    try:
        data = clean(data)
    except InputError as error:
        raise ToolError(
            ErrorCode.TOOL_FAILED, f"{name} gave what cannot be stored. {error}"
        ) from None
    return _all_parts(result, data) if shows_all else data


def _all_parts(result: types.CallToolResult, data: Any) -> Any:
    """Return each block and then the structured data, without the blocks that only repeat it."""
    texts = [text for block in result.content if (text := _describe(block))]
    if data is None:
        return storable("\n".join(texts))
    # Python servers repeat a list as one block for each item.
    items = data if isinstance(data, list) else [data]
    if len(items) == len(texts) and all(map(_is_json_of, texts, items)):
        return data
    copies = (data, result.structured_content)
    others = [text for text in texts if not any(_is_json_of(text, copy) for copy in copies)]
    if not others:
        return data
    is_quoted = (
        isinstance(data, dict | list)
        and data
        and _squeeze(as_text(data)) in _squeeze("".join(others))
    )
    return storable("\n".join(others if is_quoted else [*others, as_text(data)]))


def _squeeze(text: str) -> str:
    return "".join(text.split())


def _is_json_of(text: str, data: Any) -> bool:
    with suppress(ValueError, RecursionError):
        return bool(text == data or json.loads(text) == data)
    return False


def _describe(block: types.ContentBlock) -> str:
    """Return a block for a model, which needs a resource's address to cite it or ask for it."""
    if isinstance(block, types.ResourceLink):
        details = (block.title, block.mime_type, block.description)
        return " | ".join(filter(None, (_block_text(block), *details)))
    if not isinstance(block, types.EmbeddedResource):
        return _block_text(block)
    resource = block.resource
    if isinstance(resource, types.TextResourceContents):
        return f"[resource {resource.uri}]\n{resource.text}"
    media_type = (resource.mime_type or "binary").partition(";")[0]
    if media_type.startswith("text/") or media_type.endswith(("json", "xml", "yaml")):
        with suppress(ValueError):
            return f"[resource {resource.uri}]\n{decode(base64.b64decode(resource.blob))}"
    return f"[{media_type} content of {resource.uri} left out]"


def _block_text(block: types.ContentBlock) -> str:
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.ResourceLink):
        return f"{block.name}: {block.uri}"
    if isinstance(block, types.EmbeddedResource):
        return getattr(block.resource, "text", f"[binary content of {block.resource.uri} left out]")
    return f"[{block.mime_type} content left out]"
