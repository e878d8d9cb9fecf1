"""The activities of the inference and learner roles."""

from datetime import datetime
from typing import Literal

from cerebrum.payloads.base import Payload
from cerebrum.payloads.job import Fault
from cerebrum.payloads.steps import Nothing, Step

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
    """The pattern's named groups."""
    threshold: float | None = None
    """The score that step 2 required."""
    candidates: list[str] = []
    """The nearest capabilities, best first, even when it declines."""
    checkpoint: int | None = None
    error: Fault | None = None
    """Why step 2 could not run."""
    warnings: list[str] = []


class Request(Payload):
    text: str
    whole: bool = True
    """False if it was too long, and `text` is only its two ends."""


class RouteRequest(Payload):
    requests: list[Request]
    tenant: str


class Routed(Payload):
    decisions: list[Decision]


class RewardRequest(Payload):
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


class Record(Payload):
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


class Answer(Payload):
    """The reply to a direct request: an activity's result as JSON, or an error."""

    result: str = ""
    error: Fault | None = None
    is_mistake: bool = False


class Health(Payload):
    checkpoint: Fault | None = None
    embedder: Fault | None = None


class TrainRequest(Payload):
    training: int


class Trained(Payload):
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


class Live(Payload):
    checkpoint: int | None


class SimilarRequest(Payload):
    text: str
    tenant: str


class Past(Payload):
    decision_id: str
    text: str
    capability: str | None
    similarity: float


class Similar(Payload):
    decisions: list[Past]


ROUTE = Step("routing.route", RouteRequest, Routed)
REWARD = Step("routing.reward", RewardRequest, Reward)
HEALTH = Step("routing.health", Nothing, Health)
TRAIN = Step("routing.train", TrainRequest, Nothing)
ROLL_BACK = Step("routing.roll_back", RollBackRequest, Live)
SIMILAR = Step("routing.similar", SimilarRequest, Similar)

QUEUES = {
    **dict.fromkeys((ROUTE.name, REWARD.name, HEALTH.name), INFERENCE_QUEUE),
    **dict.fromkeys((TRAIN.name, ROLL_BACK.name, SIMILAR.name), LEARNER_QUEUE),
}
