"""The learner role's service: it trains on new examples plus those of the live checkpoint."""

import asyncio
import logging
from collections.abc import Callable

from redis import RedisError

from cerebrum.brain.registry.loader import CurrentRegistry
from cerebrum.brain.store.checkpoints import CheckpointStore
from cerebrum.brain.store.records import NewRewards, RoutingRecords
from cerebrum.brain.store.trainings import QueuedTraining, TrainingStore
from cerebrum.brain.store.writer import RoutingWriter
from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.knowledge.config import KnowledgeSetup
from cerebrum.payloads.activities import routing
from cerebrum.payloads.activities.core import Empty
from cerebrum.store.database import Database

_log = logging.getLogger("cerebrum.learner")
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
                    await self._train(request.training, waiting)
                finally:
                    reporting.cancel()
        return Empty()

    async def roll_back(self, request: routing.RollBackRequest) -> routing.RollBackResult:
        async with self._writer.training_lock:
            return routing.RollBackResult(checkpoint=await self._checkpoints.roll_back(request.to))

    async def _train(self, training: int, queued: QueuedTraining) -> None:
        # Imported late, as they load numpy.
        from cerebrum.brain.router.embedding_cache import EmbeddingCache
        from cerebrum.brain.training.runs import TrainingRun
        from cerebrum.brain.training.trainer import Trainer

        setup, registry = self._setup(), await self._registry.read(self._records.registry)
        cache = EmbeddingCache(self._records.vectors, self._records.add_vectors)
        trainer = Trainer(setup, registry, cache, self._set_progress)
        run = TrainingRun(trainer, self._checkpoints, await self._new_rewards(queued.tenant))
        if queued.tenant is None:
            await self._trainings.cancel_due()
            report, checkpoint = await run.requested(queued)
        else:
            report, checkpoint = await run.automatic(queued.tenant)
            _log.info("Automatic training %d: %s", training, report.refusal or "done.")
        if checkpoint:
            await self._checkpoints.promote(training, checkpoint, report)
        else:
            await self._trainings.end(training, report)

    async def _new_rewards(self, tenant: str | None) -> dict[str | None, NewRewards]:
        try:
            await self._writer.flush()
            last = await self._records.last_reward()
            # A job's reward goes straight to Postgres, and may be there before its decision.
            await self._writer.flush()
        except RedisError as error:
            message = f"The queued rewards cannot be read, as Redis says: {error}"
            raise CerebrumError(ErrorCode.SERVICE_UNREACHABLE, message) from None
        return await self._records.rewards(tenant, last)

    def _set_progress(self, line: str) -> None:
        self._progress = line

    async def _report_progress(self, training: int) -> None:
        while True:
            await self._trainings.report(training, self._progress)
            await asyncio.sleep(_REPORT_S)
