"""Builds the body of a request: the adapter's fields, the catalog's, and those that save money."""

import re
from collections.abc import Collection

from cerebrum.catalog.entries import Provider
from cerebrum.llm.providers.base import Json, PreparedRequest
from cerebrum.llm.providers.registry import ADAPTERS

# Without these it would be another request, or one with no bound on its cost.
_ESSENTIAL = {"model", "messages", "input", "system", "instructions", "tools", "stream"}
_CAPS = {"max_tokens", "max_completion_tokens", "max_output_tokens"}
_CACHE_MARK = {"type": "ephemeral"}


def build_body(
    provider: Provider, prepared: PreparedRequest, refused: Collection[str] = ()
) -> Json:
    """Return the body, without those of the `optional_fields` that the server has `refused`."""
    own = ADAPTERS[provider.api].encode_request(provider, prepared)
    if prepared.cache == "message" and "messages" in own:
        own["messages"][-1] = _marked(own["messages"][-1])
    optional = {k: v for k, v in optional_fields(provider, prepared).items() if k not in refused}
    nulls = {name for name, value in prepared.vendor_fields.items() if value is None}
    omitted = nulls - (own.keys() & (_ESSENTIAL | _CAPS))
    body = optional | prepared.vendor_fields | own
    return {name: value for name, value in body.items() if name not in omitted}


def optional_fields(provider: Provider, prepared: PreparedRequest) -> Json:
    """Return the fields that only affect the price, so that a call can do without them."""
    fields: Json = {}
    if prepared.cache == "request":
        fields["cache_control"] = _CACHE_MARK
    if provider.is_vendor and provider.api != "anthropic":
        fields["service_tier"] = "default"  # A project's own default can cost twice as much.
    return {name: value for name, value in fields.items() if name not in prepared.vendor_fields}


def fields_named(error_text: str, fields: Collection[str]) -> set[str]:
    return {name for name in fields if re.search(rf"\b{name}\b", error_text)}


def _marked(message: Json) -> Json:
    """Return the message with a mark that asks for everything up to its end to be cached."""
    content = message["content"]
    *blocks, last = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return message | {"content": [*blocks, last | {"cache_control": _CACHE_MARK}]}
