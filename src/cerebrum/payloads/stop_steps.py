"""The activity that stops all of a job's model calls at once."""

from cerebrum.payloads.base import Payload
from cerebrum.payloads.steps import Charge, Step, StepRequest


class StopRequest(StepRequest):
    paths: list[str]
    """The journal paths of the calls in flight."""


class Stopped(Payload):
    charges: dict[str, list[Charge]]
    """Every send so far under each of those paths."""


STOP_CALLS = Step("stop_calls", StopRequest, Stopped)
