"""The times that a schedule names, and that a change of the clocks skips or repeats."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from temporalio.client import ScheduleCalendarSpec, ScheduleRange

_HORIZON_DAYS = 28 * 366  # After 28 years, dates fall on the same weekdays again.
_DAY, _MINUTE = timedelta(days=1), timedelta(minutes=1)


@dataclass(frozen=True)
class ClockChange:
    at: datetime
    """In UTC."""
    offset_before: timedelta
    offset_after: timedelta

    @property
    def shift(self) -> timedelta:
        return abs(self.offset_after - self.offset_before)

    @property
    def skips(self) -> bool:
        return self.offset_after > self.offset_before

    def affected_minutes(self) -> Iterator[datetime]:
        """Yield the minutes on the wall clock that do not come, or that come twice."""
        first = self.at.replace(tzinfo=None) + min(self.offset_before, self.offset_after)
        return (first + n * _MINUTE for n in range(self.shift // _MINUTE))


def first_affected_times(
    calendars: Sequence[ScheduleCalendarSpec], zone: str, now: datetime
) -> list[tuple[ClockChange, datetime]]:
    """Return the next named time that is skipped and the next that is repeated, if any."""
    found: dict[bool, tuple[ClockChange, datetime]] = {}
    for change in _changes(zone, now.astimezone(UTC).date()):
        if change.at > now and change.skips not in found:
            named = (m for m in change.affected_minutes() if names_minute(calendars, m))
            if minute := next(named, None):
                found[change.skips] = change, minute
    return list(found.values())


def names_minute(calendars: Sequence[ScheduleCalendarSpec], minute: datetime) -> bool:
    return any(
        _includes(calendar.hour, minute.hour)
        and _includes(calendar.minute, minute.minute)
        and _includes(calendar.day_of_month, minute.day)
        and _includes(calendar.month, minute.month)
        and _includes(calendar.day_of_week, minute.isoweekday() % 7)
        and (not calendar.year or _includes(calendar.year, minute.year))
        for calendar in calendars
    )


def _includes(ranges: Sequence[ScheduleRange], value: int) -> bool:
    return any(value in range(r.start, max(r.start, r.end) + 1, r.step or 1) for r in ranges)


@lru_cache(maxsize=64)
def _changes(zone_name: str, since: date) -> list[ClockChange]:
    """Search for the changes, as `zoneinfo` does not list them."""
    zone, first = ZoneInfo(zone_name), datetime.combine(since, time(), UTC)

    def offset(moment: datetime) -> timedelta:
        return moment.astimezone(zone).utcoffset() or timedelta()

    changes = []
    for day in (first + n * _DAY for n in range(_HORIZON_DAYS)):
        if (before := offset(day)) != (after := offset(day + _DAY)):
            minutes = (day + n * _MINUTE for n in range(_DAY // _MINUTE + 1))
            changes.append(
                ClockChange(next(m for m in minutes if offset(m) != before), before, after)
            )
    return changes
