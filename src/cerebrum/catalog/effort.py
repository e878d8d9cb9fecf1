"""Maps a level's effort to one that the model offers, and tells whether the model will reason."""

from typing import get_args

from cerebrum.catalog.entries import Model
from cerebrum.spec.scenario import Effort

_EFFORTS: tuple[Effort, ...] = get_args(Effort)


def effort_for(model: Model, requested: Effort | None) -> Effort | None:
    """Return the effort to send, or None to leave it to the provider.

    An effort that the model lacks is rounded up, as far as its highest. `none` is not rounded up.
    """
    offered = [effort for effort in _EFFORTS if effort in model.efforts]
    if requested is None or not offered:
        return None
    if requested == "none" and "none" not in offered and not reasons(model, None):
        return None
    enough = (effort for effort in offered if _EFFORTS.index(effort) >= _EFFORTS.index(requested))
    return next(enough, offered[-1])


def reasons(model: Model, effort: Effort | None) -> bool:
    """Whether, by the catalog, the model reasons when it is sent this effort."""
    return model.always_reasons or (
        model.reasons_by_default if effort is None else effort != "none"
    )


def lower_efforts(model: Model, effort: Effort | None) -> list[Effort]:
    """Return the model's efforts below this one, lowest first. Its default counts as `high`."""
    return [
        lower for lower in _EFFORTS[: _EFFORTS.index(effort or "high")] if lower in model.efforts
    ]
