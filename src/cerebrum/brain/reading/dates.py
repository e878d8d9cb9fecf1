"""Turn a period, such as `last week`, into the arguments that bound it."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from cerebrum.brain.periods import read_period
from cerebrum.brain.reading.parameters import Parameter

_FIRST = frozenset(["since", "after", "from", "start"])
_LAST = frozenset(["until", "before", "to", "end"])
_DAY = timedelta(days=1)


def date_arguments(text: str, dates: Sequence[Parameter], now: datetime) -> dict[str, str] | None:
    """Return the arguments that say exactly this period, or None if these cannot."""
    if (period := read_period(text, now)) is None:
        return None
    since, until = period
    first, last = ([p for p in dates if ends & {*p.words}] for ends in (_FIRST, _LAST))
    days = [p for p in dates if {"date", "day"} & {*p.words} and p not in (*first, *last)]
    if days and since and until and until - since == _DAY:
        return {days[0].name: since.date().isoformat()}
    if until and until > now and not last:
        until = None  # It runs to the present.
    if (since and not first) or (until and not last):
        return None
    values = {first[0].name: _written(since, first[0])} if since else {}
    if until:
        # A last day is included, unless the argument is named `before`.
        is_last_day = not _has_time(last[0]) and "before" not in last[0].words
        values[last[0].name] = _written(until - timedelta(seconds=is_last_day), last[0])
    return values


def _has_time(parameter: Parameter) -> bool:
    return parameter.schema.get("format") == "date-time"


def _written(moment: datetime, parameter: Parameter) -> str:
    return (moment.replace(microsecond=0) if _has_time(parameter) else moment.date()).isoformat()
