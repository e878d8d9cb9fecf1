"""The result type of the search tools, and the helpers that they share."""

from dataclasses import dataclass
from typing import Any

from cerebrum.errors import ErrorCode
from cerebrum.tools.base import ToolError
from cerebrum.tools.http_requests import ServiceDown
from cerebrum.util import secrets
from cerebrum.util.text import clip, storable

MAX_HITS = 8
"""The limit for each search service."""
REQUEST_S = 25
_MAX_SOURCE_CHARS = 2_000
_MAX_TITLE_CHARS = 300
_MAX_TEXT_CHARS = 1_500


@dataclass(frozen=True)
class SourceHit:
    source: str
    title: str
    text: str


def to_result(hits: list[SourceHit], outages: dict[str, ServiceDown]) -> list[dict[str, str]]:
    """Build a tool's result. Each outage becomes an entry with no source, so it cannot be cited."""
    reasons = {n: secrets.redact(f"{n} could not be searched: {e}.") for n, e in outages.items()}
    notices = [SourceHit("", f"{name} is unavailable", reason) for name, reason in reasons.items()]
    hits = [hit for hit in hits if 0 < len(hit.source) <= _MAX_SOURCE_CHARS]
    if notices and not hits:
        transient = [
            error.outage.model_copy(update={"service": name})
            for name, error in outages.items()
            if error.outage
        ]
        soonest = min(transient, key=lambda outage: outage.retry_after_s or 0, default=None)
        message = f"{' '.join(reasons.values())} This does not mean that nothing matches."
        raise ToolError(ErrorCode.SOURCE_UNAVAILABLE, message, soonest)
    return [
        {
            "source": storable(hit.source),
            "title": storable(clip(hit.title, _MAX_TITLE_CHARS)),
            "text": storable(clip(hit.text, _MAX_TEXT_CHARS)),
        }
        for hit in (*notices, *hits)
    ]


def text_of(result: dict[str, Any], *keys: str) -> str:
    """Return the first of these fields that holds text."""
    values = (result.get(key) for key in keys)
    return next((value.strip() for value in values if value and isinstance(value, str)), "")
