"""`cerebrum schedule`."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TypeVar

import click

from cerebrum import limits, settings
from cerebrum.cli import output
from cerebrum.cli.connect import TEXT, config_is_sound, with_client
from cerebrum.cli.job_options import job_input
from cerebrum.cli.preflight import tenants_plan
from cerebrum.cli.run import load_scenario, run
from cerebrum.cli.starting import report

if TYPE_CHECKING:
    from cerebrum.client import Client
    from cerebrum.payloads.job import JobResult
    from cerebrum.schedules import Schedule, Schedules
    from cerebrum.stack.control import Stack

T = TypeVar("T")

_NOT_OF_THE_JOB = ("job_id", "detach", "dry_run")
_id = click.argument("schedule_id", metavar="SCHEDULE", type=TEXT)


@click.group()
def schedule() -> None:
    """Run a scenario by the clock, each time as a new job."""


@schedule.command(params=[param for param in run.params if param.name not in _NOT_OF_THE_JOB])
@click.option("--cron", type=TEXT, required=True, help='When, such as "0 9 * * MON-FRI".')
@click.option(
    *("--time-zone", "--timezone", "--tz"),
    type=TEXT,
    default="UTC",
    metavar="ZONE",
    help="An IANA name, such as Europe/Paris. Default: UTC.",
)
@click.option("--id", "schedule_id", type=TEXT, help="The schedule's id. Default: a new one.")
@click.option(
    "--catch-up",
    type=click.IntRange(10, limits.MAX_SECONDS),
    default=600,
    metavar="SECONDS",
    help="How late a run may still start, after Temporal was down. Default: 600.",
)
def create(
    scenario: str,
    cron: str,
    time_zone: str,
    schedule_id: str | None,
    catch_up: int,
    as_json: bool,
    **options: Any,
) -> None:
    """Schedule a scenario. An id is looked up at each run; a file is copied now."""
    from cerebrum.client import new_job_id
    from cerebrum.schedules import Timing, check
    from cerebrum.stack.control import effective_env

    sound = config_is_sound()
    env = effective_env(os.environ, starts_jobs=sound)
    bundle, is_file = load_scenario(scenario, settings.scenarios_dir(env))
    given = job_input(bundle, **options)
    name = new_job_id(bundle.root) if schedule_id is None else schedule_id
    timing = Timing(cron=cron.strip(), time_zone=time_zone, catch_up=timedelta(seconds=catch_up))
    check(name, timing)
    if sound:
        tenants_plan(bundle, given, env, starts_jobs=True)

    async def work(schedules: Schedules, client: Client) -> Schedule:
        body = await client.handover(given, bundle if is_file else None)
        return await schedules.create(name, bundle.root, given, body, timing)

    _show(_with_schedules(work, starts_jobs=sound), as_json)


@schedule.command("list")
@output.json_option
def list_(as_json: bool) -> None:
    """List the schedules."""
    found = _with_schedules(lambda schedules, _: schedules.all())
    if as_json:
        output.emit([each.model_dump(mode="json") for each in found])
        return
    output.table(
        ("SCHEDULE", "SCENARIO", "TENANT", "CRON", "TIME ZONE", "NEXT", "RUNS", "MISSED"),
        (
            (
                *(s.schedule_id, s.scenario_id, s.tenant or "-", s.cron or "-", s.time_zone),
                *(_coming(s)[0], s.runs, s.missed),
            )
            for s in found
        ),
    )


@schedule.command()
@_id
@output.json_option
def show(schedule_id: str, as_json: bool) -> None:
    """Show a schedule's next times and latest jobs."""
    _show(_with_schedules(lambda schedules, _: schedules.get(schedule_id)), as_json)


@schedule.command()
@_id
@output.json_option
def pause(schedule_id: str, as_json: bool) -> None:
    """Start no more jobs for now. Those under way go on."""
    _show(_with_schedules(lambda schedules, _: schedules.set_paused(schedule_id, True)), as_json)


@schedule.command()
@_id
@output.json_option
def resume(schedule_id: str, as_json: bool) -> None:
    """Go on from the next time. Runs that fell in the pause are not made up."""
    _show(_with_schedules(lambda schedules, _: schedules.set_paused(schedule_id, False)), as_json)


@schedule.command()
@_id
@output.json_option
def delete(schedule_id: str, as_json: bool) -> None:
    """Delete a schedule. Its jobs stay."""
    _with_schedules(lambda schedules, _: schedules.delete(schedule_id))
    if as_json:
        output.emit({"schedule_id": schedule_id, "deleted": True})
    else:
        output.say(f"Deleted the schedule {schedule_id}.")


@schedule.command()
@_id
@output.json_option
def trigger(schedule_id: str, as_json: bool) -> None:
    """Start a job now, even if the schedule is paused, and print its id."""

    async def work(schedules: Schedules, client: Client) -> JobResult:
        return await client.accepted(*await schedules.trigger(schedule_id))

    report(_with_schedules(work, starts_jobs=config_is_sound()), True, as_json)


def _with_schedules(
    work: Callable[[Schedules, Client], Awaitable[T]], *, starts_jobs: bool = False
) -> T:
    from cerebrum.connections import connect_temporal
    from cerebrum.schedules import Schedules

    async def connected(client: Client, stack: Stack) -> T:
        return await work(Schedules(await connect_temporal(stack.env)), client)

    return with_client(connected, starts_jobs=starts_jobs)


def _coming(found: Schedule) -> list[str]:
    times = [f"{time:%a %F %T %Z}" for time in found.next_runs]
    return times or ["paused" if found.paused else "never"]


def _show(found: Schedule, as_json: bool) -> None:
    if as_json:
        output.emit(found.model_dump(mode="json"))
        return
    output.say(f"{found.schedule_id}: {found.scenario_id}, {found.cron or '-'} ({found.time_zone})")
    output.say(f"Runs: {found.runs}, and {found.missed} missed")
    for heading, lines in (("Next", _coming(found)), ("Latest jobs", found.recent_jobs)):
        if lines:
            output.say("\n  ".join([f"{heading}:", *lines]))
