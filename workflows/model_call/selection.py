"""Selecting the models for an `llm` level or a judge."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.payloads import events
from cerebrum.payloads.activities import core
from cerebrum.payloads.value import Author
from cerebrum.policy.fallback import CascadeChain, FallbackChain, new_chain
from cerebrum.policy.lifts import floor_of
from cerebrum.policy.llm_judge import select_independent
from cerebrum.policy.selection import COMPUTES, ROLES, ModelRequirements, no_model_message
from cerebrum.spec.scenario import LlmLevel
from cerebrum.util.text import clip
from cerebrum.workflows.context import Job, LevelContext
from cerebrum.workflows.levels import prompts
from cerebrum.workflows.model_call.attachments import attached_files

_Choice = TypeVar("_Choice", bound=str)


def select_models(
    job: Job,
    level: LlmLevel,
    ctx: LevelContext,
    needs: ModelRequirements,
    grading: Sequence[Author] = (),
) -> FallbackChain:
    """Return the level's fallback chain. `grading` is the authors of the work that it grades."""
    cascade, counters = level.model_constraint.cascade, ctx.counters
    authors = [] if cascade else list(dict.fromkeys(author.model for author in grading))
    selection = partial(select_independent, level, needs, job.plan.offer, authors)
    chosen = selection()
    if counters.untried:
        left = [model for model in chosen.candidates if model.id in counters.untried]
        chosen = replace(chosen, candidates=left, band=left[0].tier if left else chosen.band)
    counters.can_lift = chosen.can_lift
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
        raise CerebrumError(ErrorCode.NO_MODEL, no_model_message(level, chosen))
    if cascade:
        counters.untried = [model.id for model in chosen.candidates]
        return CascadeChain(chosen.candidates)
    counters.model = chosen.candidates[0].id
    return new_chain(job.plan.format, chosen.candidates, lambda size: selection(size).candidates)


async def resolve_requirements(job: Job, level: LlmLevel, ctx: LevelContext) -> ModelRequirements:
    fields = {"role": level.role, "compute": level.compute}
    if level.role not in ROLES or level.compute not in (None, *COMPUTES):
        request = core.RenderRequest(
            job=job.ref, scope=prompts.prompt_for(job, ctx)[1], inputs=fields
        )
        rendered = (await job.run(core.RENDER, request, ctx, "choose its role")).inputs
        if rendered.ref:
            raise CerebrumError(
                ErrorCode.TEMPLATE_ERROR, "its `role` or `compute` came out far too long."
            )
        fields = rendered.data
    return ModelRequirements(
        job_compute=job.state.compute,
        role=_parse_choice(ROLES, "role", fields["role"]) or "executor",
        compute=_parse_choice(COMPUTES, "compute", fields["compute"]),
        lift=ctx.lift,
        files=await attached_files(job, level.attach, ctx),
        floor=floor_of(level.id, job.state.progress.tallies),
    )


def _parse_choice(known: tuple[_Choice, ...], field: str, rendered: object) -> _Choice | None:
    """Check a rendered `role` or `compute`. An empty one gives None, for the default."""
    word = "" if rendered is None else str(rendered).strip().lower()
    if word and word not in known:
        raise CerebrumError(
            ErrorCode.TEMPLATE_ERROR,
            f"its `{field}` came out as '{clip(word, 80)}', which is none of {', '.join(known)}.",
        )
    return next((choice for choice in known if choice == word), None)
