"""Templates, conditions and paths, read in the workflow when they can be and in a step if not."""

from __future__ import annotations

from collections.abc import Sequence

from cerebrum.payloads import steps
from cerebrum.payloads.plan import Wording
from cerebrum.payloads.scope import ContextView, Scope
from cerebrum.payloads.value import Value
from cerebrum.policy import lookups
from cerebrum.spec.conditions import evaluate
from cerebrum.spec.paths import MISSING
from cerebrum.workflows.context import Job, Place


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
    scope = job.scope(place).narrowed(lookups.needs(conditions, paths))
    if not scope.is_small:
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
