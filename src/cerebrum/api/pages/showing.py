"""Values as a page shows them."""

from __future__ import annotations

import json
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

import nh3
from markdown_it import MarkdownIt
from markupsafe import Markup

# With images off, nothing that a model writes makes the browser fetch an address.
_MARKDOWN = MarkdownIt("js-default", {"breaks": True}).disable("image")
_TAGS = nh3.ALLOWED_TAGS - {"img", "area", "map"}
_ROWS, _COLUMNS, _CELL_CHARS = 200, 8, 300


def markdown(text: str) -> Markup:
    """HTML in the text stays text. The sanitiser is a second fence."""
    html = nh3.clean(
        _MARKDOWN.render(text),
        tags=_TAGS,
        url_schemes={"http", "https", "mailto"},
        link_rel="noopener noreferrer nofollow",
    )
    return Markup(html)


def as_shown(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)


def columns(value: object) -> list[str]:
    """The keys of a list of like objects, if it is small and flat enough to read as a table."""
    if not (isinstance(value, list) and 0 < len(value) <= _ROWS and isinstance(value[0], dict)):
        return []
    fits = len(value[0]) <= _COLUMNS and all(
        isinstance(row, dict)
        and row.keys() == value[0].keys()
        and not any(isinstance(c, dict | list) or len(str(c)) > _CELL_CHARS for c in row.values())
        for row in value
    )
    return list(value[0]) if fits else []


def job_url(job_id: str) -> str:
    return f"/jobs/{quote(job_id, safe='')}"


def moment(at: datetime) -> Markup:
    """In UTC, until the page's script puts it in the reader's zone."""
    at = at.astimezone(UTC)
    tag = Markup('<time datetime="{}">{}</time>')
    return tag.format(at.isoformat(timespec="seconds"), f"{at:%d %b %H:%M} UTC")


def duration(span: timedelta) -> str:
    seconds = span.total_seconds()
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, seconds = divmod(int(seconds), 60)
    return f"{minutes} min {seconds} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def money(usd: float) -> str:
    """Cents, and as many more places as a small amount needs."""
    whole, _, fraction = f"{usd:,.{2 if usd >= 1 else 4 if usd >= 0.001 else 6}f}".partition(".")
    return f"${whole}.{fraction.rstrip('0'):0<2}"
