"""The activities that prepare an experiment's trials and store their results."""

from datetime import datetime

from cerebrum.payloads.activities.core import ActivityDef, ActivityRequest, Empty
from cerebrum.payloads.base import Payload
from cerebrum.payloads.budget import ZERO, Amount
from cerebrum.payloads.job import Fault, Status
from cerebrum.payloads.state.job import JobRef, JobState
from cerebrum.payloads.state.levels import VerifierReport
from cerebrum.payloads.value import Value


class RoundRequest(ActivityRequest):
    first: int
    is_resumed: bool


class PreparedTrial(Payload):
    state: JobState
    spent_before: Amount = ZERO
    """What it bought before the experiment was resumed."""


class PreparedRound(Payload):
    """The next round that has trials left to run. It has none if the experiment is complete."""

    number: int = 0
    row: int = 0
    trials: list[PreparedTrial] = []
    expected: Value | None = None


class TrialEnd(ActivityRequest):
    round: int
    trial: JobRef
    status: Status
    error: Fault | None
    output: Value | None
    score: float
    scorers: dict[str, VerifierReport]
    started_at: datetime
    duration_s: float
    failed_in_outage: bool


PREPARE_ROUND = ActivityDef("prepare_round", RoundRequest, PreparedRound)
RECORD_TRIAL = ActivityDef("record_trial", TrialEnd, Empty)
