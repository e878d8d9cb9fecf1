"""The result type of the search tools, and the helpers that they share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit, urlunsplit

from cerebrum import secrets
from cerebrum.text import clip, storable
from cerebrum.tools.api import ToolError
from cerebrum.tools.outside import Down, Reply

MAX_HITS = 8
"""The limit for each search service."""
REQUEST_S = 25
_MAX_SOURCE_CHARS = 2_000
_MAX_TITLE_CHARS = 300
_MAX_TEXT_CHARS = 1_500


@dataclass(frozen=True)
class Hit:
    source: str
    title: str
    text: str


def report(hits: Sequence[Hit], outages: Mapping[str, Down]) -> list[dict[str, str]]:
    """Build a tool's result. Each outage becomes an entry with no source, so it cannot be cited."""
    notices = [
        Hit("", f"{name} is unavailable", secrets.redact(f"{name} could not be searched: {error}."))
        for name, error in outages.items()
    ]
    hits = [hit for hit in hits if 0 < len(hit.source) <= _MAX_SOURCE_CHARS]
    if notices and not hits:
        reasons = " ".join(notice.text for notice in notices)
        transient = [
            error.outage.model_copy(update={"service": name})
            for name, error in outages.items()
            if error.outage
        ]
        soonest = min(transient, key=lambda outage: outage.retry_after_s or 0, default=None)
        message = f"{reasons} This does not mean that nothing matches."
        raise ToolError("source_unavailable", message, soonest)
    return [
        {
            "source": storable(hit.source),
            "title": storable(clip(hit.title, _MAX_TITLE_CHARS)),
            "text": storable(clip(hit.text, _MAX_TEXT_CHARS)),
        }
        for hit in (*notices, *hits)
    ]


def endpoint(base: str, path: str) -> str:
    """Return the full URL. Users may configure either the service's root or the full URL."""
    try:
        parts = urlsplit(base.strip())
    except ValueError:
        raise Down("its address is not a URL") from None
    root = parts.path.rstrip("/")
    for segment in reversed(path.split("/")[1:]):
        root = root.removesuffix(f"/{segment}")
    return urlunsplit(parts._replace(path=root + path))


def results_of(reply: Reply) -> list[dict[str, Any]]:
    results = reply.fields().get("results")
    if not reply.ok or not isinstance(results, list):
        raise Down(f"it answered {reply.summary}", reply.outage)
    return [result for result in results if isinstance(result, dict)]


def text_of(result: dict[str, Any], *keys: str) -> str:
    """Return the first of these fields that holds text."""
    values = (result.get(key) for key in keys)
    return next((value.strip() for value in values if value and isinstance(value, str)), "")
