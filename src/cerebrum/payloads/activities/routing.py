"""The activities of the inference and learner roles."""

from datetime import datetime
from typing import Literal

from cerebrum.payloads.activities.core import ActivityDef, Empty
from cerebrum.payloads.base import Payload
from cerebrum.payloads.job import Fault

INFERENCE_QUEUE = "cerebrum-inference"
LEARNER_QUEUE = "cerebrum-learner"


class Decision(Payload):
    decision_id: str
    capability: str | None
    """None when it declines."""
    step: Literal[1, 2]
    """The routing step that matched or declined: 1 is patterns, and 2 is semantic matching."""
    score: float
    """1 for a pattern, and otherwise the request's similarity to the nearest capability."""
    arguments: dict[str, str] = {}
    """The pattern's named groups, or the values that step 2 read from the request."""
    missing: list[str] = []
    """The required arguments that the request did not give, or that need a model to read."""
    unsupported: list[str] = []
    """When it declines: the parts of the request that the nearest capability would ignore."""
    understood: str | None = None
    """What the capability would do, and with which arguments."""
    reason: str | None = None
    """Why it declines."""
    threshold: float | None = None
    """The score that step 2 required."""
    candidates: list[str] = []
    """The nearest capabilities, best first, even when it declines."""
    checkpoint: int | None = None
    error: Fault | None = None
    """Why step 2 could not run."""
    warnings: list[str] = []


class RoutingText(Payload):
    text: str
    whole: bool = True
    """False if it was too long, and `text` is only its two ends."""


class RouteBatch(Payload):
    requests: list[RoutingText]
    tenant: str
    job_id: str | None = None


class RouteBatchResult(Payload):
    decisions: list[Decision]


class NewReward(Payload):
    decision_id: str
    tenant: str | None
    score: float | None
    capability: str | None


class Reward(Payload):
    """How right `capability` is for a decision's request. A decision keeps its latest."""

    decision_id: str
    capability: str | None
    """None scores the choice to decline."""
    score: float
    at: datetime


class QueuedReward(Reward):
    by_tenant: bool = False
    """Otherwise it is the operator's, who named no tenant."""


class DecisionRecord(Payload):
    """A decision as it is queued and stored."""

    decision_id: str
    tenant: str
    text: str
    capability: str | None
    step: int
    score: float
    at: datetime
    embedder: str | None = None
    vector: str | None = None
    """In base 64."""
    job_id: str | None = None
    """The job that asked, with which it is erased."""


class RpcReply(Payload):
    """The reply to a direct request: an activity's result as JSON, or an error."""

    result: str = ""
    error: Fault | None = None
    is_mistake: bool = False


class InferenceHealth(Payload):
    checkpoint: Fault | None = None
    embedder: Fault | None = None


class TrainRequest(Payload):
    training: int


class TrainResult(Payload):
    checkpoint: int | None
    """None if the promotion check refused it."""
    promoted: bool
    examples: int
    held_out: int
    accuracy: float
    previous_accuracy: float
    """The previous live checkpoint's, on the same held-out examples."""
    refusal: str | None = None
    warnings: list[str] = []


class RollBackRequest(Payload):
    to: int | None
    """0 is the registry alone. None is whatever the live checkpoint replaced."""


class RollBackResult(Payload):
    checkpoint: int | None


class SimilarRequest(Payload):
    text: str
    tenant: str


class PastDecision(Payload):
    decision_id: str
    text: str
    capability: str | None
    similarity: float


class SimilarResult(Payload):
    decisions: list[PastDecision]


ROUTE = ActivityDef("routing.route", RouteBatch, RouteBatchResult)
REWARD = ActivityDef("routing.reward", NewReward, Reward)
HEALTH = ActivityDef("routing.health", Empty, InferenceHealth)
TRAIN = ActivityDef("routing.train", TrainRequest, Empty)
ROLL_BACK = ActivityDef("routing.roll_back", RollBackRequest, RollBackResult)
SIMILAR = ActivityDef("routing.similar", SimilarRequest, SimilarResult)

QUEUES = {
    **dict.fromkeys((ROUTE.name, REWARD.name, HEALTH.name), INFERENCE_QUEUE),
    **dict.fromkeys((TRAIN.name, ROLL_BACK.name, SIMILAR.name), LEARNER_QUEUE),
}
