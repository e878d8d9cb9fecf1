"""The training queue. The background role passes its entries to the learner, one at a time."""

import asyncio
from collections.abc import Callable, Sequence

from temporalio.client import Client

from cerebrum.brain.examples import Example
from cerebrum.brain.store.trainings import TrainingStore
from cerebrum.errors import CerebrumError, ErrorCode, InputError
from cerebrum.knowledge.activity_client import call_activity
from cerebrum.payloads.activities import routing
from cerebrum.payloads.job import Fault

_POLL_S = 0.5
_SILENT_S = 90
_TRANSIENT_ERRORS = (ErrorCode.CLIENT_UNAVAILABLE, ErrorCode.SERVICE_UNREACHABLE)


async def dispatch(trainings: TrainingStore, temporal: Client) -> None:
    while True:
        if training := await trainings.next():
            try:
                await call_activity(
                    temporal, routing.TRAIN, routing.TrainRequest(training=training)
                )
                continue
            except CerebrumError as error:
                if error.code not in _TRANSIENT_ERRORS:
                    await trainings.end(training, Fault(code=error.code, message=error.message))
        await asyncio.sleep(_POLL_S)


async def learn(
    trainings: TrainingStore,
    examples: Sequence[Example],
    *,
    skip_rewards: bool = False,
    show: Callable[[str], None] = lambda _: None,
) -> routing.TrainResult:
    """Queue a training and wait for its result. It runs even if the caller stops waiting."""
    training = await trainings.add(examples, skip_rewards=skip_rewards)
    while not (status := await trainings.status(training)).result:
        if failure := status.error:
            kind = InputError if failure.code.startswith("invalid_") else CerebrumError
            raise kind(failure.code, failure.message)
        if status.silent_s > _SILENT_S:
            raise CerebrumError(
                ErrorCode.CLIENT_UNAVAILABLE,
                f"Nothing has worked on the training for {_SILENT_S} s. It stays queued, and runs "
                "once the learner and background roles are back. See `cerebrum doctor`.",
            )
        show(status.progress or "Waiting for the learner.")
        await asyncio.sleep(_POLL_S / 2)
    return status.result
