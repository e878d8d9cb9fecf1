"""The learner role's service: it trains on new examples plus those of the live checkpoint."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import nullcontext

from redis import RedisError

from cerebrum.brain.cpu_limits import low_priority
from cerebrum.brain.examples import Example, fingerprints, merge_examples
from cerebrum.brain.registry.loader import CurrentRegistry
from cerebrum.brain.store.checkpoints import Checkpoint, CheckpointStore, TrainingStore
from cerebrum.brain.store.records import RoutingRecords
from cerebrum.brain.store.writer import RoutingWriter
from cerebrum.errors import CerebrumError, ErrorCode, InputError
from cerebrum.knowledge.config import KnowledgeSetup
from cerebrum.payloads.activities import routing
from cerebrum.payloads.activities.core import Empty
from cerebrum.store.database import Database

_MAX_EXAMPLES = 200_000
_LONG_TRAINING = 1_000  # Examples. A smaller training is too short to slow other work.
_REPORT_S = 1


class TrainingService:
    def __init__(
        self, database: Database, writer: RoutingWriter, setup: Callable[[], KnowledgeSetup]
    ) -> None:
        self._records, self._checkpoints = RoutingRecords(database), CheckpointStore(database)
        self._trainings = TrainingStore(database)
        self._writer, self._setup = writer, setup
        self._registry = CurrentRegistry()
        self._progress = ""

    async def train(self, request: routing.TrainRequest) -> Empty:
        async with self._writer.training_lock:
            if waiting := await self._trainings.waiting(request.training):
                self._progress = "Reading the rewards."
                reporting = asyncio.create_task(self._report_progress(request.training))
                try:
                    await self._train(request.training, *waiting)
                finally:
                    reporting.cancel()
        return Empty()

    async def roll_back(self, request: routing.RollBackRequest) -> routing.RollBackResult:
        async with self._writer.training_lock:
            return routing.RollBackResult(checkpoint=await self._checkpoints.roll_back(request.to))

    async def _train(self, training: int, given: Sequence[Example], skip_rewards: bool) -> None:
        # Imported late, as they load numpy.
        from cerebrum.brain.router.embedding_cache import EmbeddingCache
        from cerebrum.brain.router.matcher import pack_model
        from cerebrum.brain.training.model import texts_to_embed
        from cerebrum.brain.training.promotion import evaluate_candidate

        setup, registry = self._setup(), await self._registry.read(self._records.registry)
        live = await self._checkpoints.live()
        known = live.examples if live else []
        rewards, last_reward = await self._new_rewards(live.last_reward if live else 0)
        examples = merge_examples([*known, *([] if skip_rewards else rewards), *given])
        # A disabled capability's examples are stored, but not trained on until it is enabled.
        names = {*registry.enabled, None}
        old, new = ([e for e in side if e.capability in names] for side in (known, examples))
        # Skipping rewards needs a checkpoint to record it, even one with no examples.
        if not (registry.enabled and (new or (skip_rewards and rewards))):
            message = "There is nothing to learn from. Reward some decisions, or give --file."
            raise InputError(ErrorCode.INVALID_INPUT, message)
        if len(new) > _MAX_EXAMPLES:
            message = f"That makes {len(new):,} examples, and the limit is {_MAX_EXAMPLES:,}."
            raise InputError(ErrorCode.INVALID_INPUT, message)
        cache = EmbeddingCache(self._records.vectors, self._records.add_vectors)
        with low_priority() if len(new) >= _LONG_TRAINING else nullcontext():
            vectors = await cache.embed(
                setup, texts_to_embed(registry, [*old, *new]), self._set_progress
            )
            self._set_progress(f"Training on {len(new):,} examples.")
            result = await asyncio.to_thread(evaluate_candidate, registry, old, new, vectors)
        report = routing.TrainResult(
            checkpoint=None,
            promoted=result.model is not None,
            examples=len(new),
            held_out=result.held_out,
            accuracy=round(result.accuracy, 4),
            previous_accuracy=round(result.previous_accuracy, 4),
            refusal=result.rejection,
            warnings=[result.warning] if result.warning else [],
        )
        if unused := len(examples) - len(new):
            report.warnings.append(f"{unused:,} examples are of capabilities that are not enabled.")
        if not (model := result.model):
            if rewards and not skip_rewards:
                report.warnings.append(
                    f"{len(rewards):,} rewards were among the examples, and will be again. "
                    "If they are wrong, `cerebrum learn --skip-rewards` passes over them."
                )
            return await self._trainings.end(training, report)
        checkpoint = Checkpoint(
            embedder=setup.stamp,
            capabilities=model.capabilities,
            fingerprints=fingerprints(registry),
            matrix=pack_model(model),
            threshold=model.threshold,
            examples=examples,
            last_reward=last_reward,
        )
        return await self._checkpoints.promote(training, checkpoint, report)

    async def _new_rewards(self, after: int) -> tuple[list[Example], int]:
        try:
            await self._writer.flush()
        except RedisError as error:
            message = f"The queued rewards cannot be read, as Redis says: {error}"
            raise CerebrumError(ErrorCode.SERVICE_UNREACHABLE, message) from None
        return await self._records.rewards(after)

    def _set_progress(self, line: str) -> None:
        self._progress = line

    async def _report_progress(self, training: int) -> None:
        while True:
            await self._trainings.report(training, self._progress)
            await asyncio.sleep(_REPORT_S)
