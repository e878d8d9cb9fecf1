"""Choosing an `llm` level's models."""

from __future__ import annotations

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
from cerebrum.workflows.context import Job, Place

_Word = TypeVar("_Word", bound=str)


def choose(
    job: Job, level: LlmLevel, place: Place, casting: Casting, grading: Sequence[Author] = ()
) -> Walk:
    """`grading` names the authors of the work that the level is to grade."""
    authors = list(dict.fromkeys(author.model for author in grading))
    selection = partial(independent, level, casting, job.plan.offer, authors)
    chosen = selection()
    place.tally.can_lift = chosen.can_lift
    decision = events.RoutingDecision(
        role=casting.role,
        compute=casting.lowered,
        band=chosen.band,
        candidates=[model.id for model in chosen.candidates],
        excluded=chosen.excluded,
        note=chosen.note,
    )
    job.emit(place, decision)
    if not chosen.candidates:
        raise CerebrumError("no_model", why_none(level, chosen))
    return walk_for(job.plan.format, chosen.candidates, lambda size: selection(size).candidates)


async def cast(job: Job, level: LlmLevel, place: Place) -> Casting:
    said = {"role": level.role, "compute": level.compute}
    if level.role not in ROLES or level.compute not in (None, *COMPUTES):
        scope = prompts.wording(job, place)[1]
        request = steps.RenderRequest(job=job.ref, wording=None, scope=scope, inputs=said)
        rendered = (await job.run(steps.RENDER, request, place, "choose its role")).inputs
        if rendered.ref:
            raise CerebrumError("template_error", "its `role` or `compute` came out far too long.")
        said = rendered.data
    return Casting(
        job_compute=job.state.compute,
        role=_one_of(ROLES, "role", said["role"]) or "executor",
        compute=_one_of(COMPUTES, "compute", said["compute"]),
        lift=place.lift,
    )


def _one_of(known: tuple[_Word, ...], field: str, rendered: object) -> _Word | None:
    """A template that prints nothing leaves the default."""
    word = "" if rendered is None else str(rendered).strip().lower()
    if word and word not in known:
        raise CerebrumError(
            "template_error",
            f"its `{field}` came out as '{clip(word, 80)}', which is none of {', '.join(known)}.",
        )
    return next((choice for choice in known if choice == word), None)
