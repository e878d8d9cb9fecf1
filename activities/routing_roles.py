"""The inference and learner roles' steps."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from cerebrum.activities.manners import define
from cerebrum.payloads import routing

if TYPE_CHECKING:
    from cerebrum.brain.inference import Inference
    from cerebrum.brain.keeping import Keeper
    from cerebrum.brain.learning import Learner


def of_inference(inference: Inference) -> list[Callable[..., Any]]:
    return [
        define(routing.ROUTE, inference.route),
        define(routing.REWARD, inference.reward),
        define(routing.HEALTH, inference.health),
    ]


def of_learner(learner: Learner, keeper: Keeper) -> list[Callable[..., Any]]:
    return [
        define(routing.TRAIN, learner.train),
        define(routing.ROLL_BACK, learner.roll_back),
        define(routing.SIMILAR, keeper.similar),
    ]
