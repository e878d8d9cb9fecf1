"""Jinja filters that format values for the pages."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

from markupsafe import Markup

_MAX_ROWS, _MAX_COLUMNS, _MAX_CELL = 200, 8, 300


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


def experiment_url(experiment_id: str) -> str:
    return f"/experiments/{quote(experiment_id, safe='')}"


def session_url(key: str) -> str:
    # A browser resolves a path of dots however it is escaped, and no route matches a line end.
    fits_a_path = key.strip(".") and key.isprintable()
    return f"/sessions/{'' if fits_a_path else '?key='}{quote(key, safe='')}"


def time_tag(at: datetime | str) -> Markup:
    """Return a <time> tag in UTC. The page's script converts it to the reader's time zone."""
    at = (datetime.fromisoformat(at) if isinstance(at, str) else at).astimezone(UTC)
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


def decimal_places(amounts: Iterable[float]) -> int:
    """Return the places that a column needs, so that its points align and no amount reads as 0."""
    return max((len(money(usd).partition(".")[2]) for usd in amounts), default=2)


def cost(usd: float, is_estimate: object = False, places: int | None = None) -> str:
    """Format a cost. One that includes a call's worst case is an upper bound."""
    return ("Up to " if is_estimate else "") + (f"${usd:,.{places}f}" if places else money(usd))
