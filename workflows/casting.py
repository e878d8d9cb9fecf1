"""Selecting the models for an `llm` level or a judge."""

from collections.abc import Sequence
from functools import partial
from typing import TypeVar

from cerebrum.errors import CerebrumError
from cerebrum.payloads import events, steps
from cerebrum.payloads.value import Author
from cerebrum.policy.fallback import Walk, walk_for
from cerebrum.policy.judging import independent
from cerebrum.policy.selection import COMPUTES, ROLES, Casting, why_none
from cerebrum.spec.scenario import LlmLevel
from cerebrum.text import clip
from cerebrum.workflows import prompts
from cerebrum.workflows.context import Job, LevelContext

_Choice = TypeVar("_Choice", bound=str)


def select_models(
    job: Job, level: LlmLevel, ctx: LevelContext, needs: Casting, grading: Sequence[Author] = ()
) -> Walk:
    """Return the level's fallback chain. `grading` is the authors of the work that it grades."""
    authors = list(dict.fromkeys(author.model for author in grading))
    selection = partial(independent, level, needs, job.plan.offer, authors)
    chosen = selection()
    ctx.counters.can_lift = chosen.can_lift
    decision = events.RoutingDecision(
        role=needs.role,
        compute=needs.effective_compute,
        band=chosen.band,
        candidates=[model.id for model in chosen.candidates],
        excluded=chosen.excluded,
        note=chosen.note,
    )
    job.emit(ctx, decision)
    if not chosen.candidates:
        raise CerebrumError("no_model", why_none(level, chosen))
    return walk_for(job.plan.format, chosen.candidates, lambda size: selection(size).candidates)


async def resolve_requirements(job: Job, level: LlmLevel, ctx: LevelContext) -> Casting:
    fields = {"role": level.role, "compute": level.compute}
    if level.role not in ROLES or level.compute not in (None, *COMPUTES):
        request = steps.RenderRequest(
            job=job.ref, scope=prompts.wording(job, ctx)[1], inputs=fields
        )
        rendered = (await job.run(steps.RENDER, request, ctx, "choose its role")).inputs
        if rendered.ref:
            raise CerebrumError("template_error", "its `role` or `compute` came out far too long.")
        fields = rendered.data
    return Casting(
        job_compute=job.state.compute,
        role=_parse_choice(ROLES, "role", fields["role"]) or "executor",
        compute=_parse_choice(COMPUTES, "compute", fields["compute"]),
        lift=ctx.lift,
    )


def _parse_choice(known: tuple[_Choice, ...], field: str, rendered: object) -> _Choice | None:
    """Check a rendered `role` or `compute`. An empty one gives None, for the default."""
    word = "" if rendered is None else str(rendered).strip().lower()
    if word and word not in known:
        raise CerebrumError(
            "template_error",
            f"its `{field}` came out as '{clip(word, 80)}', which is none of {', '.join(known)}.",
        )
    return next((choice for choice in known if choice == word), None)
