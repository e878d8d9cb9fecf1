"""An `aggregator` level: children side by side, then one join."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from temporalio import workflow

from cerebrum import limits
from cerebrum.errors import CerebrumError
from cerebrum.payloads import steps
from cerebrum.payloads.job import Fault
from cerebrum.payloads.scope import LevelRecord
from cerebrum.payloads.state import ChildResult, FanOutState
from cerebrum.policy import fan_in
from cerebrum.spec.scenario import AggregatorLevel, Level
from cerebrum.text import clip
from cerebrum.workflows import prompts
from cerebrum.workflows.context import Job, Place
from cerebrum.workflows.endings import HandOver
from cerebrum.workflows.produced import Produced
from cerebrum.workflows.slots import Slot, Slots
from cerebrum.workflows.tasks import stop
from cerebrum.workflows.workspace import join_files

# The children's outputs share this much of the workflow's memory; the rest go by reference.
_INLINE_SUM_BYTES = 2 * limits.MIB
_REQUESTS_BYTES = 48 * limits.MIB
_INNER_WARNINGS = 5
_OVERDUE_EVENTS = 20_000
# With gates open, children go on starting while the history has room for those that have started.
_FULL_EVENTS = 40_000
_FULL_BYTES = 20 * limits.MIB
_EVENTS_TO_FINISH = 40


@dataclass(frozen=True)
class ChildEnd:
    record: LevelRecord
    verdict: str | None
    error: Fault | None = None


RunChild = Callable[[Job, Level, Place], Awaitable[ChildEnd]]


async def fan_out(job: Job, level: AggregatorLevel, place: Place, run_child: RunChild) -> Produced:
    state = job.state.fan_out if not place.nested else None
    job.state.fan_out = None
    state = state or await _expand(job, level, place)
    await _run_children(job, level, place, state, run_child)

    children = [child for child in state.results if child]
    # Both can show in later prompts, which a format 1 recording must still match.
    counts, items = (fan_in.count(children), state.items) if job.plan.format >= 2 else (None, None)
    if error := fan_in.shortfall(level.fan_in, children):
        return Produced(None, error=error, children=counts)
    await join_files(job, place, children)
    losses = fan_in.warnings(place.label, children)
    request = steps.JoinRequest(
        job=job.ref, fan_in=level.fan_in, children=children, items=items if losses else None
    )
    joined = await job.run(steps.JOIN, request, place, f"join by {level.fan_in.aggregator}")
    authors = (author for child in children if child.output for author in child.output.authors)
    return Produced(joined.by(authors), children=counts, warnings=[*losses, *state.warnings])


async def _expand(job: Job, level: AggregatorLevel, place: Place) -> FanOutState:
    if level.for_each is None:
        return FanOutState(items=None, count=len(level.fan_out))
    found = await prompts.look_up(job, place, paths=level.for_each)
    if found.length is None:
        what = "is not a list" if found.value else "does not exist"
        raise CerebrumError("invalid_for_each", f"for_each names `{level.for_each}`, which {what}.")
    count = found.length * len(level.fan_out)
    if count > limits.MAX_FAN_OUT:
        raise CerebrumError(
            "limit_exceeded",
            f"for_each would run {count:,} children, and the limit is {limits.MAX_FAN_OUT:,}.",
        )
    return FanOutState(items=found.value, count=count)


async def _run_children(
    job: Job, level: AggregatorLevel, place: Place, state: FanOutState, run_child: RunChild
) -> None:
    lanes = max(1, min(level.max_parallel, state.count, _most_at_once(job) // place.width))
    shared = replace(
        place,
        nested=True,
        width=place.width * lanes,
        inline_bytes=min(place.inline_bytes, _INLINE_SUM_BYTES // (place.width * state.count or 1)),
    )
    slots = Slots(lanes, place.slot)
    running: dict[asyncio.Future[None], Slot] = {}

    async def run(number: int, slot: Slot) -> None:
        index, position = divmod(number, len(level.fan_out))
        child = level.fan_out[position]
        own = replace(
            shared,
            level_id=child.id,
            path=f"{place.path}/{child.id}",
            files=place.files.model_copy(),
            slot=slot if job.plan.format >= 2 else None,
        )
        if state.items:
            item, indexes = state.items.item(index), (*place.indexes, index)
            own = replace(own, path=f"{own.path}[{index}]", item=item, indexes=indexes)
        ended = await run_child(job, child, own)
        result = ChildResult(
            id=child.id, index=index if state.items else None, verdict=ended.verdict
        )
        if error := ended.error:
            result.error = Fault(code=error.code, message=clip(error.message, 1_000))
        else:
            state.warnings = [*state.warnings, *ended.record.warnings][:_INNER_WARNINGS]
            result.output = ended.record.output
            result.files = own.files if own.files != place.files else None
        state.results[number] = result

    def may_start() -> bool:
        if len(state.results) == state.count or not slots.has_room:
            return False
        if len(running) >= lanes and len(job.gates.open) >= limits.MAX_OPEN_GATES:
            return False
        return place.nested or not _is_handing_over(job, len(running))

    try:
        while running or len(state.results) < state.count:
            while may_start():
                slot = Slot(slots)
                running[asyncio.create_task(run(len(state.results), slot))] = slot
                state.results.append(None)
            if not running and place.slot and not place.slot.held:
                await place.slot.resume()
                continue
            if not running:
                job.state.fan_out = state
                raise HandOver
            slots.pause_if_idle()
            await workflow.wait([*running, slots.released], return_when=asyncio.FIRST_COMPLETED)
            for task in [task for task in running if task.done()]:
                running.pop(task).release()
                task.result()
    finally:
        await stop(running)


def _most_at_once(job: Job) -> int:
    """Each child's request may hold parts of the plan and the outputs so far.

    Those that start together are all written in one workflow task, which must stay short.
    """
    if job.plan.format == 1:
        return limits.MAX_PARALLEL
    outputs = (record.output for record in job.state.progress.records.values())
    size = job.plan.size + sum(output.size for output in outputs if output and not output.ref)
    return min(limits.MAX_PARALLEL, _REQUESTS_BYTES // max(1, size))


def _is_handing_over(job: Job, running: int) -> bool:
    """A new run starts only once every running child has ended, so an open gate puts it off."""
    info = workflow.info()
    if not (job.gates.open and info.is_continue_as_new_suggested()):
        return info.is_continue_as_new_suggested()
    if job.plan.format == 1:
        return info.get_current_history_length() > _OVERDUE_EVENTS
    return (
        info.get_current_history_length() + running * _EVENTS_TO_FINISH > _FULL_EVENTS
        or info.get_current_history_size() > _FULL_BYTES
    )
