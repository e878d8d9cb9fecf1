"""Maps a level's effort to one that the model offers."""

from typing import get_args

from cerebrum.models.entries import Model
from cerebrum.spec.scenario import Effort

_RUNGS: tuple[Effort, ...] = get_args(Effort)


def effort_for(model: Model, wanted: Effort | None) -> Effort | None:
    """Return the effort to send, or None to leave it to the provider.

    An effort that the model lacks is rounded up, as far as its highest. `none` is not rounded up.
    """
    offered = [rung for rung in _RUNGS if rung in model.efforts]
    if wanted is None or not offered:
        return None
    if wanted == "none" and "none" not in offered and not model.always_reasons:
        return None
    enough = (rung for rung in offered if _RUNGS.index(rung) >= _RUNGS.index(wanted))
    return next(enough, offered[-1])
