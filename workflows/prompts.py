"""Templates, conditions and paths, read in the workflow when they can be and in a step if not."""

from __future__ import annotations

from collections.abc import Sequence

from cerebrum.payloads import steps
from cerebrum.payloads.plan import Wording
from cerebrum.payloads.scope import ContextView, Scope
from cerebrum.payloads.value import Value
from cerebrum.policy import lookups
from cerebrum.spec.conditions import evaluate
from cerebrum.spec.names import TEMPLATE_NAMES
from cerebrum.spec.paths import MISSING
from cerebrum.workflows.context import Job, Place

# More is left to an activity. Work is the conditions' characters times the bytes that they read.
_PARSED_CHARS = 20_000
_MOST_WORK = 1_500_000


def wording(job: Job, place: Place, role: str | None = None) -> tuple[Wording, Scope]:
    """A level's prompt, with the names that it reads."""
    planned = job.planned.wordings[place.level_id]
    scope = job.scope(place).narrowed(planned.reads)
    if job.state.passages and planned.context:
        scope.context = ContextView(passages=job.state.passages, use=planned.context, role=role)
    return planned, scope


async def look_up(
    job: Job, place: Place, *, conditions: Sequence[str] = (), paths: lookups.Paths = None
) -> steps.LookedUp:
    chars, is_new = lookups.size(conditions, paths), job.plan.format >= 2
    too_long = is_new and chars > _PARSED_CHARS
    reads = [(name,) for name in TEMPLATE_NAMES if name != "workspace"] if too_long else None
    scope = job.scope(place).narrowed(reads or lookups.needs(conditions, paths))
    work = chars * sum(value.size for value in scope.values())
    if not scope.is_small or too_long or (is_new and work > _MOST_WORK):
        request = steps.LookUpRequest(
            job=job.ref, scope=scope, conditions=list(conditions), paths=paths
        )
        return await job.run(steps.LOOK_UP, request, place, "read a large value")
    names = scope.names()
    found = lookups.read(paths, names)
    return steps.LookedUp(
        truths=[evaluate(condition, names) for condition in conditions],
        value=None if found is MISSING else Value.of(found),
        length=len(found) if isinstance(found, list) else None,
    )
