"""A level's prompt, and the evaluation of conditions and paths (in an activity if large)."""

from collections.abc import Sequence

from cerebrum.payloads.activities import core
from cerebrum.payloads.plan import PromptSpec
from cerebrum.payloads.scope import ContextView, Path, Scope
from cerebrum.payloads.value import Value
from cerebrum.policy import lookups
from cerebrum.spec.conditions.evaluator import evaluate
from cerebrum.spec.names import TEMPLATE_NAMES
from cerebrum.spec.paths import MISSING
from cerebrum.workflows.context import Job, LevelContext

# Above these, an activity does it. Work is the conditions' characters times the bytes they read.
_MAX_CHARS = 20_000
_MAX_WORK = 1_500_000


def prompt_for(job: Job, ctx: LevelContext, role: str | None = None) -> tuple[PromptSpec, Scope]:
    """Return a level's prompt, and a scope with the names that it reads."""
    planned = job.planned.wordings[ctx.level_id]
    return planned, scope_for(job, ctx, planned, role)


def scope_for(
    job: Job,
    ctx: LevelContext,
    planned: PromptSpec,
    role: str | None = None,
    also: Sequence[Path] = (),
) -> Scope:
    scope = job.scope(ctx)
    scope.role = role
    scope = scope.narrowed([*planned.reads, *also])
    if job.state.passages and planned.context:
        scope.context = ContextView(passages=job.state.passages, use=planned.context, role=role)
    return scope


async def look_up(
    job: Job,
    ctx: LevelContext,
    *,
    conditions: Sequence[str] = (),
    paths: lookups.Paths = None,
    strict: bool = False,
) -> core.LookUpResult:
    chars, is_limited = lookups.size(conditions, paths), job.plan.format >= 2
    too_long = is_limited and chars > _MAX_CHARS
    reads = [(name,) for name in TEMPLATE_NAMES if name != "workspace"] if too_long else None
    scope = job.scope(ctx).narrowed(reads or lookups.paths_read(conditions, paths))
    work = chars * sum(value.size for value in scope.values())
    if not scope.is_small or too_long or (is_limited and work > _MAX_WORK):
        request = core.LookUpRequest(
            job=job.ref, scope=scope, conditions=list(conditions), strict=strict, paths=paths
        )
        return await job.run(core.LOOK_UP, request, ctx, "read a large value")
    names = scope.names()
    value = lookups.read(paths, names)
    return core.LookUpResult(
        truths=[evaluate(condition, names, strict=strict) for condition in conditions],
        value=None if value is MISSING else Value.of(value),
        length=len(value) if isinstance(value, list) else None,
    )
