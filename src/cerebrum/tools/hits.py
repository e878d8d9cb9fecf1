"""What the search tools share: a hit, and a source that could not be searched."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit, urlunsplit

from cerebrum import secrets
from cerebrum.payloads.work_steps import Outage
from cerebrum.text import clip, storable
from cerebrum.tools.api import ToolError
from cerebrum.tools.outside import NoAnswer, Reply

MAX_HITS = 8
"""From each source."""
REQUEST_S = 25
_MAX_SOURCE_CHARS = 2_000
_MAX_TITLE_CHARS = 300
_MAX_TEXT_CHARS = 1_500


@dataclass(frozen=True)
class Hit:
    source: str
    title: str
    text: str


class Down(Exception):
    """Why a source could not be searched. It has an `outage` if that is likely to pass."""

    def __init__(self, why: str, outage: Outage | None = None) -> None:
        super().__init__(why)
        self.outage = outage


def report(hits: Sequence[Hit], outages: Mapping[str, Down | NoAnswer]) -> list[dict[str, str]]:
    """A tool's result. Each outage is an entry with no source, which cannot be cited."""
    notices = [
        Hit("", f"{name} is unavailable", secrets.redact(f"{name} could not be searched: {why}."))
        for name, why in outages.items()
    ]
    hits = [hit for hit in hits if 0 < len(hit.source) <= _MAX_SOURCE_CHARS]
    if notices and not hits:
        said = " ".join(notice.text for notice in notices)
        passing = [
            why.outage.model_copy(update={"service": name})
            for name, why in outages.items()
            if why.outage
        ]
        soonest = min(passing, key=lambda outage: outage.retry_after_s or 0, default=None)
        message = f"{said} This does not mean that nothing matches."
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
    """People set either the service's root or the whole address."""
    try:
        parts = urlsplit(base.strip())
    except ValueError:
        raise Down("its address is not a URL") from None
    root = parts.path.rstrip("/")
    for step in reversed(path.split("/")[1:]):
        root = root.removesuffix(f"/{step}")
    return urlunsplit(parts._replace(path=root + path))


def results_of(reply: Reply) -> list[dict[str, Any]]:
    results = reply.fields().get("results")
    if not reply.ok or not isinstance(results, list):
        raise Down(f"it answered {reply.summary}", reply.outage)
    return [result for result in results if isinstance(result, dict)]


def text_of(result: dict[str, Any], *keys: str) -> str:
    """The first of these fields that holds text."""
    values = (result.get(key) for key in keys)
    return next((value.strip() for value in values if value and isinstance(value, str)), "")
