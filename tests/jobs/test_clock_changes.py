"""Schedules that name a time which a clock change skips or repeats, on a real Temporal."""

from datetime import UTC, datetime, timedelta

import pytest
from temporalio.client import ScheduleCalendarSpec, ScheduleRange

from cerebrum.errors import InputError
from cerebrum.jobs.clock_changes import first_affected_times
from cerebrum.jobs.schedules import ScheduleClient, ScheduleTiming
from cerebrum.payloads.job import JobInput
from tests.support.engine import unique


async def warnings(engine, cron, zone):
    name, schedules = unique(), ScheduleClient(engine.temporal)
    timing = ScheduleTiming(cron=cron, time_zone=zone, catch_up=timedelta(minutes=1))
    created = await schedules.create(name, "quick_qa", JobInput(prompt="hi"), "hi", timing)
    await schedules.delete(name)
    return {warning.code: warning.message for warning in created.warnings}


def test_a_date_is_found_years_ahead():
    values = {"month": 3, "day_of_month": 29, "hour": 2, "minute": 30}
    calendar = ScheduleCalendarSpec(**{k: [ScheduleRange(v)] for k, v in values.items()})

    ((change, minute),) = first_affected_times(
        [calendar], "Europe/Paris", datetime(2026, 4, 1, tzinfo=UTC)
    )

    assert (change.skips, f"{minute:%F %R}") == (True, "2037-03-29 02:30")


@pytest.mark.parametrize(
    ("cron", "zone", "skipped", "repeated"),
    [
        ("30 2 25-31 3 *", "Europe/Paris", "No job starts", None),
        ("30 2 * 10 *", "Europe/Paris", None, "a job only at 02:30 CET."),
        ("30 1 * * SUN", "America/New_York", None, "jobs at 01:30 EDT, 01:30 EST."),
        ("@daily", "America/Santiago", "skips 00:00", None),
        ("15 2 * 10 *", "Australia/Lord_Howe", "a job only at 02:45", None),
        ("30 2 * * MON-FRI", "Europe/Paris", None, None),
        ("0 3 * * *", "Europe/Paris", None, None),
        ("30 2 * * *", "UTC", None, None),
    ],
)
async def test_a_warning_says_what_temporal_will_do(engine, cron, zone, skipped, repeated):
    expected = {"time_skipped": skipped, "time_repeated": repeated}

    found = await warnings(engine, cron, zone)

    assert found.keys() == {code for code, words in expected.items() if words}
    assert all(expected[code] in message for code, message in found.items()), found


async def test_a_time_that_is_always_skipped_is_refused_with_the_reason(engine):
    with pytest.raises(InputError, match=r"no time to come.*skips 02:30"):
        await warnings(engine, "30 2 25-31 3 SUN", "Europe/Paris")


def test_create_warns_in_text_and_in_json(engine):
    names = unique(), unique()
    args = ("schedule", "create", "quick_qa", "hi", "--cron", "30 2 * 3 *", "--tz", "Europe/Oslo")

    text = engine.home.cli(*args, "--id", names[0]).stdout
    (warning,) = engine.home.json(*args, "--id", names[1])["warnings"]
    for name in names:
        engine.home.cli("schedule", "delete", name)

    assert warning["code"] == "time_skipped" and warning["message"] in text
