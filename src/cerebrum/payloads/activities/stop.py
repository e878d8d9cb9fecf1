"""The activity that stops all of a job's model calls at once."""

from cerebrum.payloads.activities.core import ActivityDef, ActivityRequest, Charge
from cerebrum.payloads.base import Payload


class StopRequest(ActivityRequest):
    paths: list[str]
    """The journal paths of the calls in flight."""


class StopResult(Payload):
    charges: dict[str, list[Charge]]
    """Every send so far under each of those paths."""


STOP_CALLS = ActivityDef("stop_calls", StopRequest, StopResult)
