"""The walk through a scenario: one level at a time, and then its edges."""

from __future__ import annotations

from dataclasses import replace

from temporalio import workflow

from cerebrum import limits
from cerebrum.payloads import events
from cerebrum.payloads.scope import LevelRecord
from cerebrum.payloads.value import INLINE_BYTES, Value
from cerebrum.policy import conflicts
from cerebrum.policy.opinions import of_reply
from cerebrum.policy.progress import NOT_ANSWERS, Route
from cerebrum.spec.scenario import END
from cerebrum.workflows import prompts
from cerebrum.workflows.approval import confirm_budget, rejection
from cerebrum.workflows.context import Job, Place
from cerebrum.workflows.deploy import deploy
from cerebrum.workflows.endings import HandOver, JobEnd
from cerebrum.workflows.retrieval import retrieve_context
from cerebrum.workflows.stages import diverged, take_turn
from cerebrum.workflows.workspace import open_workspace

# The levels' outputs share this much of the workflow's state; the rest go by reference.
_INLINE_SUM_BYTES = 2 * limits.MIB


async def interpret(job: Job) -> Value | None:
    """Run the job from where its state stands, and return its output."""
    progress = job.state.progress
    route = Route(job.scenario, progress)
    if not progress.tallies:
        if job.ref.parent_id is None and job.plan.needs_confirmation(job.state.budget):
            await confirm_budget(job)
        await open_workspace(job, _place(job, route, "(workspace)"))
        await retrieve_context(job, _place(job, route, "context"))
        route.enter(job.scenario.levels[0].id)

    while progress.current != END:
        if workflow.info().is_continue_as_new_suggested():
            raise HandOver
        place = _place(job, route, progress.current)
        stage = await take_turn(job, route, place)
        if stage.jump:
            route.jump(stage.jump.to, stage.jump.feedback, is_retry=stage.jump.is_retry)
        else:
            await _follow_edges(job, route, replace(place, budget=stage.budget), stage.record)

    if job.state.fork and job.state.reused is not None:
        raise diverged(job, "its end")
    output = await _output(job, route)
    if job.state.project and job.state.project.deploy:
        await deploy(job, _place(job, route, "(deploy)"))
    return output


def _place(job: Job, route: Route, level_id: str) -> Place:
    answer = next(route.behind(skipping=NOT_ANSWERS), None)
    inline_bytes = min(INLINE_BYTES, _INLINE_SUM_BYTES // len(job.scenario.levels))
    return Place(
        level_id=level_id,
        path=job.ref.path + level_id,
        feedback=job.state.progress.feedback,
        last=next(route.behind(), None),
        subject=answer.output if answer else None,
        tally=job.state.progress.tallies.get(level_id) or conflicts.Tally(),
        files=job.state.files,
        inline_bytes=inline_bytes if job.plan.format >= 2 else INLINE_BYTES,
    )


async def _follow_edges(job: Job, route: Route, place: Place, record: LevelRecord) -> None:
    rejected = record.decision == "rejected"
    edges = route.open_edges(rejected=rejected)
    taken = None
    if edges:
        tests = [edge.when or "true" for _, edge in edges]
        found = await prompts.look_up(job, replace(place, last=record), conditions=tests)
        taken = next((edge for edge, true in zip(edges, found.truths, strict=True) if true), None)
    if taken:
        edge = taken[1]
        job.recorder.emit(events.EdgeTaken(source=record.id, to=edge.to, when=edge.when), record.id)
    elif rejected:
        error = rejection(place.label, record.output)
        raise JobEnd(error.code, error.message)
    route.leave(taken)


async def _output(job: Job, route: Route) -> Value | None:
    paths = job.scenario.output
    if paths is None:
        outputs = (record.output for record in route.behind(skipping=("human_approval",)))
        return next(filter(None, outputs), None)
    place = _place(job, route, "output")
    if whole := job.scope(place).whole_output(paths):
        return whole
    found = await prompts.look_up(job, place, paths=paths)
    if found.value is None:
        raise JobEnd("output_missing", f"The scenario's output is `{paths}`, which has no value.")
    value = found.value
    if job.ref.parent_id and not (value.parsed or value.ref):
        return value.with_opinion(of_reply(value.data))  # Such as one reply out of a list.
    return value
