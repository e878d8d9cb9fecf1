"""What is shown beside a gate's question: what a rejection does, and where the evidence is."""

from collections.abc import Sequence

from cerebrum.payloads.activities.gates import FileSearch
from cerebrum.payloads.job import Gate, GateContext, Rejecting
from cerebrum.payloads.signals import GateRequest
from cerebrum.policy.transitions import Transitions
from cerebrum.spec.paths import parse_path
from cerebrum.spec.scenario import AggregatorLevel, Level, walk
from cerebrum.workflows.context import Job, LevelContext

CONFIRM_REPEAT = "confirm_repeat"


def build(job: Job, ctx: LevelContext | None, gate: Gate) -> GateContext:
    if ctx is None:
        return GateContext(job_id=job.ref.job_id, on_reject="ends_job")
    return GateContext(
        job_id=job.ref.job_id,
        on_reject=_effect_of_rejection(job, ctx, gate),
        verified_levels=[level.id for level in _earlier_levels(job, ctx) if level.verifiers],
        indexes=list(ctx.indexes),
    )


def as_parents_request(job: Job, ctx: LevelContext, request: GateRequest) -> GateRequest:
    """Return a sub-job's request as its parent asks it, where a rejection may end less."""
    context = request.context
    if context and context.on_reject in ("ends_job", "ends_batch") and ctx.nested:
        context = context.model_copy(update={"on_reject": _effect_of_child_failure(job, ctx)})
    return request.model_copy(update={"level_id": ctx.level_id, "context": context})


def file_search(job: Job, ctx: LevelContext) -> FileSearch | None:
    """Look in the item, then in what earlier levels attached, then in a sub-job's input."""
    if job.state.input_files is None:
        return None
    earlier = _earlier_levels(job, ctx)
    attached = [level.attach for level in earlier if level.kind == "llm" and level.attach]
    places = [["item"], attached, ["inputs", "prompt"] if job.ref.parent_id else []]
    reads = [parse_path(path) for paths in places for path in paths]
    return FileSearch(scope=job.scope(ctx).narrowed([("files",), *reads]), places=places)


def _effect_of_rejection(job: Job, ctx: LevelContext, gate: Gate) -> Rejecting:
    if gate.kind == "confirmation":
        is_repeat = gate.gate_id.removeprefix(job.state.name_prefix).startswith(CONFIRM_REPEAT)
        return "fails_level" if is_repeat else "ends_job"
    if job.state.brain:
        return "fails_level"
    if (level := _level(job, ctx)) and level.kind == "llm":
        return "tells_model"
    if ctx.nested:
        return _effect_of_child_failure(job, ctx)
    edges = Transitions(job.scenario, job.state.progress).open_edges(rejected=True)
    return "follows_edge" if edges else "ends_job"


def _effect_of_child_failure(job: Job, ctx: LevelContext) -> Rejecting:
    level = _level(job, ctx)
    if level and level.on_fail != "continue":
        return "ends_batch"
    parent = _parent(job, ctx)
    return "fails_item" if parent and parent.fan_in.require != "all" else "fails_level"


def _earlier_levels(job: Job, ctx: LevelContext) -> list[Level]:
    """Return the gate's level, and those that worked on the same thing before it."""
    levels = list(walk(job.scenario.levels))
    if not ctx.indexes:
        ran = job.state.progress.records
        return [level for level in levels if level.id in ran or level.id == ctx.level_id]
    if (parent := _parent(job, ctx)) is None:
        return []
    needed = _with_dependencies(parent.fan_out, ctx.level_id)
    if len(needed) > 1:
        return needed
    # With no `depends_on`, an earlier fan-out over the same list may have done the work.
    same_list = (
        level
        for level in levels
        if level.kind == "aggregator" and level.for_each and level.for_each == parent.for_each
    )
    return [child for level in same_list for child in level.fan_out] or needed


def _with_dependencies(siblings: Sequence[Level], level_id: str) -> list[Level]:
    by_id = {level.id: level for level in siblings}
    needed, seen = [level_id], {level_id}
    for each in needed:
        new = [other for other in by_id[each].depends_on if other in by_id and other not in seen]
        needed += new
        seen.update(new)
    return [level for level in siblings if level.id in seen]


def _level(job: Job, ctx: LevelContext) -> Level | None:
    return next((level for level in walk(job.scenario.levels) if level.id == ctx.level_id), None)


def _parent(job: Job, ctx: LevelContext) -> AggregatorLevel | None:
    for level in walk(job.scenario.levels):
        if level.kind == "aggregator" and any(c.id == ctx.level_id for c in level.fan_out):
            return level
    return None
