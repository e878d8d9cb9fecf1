"""Reading a period, such as "yesterday" or "last 3 days", as a range of times in UTC."""

import re
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta
from typing import NamedTuple

from cerebrum.util.times import parse_time

_COUNTING = "one two three four five six seven eight nine ten eleven twelve"
NUMBER_WORDS = {word: n for n, word in enumerate(_COUNTING.split(), 1)} | {
    "fifteen": 15,
    "twenty": 20,
    "thirty": 30,
    "forty": 40,
    "fifty": 50,
    "hundred": 100,
}
_DAY = timedelta(days=1)
_EARLIEST = datetime.min.replace(tzinfo=UTC)
_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_LENGTHS = {
    "minute": timedelta(minutes=1),
    "hour": timedelta(hours=1),
    "day": _DAY,
    "week": 7 * _DAY,
    "fortnight": 14 * _DAY,
    "month": 30 * _DAY,
    "year": 365 * _DAY,
}
_UNIT = rf"({'|'.join(_LENGTHS)})s?"
_COUNT = rf"(\d+|an?|{'|'.join(NUMBER_WORDS)})"
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
# Each is a first hour, counted from today's midnight, and a length in hours.
_NAMED = {
    "today": (0, 24),
    "yesterday": (-24, 24),
    "day before yesterday": (-48, 24),
    "this morning": (0, 12),
    "this afternoon": (12, 6),
    "this evening": (18, 6),
    "last night": (-6, 12),
    "overnight": (-6, 12),
}
_FILLER = re.compile(
    r"^(?:(?:in|on|for|during|over|within|of|the) )+|(?: so far|[ -]to[ -]date|'s)$"
)


class TimeRange(NamedTuple):
    since: datetime | None
    until: datetime | None
    """The first moment after it."""

    def describe(self) -> str:
        since, until = self
        if all(moment is None or moment.time() == time() for moment in self):
            first, last = since and since.date(), until and (until - _DAY).date()
            if first and first == last:
                return f"on {first} (UTC)"
            ends: tuple[object, object] = first, last
        else:
            ends = since and f"{since:%F %H:%M}", until and f"{until:%F %H:%M}"
        parts = [f"{word} {end}" for word, end in zip(("from", "to"), ends, strict=True) if end]
        return f"{' '.join(parts)} (UTC)" if parts else "at any time"


def read_period(text: str, now: datetime) -> TimeRange | None:
    """Return None if the text is not understood in full."""
    with suppress(ValueError, OverflowError):
        since, until = period = _range(" ".join(text.casefold().replace("_", " ").split()), now)
        return None if until and (since or _EARLIEST) >= until else period
    return None


def _range(text: str, now: datetime) -> TimeRange:
    if re.fullmatch(r"(?:in )?(?:all(?: time)?|total|ever|so far)", text):
        return TimeRange(None, None)
    if ends := re.fullmatch(
        r"(?:from |between )?(.+?)(?: (?:to|and|until|through|-) |\.\.)(.+)", text
    ):
        with suppress(ValueError):  # "Month to date" is no range.
            return TimeRange(_span(ends[1], now).since, _span(ends[2], now).until)
    word, _, rest = text.partition(" ")
    match word:
        case "since":
            return TimeRange(_span(rest, now).since, None)
        case "after":
            return TimeRange(_span(rest, now).until or now, None)
        case "before":
            return TimeRange(None, _span(rest, now).since)
        case "until":
            return TimeRange(None, _span(rest, now).until)
    return _span(rest if word == "from" else text, now)


def _span(text: str, now: datetime) -> TimeRange:
    text, today = _FILLER.sub("", text.strip()), datetime.combine(now.date(), time(), UTC)
    if text in _NAMED:
        first, hours = (timedelta(hours=n) for n in _NAMED[text])
        return TimeRange(today + first, today + first + hours)
    if found := re.fullmatch(r"(?:(this|current|last|previous) )?(week|month|quarter|year)", text):
        return _calendar_period(found[2], found[1] in ("last", "previous"), today)
    if found := re.fullmatch(rf"(?:last|past|previous) (?:{_COUNT} ?)?{_UNIT}", text):
        length = _count(found[1]) * _LENGTHS[found[2]]
        return TimeRange((now if found[2] in ("minute", "hour") else today + _DAY) - length, None)
    if found := re.fullmatch(rf"{_COUNT} (day|week)s? ago", text):
        return _day(today - _count(found[1]) * _LENGTHS[found[2]])
    if (name := text.removeprefix("last ").removeprefix("this ")) in _WEEKDAYS:
        back = (today.weekday() - _WEEKDAYS.index(name)) % 7
        return _day(today - (back or 7 * text.startswith("last ")) * _DAY)
    return _dated(re.sub(r"(?<=\d)(?:st|nd|rd|th)\b|,| of\b", "", name), today)


def _dated(text: str, today: datetime) -> TimeRange:
    """Read a day, a month or a year. With no year, it is the latest that has begun."""
    days, months = ("%Y-%m-%d", "%d %B %Y", "%B %d %Y"), ("%Y-%m", "%B %Y")
    for layout in (*days, *months, "%Y"):
        for suffix in ("", f" {today.year}", f" {today.year - 1}"):
            for each in (layout, layout.replace("%B", "%b")):
                with suppress(ValueError):
                    first = datetime.strptime(text + suffix, each).replace(tzinfo=UTC)
                    if suffix and first > today:
                        continue
                    if layout in days:
                        return _day(first)
                    return TimeRange(first, _add_months(first, 1 if layout in months else 12))
    moment = parse_time(text).astimezone(UTC)
    return TimeRange(moment, moment + timedelta(seconds=1))


def _calendar_period(unit: str, is_previous: bool, today: datetime) -> TimeRange:
    if unit == "week":
        monday = today - (today.weekday() + 7 * is_previous) * _DAY
        return TimeRange(monday, monday + 7 * _DAY)
    months = _MONTHS[unit]
    first = _add_months(today, -((today.month - 1) % months) - months * is_previous)
    return TimeRange(first, _add_months(first, months))


def _add_months(day: datetime, months: int) -> datetime:
    year, month = divmod(day.year * 12 + day.month - 1 + months, 12)
    return day.replace(year=year, month=month + 1, day=1)


def _day(first: datetime) -> TimeRange:
    return TimeRange(first, first + _DAY)


def _count(word: str | None) -> int:
    return int(word) if word and word.isdecimal() else NUMBER_WORDS.get(word or "", 1)
