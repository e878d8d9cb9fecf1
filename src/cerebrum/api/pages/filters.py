"""Jinja filters that format values for the pages."""

from datetime import UTC, datetime, timedelta
from urllib.parse import quote

import nh3
from markdown_it import MarkdownIt
from markupsafe import Markup

# Images are off, so that a model's text cannot make the browser fetch a URL.
_MARKDOWN = MarkdownIt("js-default", {"breaks": True}).disable("image")
_TAGS = nh3.ALLOWED_TAGS - {"img", "area", "map"}
_MAX_ROWS, _MAX_COLUMNS, _MAX_CELL = 200, 8, 300


def markdown(text: str) -> Markup:
    """Render Markdown. HTML in the text is escaped, and the sanitiser is a second defence."""
    html = nh3.clean(
        _MARKDOWN.render(text),
        tags=_TAGS,
        url_schemes={"http", "https", "mailto"},
        link_rel="noopener noreferrer nofollow",
    )
    return Markup(html)


def table_columns(value: object) -> list[str]:
    """Return the keys of a list of similar objects, if it is small and flat enough for a table."""
    if not (isinstance(value, list) and 0 < len(value) <= _MAX_ROWS and isinstance(value[0], dict)):
        return []
    fits = len(value[0]) <= _MAX_COLUMNS and all(
        isinstance(row, dict)
        and row.keys() == value[0].keys()
        and not any(isinstance(c, dict | list) or len(str(c)) > _MAX_CELL for c in row.values())
        for row in value
    )
    return list(value[0]) if fits else []


def job_url(job_id: str) -> str:
    return f"/jobs/{quote(job_id, safe='')}"


def time_tag(at: datetime) -> Markup:
    """Return a <time> tag in UTC. The page's script converts it to the reader's time zone."""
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
    """Format dollars with cents, and with more decimal places for a small amount."""
    whole, _, fraction = f"{usd:,.{2 if usd >= 1 else 4 if usd >= 0.001 else 6}f}".partition(".")
    return f"${whole}.{fraction.rstrip('0'):0<2}"
