"""The filters that Cerebrum adds to Jinja's: for objects, text, numbers and dates."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

from cerebrum.spec.templates import guard
from cerebrum.spec.templates.arithmetic import round_number
from cerebrum.util.times import parse_time
from cerebrum.util.values import preview

_CURRENCY = r"(?:[A-Z]{0,3}[$€£¥₹]|[A-Z]{3})?"
_AMOUNT = re.compile(rf"([-+]?){_CURRENCY}([-+]?)([\d.,']+){_CURRENCY}")
_MAX_FORMAT_CHARS = 200
_DATE_CHARS = len("2026-01-31")


def find(rows: Iterable[Any], key: str, value: Any) -> Any:
    """Return the first row whose `key` holds the value, or null."""
    matches = (row for row in rows if isinstance(row, Mapping) and key in row and row[key] == value)
    return next(matches, None)


def merge(first: Any, *others: Any, **fields: Any) -> dict[Any, Any]:
    """Return an object with the keys of all. A later value replaces an earlier one."""
    merged: dict[Any, Any] = {}
    for each in (first, *others, fields):
        if not isinstance(each, Mapping):
            raise TypeError(f"`merge` takes objects, and got {preview(each)}")
        merged.update(each)
    guard.measure(merged)
    return merged


def from_json(text: str) -> Any:
    return guard.check_size(json.loads(text))


def tagged(text: str, tag: str) -> list[str]:
    """Return the text inside each `<tag>`. One that is never closed ends with its paragraph."""
    name = re.escape(tag)
    parts = re.split(rf"<{name}(?:\s[^<>]*)?>", text, flags=re.IGNORECASE)[1:]
    closed = (re.split(rf"</{name}\s*>", part, maxsplit=1, flags=re.IGNORECASE) for part in parts)
    texts = (inner if rest else inner.strip().partition("\n\n")[0] for inner, *rest in closed)
    return [each.strip() for each in texts if each.strip()]


def number(value: Any, decimal: str = ".") -> float:
    """Read an amount such as `$1,234.50`. Unlike `float`, it never gives 0 for what is not one."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    if decimal not in (".", ","):
        raise ValueError("the decimal mark is '.' or ','")
    group, mark = ",'" if decimal == "." else ".'", re.escape(decimal)
    digits = rf"(?=.*\d)(\d*|[1-9]\d{{0,2}}([{group}]\d{{2,3}})*[{group}]\d{{3}})({mark}\d+)?"
    match = _AMOUNT.fullmatch("".join(value.split())) if isinstance(value, str) else None
    if not match or (match[1] and match[2]) or not re.fullmatch(digits, match[3]):
        raise ValueError(f"{preview(value)} is not a number with the decimal mark '{decimal}'")
    plain = match[1] + match[2] + re.sub(f"[{group}]", "", match[3]).replace(decimal, ".")
    return float(plain) if "." in plain else int(plain)


def format_number(value: Any, places: int = 2, thousands: str = ",", decimal: str = ".") -> str:
    guard.require_size(places**2 + 2_000 * len(thousands))
    rounded = Decimal(repr(round_number(number(value), places)))
    return f"{rounded:,.{places}f}".translate({ord(","): thousands, ord("."): decimal})


def date(value: Any, format: str | None = None) -> str:
    """Return the ISO 8601 date of a time, or of text in a `strptime` format."""
    if format is None:
        return parse_time(value).date().isoformat()
    return datetime.strptime(str(value).strip(), _checked(format)).date().isoformat()  # noqa: DTZ007


def format_date(value: Any, format: str, zone: str | None = None) -> str:
    moment = parse_time(value)
    return (moment.astimezone(ZoneInfo(zone)) if zone else moment).strftime(_checked(format))


def add_time(value: Any, **amounts: float) -> str:
    """Add `weeks`, `days`, `hours`, `minutes` or `seconds`. A date plus whole days is a date."""
    step = timedelta(**amounts)
    moment = parse_time(value) + step
    is_date = len(value.strip()) <= _DATE_CHARS and not step % timedelta(days=1)
    return (moment.date() if is_date else moment).isoformat()


def days_until(start: Any, end: Any) -> float:
    days = (parse_time(end) - parse_time(start)) / timedelta(days=1)
    return int(days) if days.is_integer() else days


def _checked(format: str) -> str:
    # A width, as in %999999Y, would make the C library pad to it.
    if len(format) > _MAX_FORMAT_CHARS or re.search(r"%[-_^#+]*\d", format):
        raise ValueError(f"{preview(format)} is not a date format")
    return format


FILTERS: dict[str, Callable[..., Any]] = {
    function.__name__: function
    for function in (
        *(find, merge, from_json, tagged),
        *(number, format_number),
        *(date, format_date, add_time, days_until),
    )
}
