"""The durable state of an experiment, and what marks a job as one of its trials."""

from pydantic import Field

from cerebrum.payloads.base import Payload
from cerebrum.payloads.plan import Plan
from cerebrum.util.values import is_none


class TrialRef(Payload):
    """Marks a job as part of a trial, whose effects are simulated. Sub-jobs inherit it."""

    job_id: str
    """The job that runs the row."""
    variant: int
    shares: tuple[str, str] | None = Field(None, exclude_if=is_none)
    """The journal paths of this trial and of the one whose answers it may take."""
    pinned_level: str | None = None
    """The top-level level that must not be retried, as it is or holds the variant's `level`."""
    down_patience_s: float | None = None
    """The longest that a call waits for a model that is down, whatever its `patience_s`."""


class ExperimentState(Payload):
    plans: list[Plan]
    """One for each variant."""
    parallel: int
    is_confirmed: bool = False
    """Whether an admin has agreed to its budget, or need not."""
    is_resumed: bool = False
    next_round: int = 0
    """A round is one repeat of one row, in every variant."""
    down_patience_s: dict[int, float | None] = {}
    """By variant, the next trial's `TrialRef.down_patience_s`. The scorers have the key -1."""
