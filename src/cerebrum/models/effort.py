"""Fitting a level's effort to what a model offers. Workflow code may import this."""

from __future__ import annotations

from typing import get_args

from cerebrum.models.entries import Model
from cerebrum.spec.scenario import Effort

_RUNGS: tuple[Effort, ...] = get_args(Effort)


def effort_for(model: Model, wanted: Effort | None) -> Effort | None:
    """The effort to send, or None to leave it to the provider.

    A missing rung rounds up, as far as the model goes. `none` is a ceiling, and does not.
    """
    offered = [rung for rung in _RUNGS if rung in model.efforts]
    if wanted is None or not offered:
        return None
    if wanted == "none" and "none" not in offered and not model.always_reasons:
        return None
    enough = (rung for rung in offered if _RUNGS.index(rung) >= _RUNGS.index(wanted))
    return next(enough, offered[-1])
