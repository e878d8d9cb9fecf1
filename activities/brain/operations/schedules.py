"""The operations on a tenant's schedules."""

from datetime import timedelta
from functools import partial

from temporalio import activity

from cerebrum.activities.brain.operations.base import (
    Data,
    OperationContext,
    OwnOperation,
    UnclearArgument,
    listing,
)
from cerebrum.activities.brain.operations.job_actions import new_input, started_job
from cerebrum.errors import ErrorCode, InputError
from cerebrum.jobs.client import new_job_id
from cerebrum.jobs.schedules import Schedule, ScheduleClient, ScheduleTiming, check_schedule
from cerebrum.payloads.job import JobInput
from cerebrum.spec.problems import quoted
from cerebrum.store.holds import held_by

_CATCH_UP = timedelta(minutes=10)
_ROWS = 1_000


def _client() -> ScheduleClient:
    return ScheduleClient(activity.client())


async def _find(ctx: OperationContext, schedule_id: str) -> Schedule | None:
    try:
        schedule = await _client().get(schedule_id)
    except InputError:
        return None
    return schedule if schedule.tenant == ctx.tenant else None


async def _own(ctx: OperationContext, schedule_id: str) -> Schedule:
    if schedule := await _find(ctx, schedule_id):
        return schedule
    raise InputError(ErrorCode.UNKNOWN_SCHEDULE, f"There is no schedule {quoted(schedule_id)}.")


async def _matching(ctx: OperationContext, given: Data) -> list[Schedule]:
    if schedule_id := given.get("schedule_id"):
        return [await _own(ctx, schedule_id)]
    return [
        schedule
        for schedule in await _client().all()
        if schedule.tenant == ctx.tenant
        and given.get("scenario") in (None, schedule.scenario_id)
        and given.get("paused") in (None, schedule.paused)
    ]


def _row(schedule: Schedule) -> Data:
    next_run = schedule.next_runs[0].isoformat() if schedule.next_runs else None
    return schedule.model_dump(mode="json", exclude={"tenant", "next_runs"}) | {
        "next_run": next_run
    }


async def _resolve_list(ctx: OperationContext, given: Data) -> Data:
    state = {None: "", True: " paused", False: " active"}[given.get("paused")]
    words = f" of the scenario {quoted(given['scenario'])}" if "scenario" in given else ""
    if schedule_id := given.get("schedule_id"):
        return {"understood": f"Show the schedule {quoted(schedule_id)}", **given}
    return {"understood": f"List the{state} schedules{words}", **given}


async def _list(ctx: OperationContext, arguments: Data) -> Data:
    return listing([*map(_row, await _matching(ctx, arguments))], _ROWS)


async def _resolve_one(verb: str, ctx: OperationContext, given: Data) -> Data:
    schedules = await _matching(ctx, given)
    if not schedules:
        raise InputError(ErrorCode.UNKNOWN_SCHEDULE, "There is no such schedule.")
    if len(schedules) > 1:
        ids = [schedule.schedule_id for schedule in schedules]
        raise UnclearArgument("schedule_id", "Which schedule? Give its id:", ids)
    (it,) = schedules
    understood = f"{verb} the schedule '{it.schedule_id}' ({it.scenario_id}, {it.cron})"
    return {"understood": understood, "schedule_id": it.schedule_id}


async def _set_paused(paused: bool, ctx: OperationContext, arguments: Data) -> Data:
    schedule = await _own(ctx, arguments["schedule_id"])
    return _row(await _client().set_paused(schedule.schedule_id, paused))


async def _trigger(ctx: OperationContext, arguments: Data) -> Data:
    schedule = await _own(ctx, arguments["schedule_id"])
    job_id, _ = await _client().trigger(schedule.schedule_id)
    return await started_job(ctx, job_id)


async def _delete(ctx: OperationContext, arguments: Data) -> Data:
    schedule_id = arguments["schedule_id"]
    if await (_find if ctx.is_repeat else _own)(ctx, schedule_id):
        await _client().delete(schedule_id)
    return {"schedule_id": schedule_id, "deleted": await _find(ctx, schedule_id) is None}


def _timing(arguments: Data) -> ScheduleTiming:
    zone = arguments.get("time_zone", "UTC")
    return ScheduleTiming(cron=arguments["cron"].strip(), time_zone=zone, catch_up=_CATCH_UP)


async def _resolve_create(ctx: OperationContext, given: Data) -> Data:
    scenario, timing = given["scenario"], _timing(given)
    job_input = await new_input(ctx, given)
    schedule_id = given.get("schedule_id") or new_job_id(scenario)
    check_schedule(schedule_id, timing)
    if await _find(ctx, schedule_id):
        message = f"There is a schedule '{schedule_id}' already."
        raise InputError(ErrorCode.SCHEDULE_ID_TAKEN, message)
    when = f"by the cron {quoted(timing.cron)} in {timing.time_zone}"
    return {
        "understood": f"Create the schedule '{schedule_id}', which runs '{scenario}' {when}",
        "schedule_id": schedule_id,
        "scenario": scenario,
        "cron": timing.cron,
        "time_zone": timing.time_zone,
        "input": job_input,
    }


async def _create(ctx: OperationContext, arguments: Data) -> Data:
    schedule_id, job_input = arguments["schedule_id"], JobInput(**arguments["input"])
    if ctx.is_repeat and (schedule := await _find(ctx, schedule_id)):
        return _row(schedule)
    with held_by(None):  # A large input must outlive the job that asked.
        body = await ctx.client.build_argument(job_input, None)
    scenario, timing = arguments["scenario"], _timing(arguments)
    return _row(await _client().create(schedule_id, scenario, job_input, body, timing))


OPERATIONS = {
    "list_schedules": OwnOperation(_resolve_list, _list),
    "create_schedule": OwnOperation(_resolve_create, _create, "schedule create"),
    "pause_schedule": OwnOperation(
        partial(_resolve_one, "Pause"), partial(_set_paused, True), "schedule pause"
    ),
    "resume_schedule": OwnOperation(
        partial(_resolve_one, "Resume"), partial(_set_paused, False), "schedule resume"
    ),
    "run_schedule": OwnOperation(
        partial(_resolve_one, "Start a job now from"), _trigger, "schedule trigger", False
    ),
    "delete_schedule": OwnOperation(partial(_resolve_one, "Delete"), _delete, "schedule delete"),
}
