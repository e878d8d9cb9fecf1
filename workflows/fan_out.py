"""An `aggregator` level: children side by side, then one join."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace

from temporalio import workflow

from cerebrum import limits
from cerebrum.errors import CerebrumError
from cerebrum.payloads import steps
from cerebrum.payloads.job import Fault
from cerebrum.payloads.state import ChildResult, FanOutState
from cerebrum.payloads.value import Value
from cerebrum.policy.conflicts import remedy_for
from cerebrum.spec.scenario import AggregatorLevel, Level
from cerebrum.text import clip
from cerebrum.workflows import prompts
from cerebrum.workflows.context import Job, Place
from cerebrum.workflows.endings import HandOver
from cerebrum.workflows.produced import Produced
from cerebrum.workflows.tasks import stop
from cerebrum.workflows.workspace import join_files

RunChild = Callable[[Job, Level, Place], Awaitable[Value | Fault]]

# The children's outputs share this much of the workflow's memory; the rest go by reference.
_INLINE_SUM_BYTES = 2 * limits.MIB
_OVERDUE_EVENTS = 20_000


async def fan_out(job: Job, level: AggregatorLevel, place: Place, run_child: RunChild) -> Produced:
    state = job.state.fan_out if not place.nested else None
    job.state.fan_out = None
    state = state or await _expand(job, level, place)
    await _run_children(job, level, place, state, run_child)

    children = [child for child in state.results if child]
    errors = [child.error for child in children if child.error]
    if errors and len(errors) == len(children) and not level.fan_in.all_may_fail:
        mendable = any(remedy_for(error.code) == "retry" for error in errors)
        raise CerebrumError(
            "children_failed" if mendable else errors[0].code,
            f"all {len(errors)} children failed. The first: {errors[0].message}",
        )
    await join_files(job, place, children)
    request = steps.JoinRequest(job=job.ref, fan_in=level.fan_in, children=children)
    joined = await job.run(steps.JOIN, request, place, f"join by {level.fan_in.aggregator}")
    return Produced(
        joined.by(a for child in children if child.output for a in child.output.authors)
    )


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
    lanes = max(1, min(level.max_parallel, state.count, limits.MAX_PARALLEL // place.width))
    shared = replace(
        place,
        nested=True,
        width=place.width * lanes,
        inline_bytes=min(place.inline_bytes, _INLINE_SUM_BYTES // (place.width * state.count or 1)),
    )
    running: dict[int, asyncio.Task[None]] = {}

    async def run(number: int) -> None:
        index, position = divmod(number, len(level.fan_out))
        child = level.fan_out[position]
        own = replace(
            shared,
            level_id=child.id,
            path=f"{place.path}/{child.id}",
            files=place.files.model_copy(),
        )
        if state.items:
            item, indexes = state.items.item(index), (*place.indexes, index)
            own = replace(own, path=f"{own.path}[{index}]", item=item, indexes=indexes)
        ended = await run_child(job, child, own)
        result = ChildResult(id=child.id, index=index if state.items else None)
        if isinstance(ended, Fault):
            result.error = Fault(code=ended.code, message=clip(ended.message, 1_000))
        else:
            result.output = ended
            result.files = own.files if own.files != place.files else None
        state.results[number] = result

    def handing_over() -> bool:
        info = workflow.info()
        # It waits for every running child, so an open gate holds up those still to start.
        can_wait = not job.gates.open or info.get_current_history_length() > _OVERDUE_EVENTS
        return not place.nested and can_wait and info.is_continue_as_new_suggested()

    try:
        while running or len(state.results) < state.count:
            while len(running) < lanes and len(state.results) < state.count and not handing_over():
                running[len(state.results)] = asyncio.create_task(run(len(state.results)))
                state.results.append(None)
            if not running:
                job.state.fan_out = state
                raise HandOver
            await workflow.wait(running.values(), return_when=asyncio.FIRST_COMPLETED)
            for number in [number for number, task in running.items() if task.done()]:
                running.pop(number).result()
    finally:
        await stop(running.values())
