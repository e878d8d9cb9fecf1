"""The inference role's service. It only reads Postgres, and queues its writes for the learner."""

from __future__ import annotations

import asyncio
import base64
import importlib
import logging
import secrets
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from redis import RedisError

from cerebrum.brain.examples import normalize_request
from cerebrum.brain.registry.loader import CurrentRegistry
from cerebrum.brain.registry.patterns import PatternMatch, PatternMatcher
from cerebrum.brain.router.live_models import LiveModelCache
from cerebrum.brain.router.wording import describe_decision
from cerebrum.brain.store.checkpoints import CheckpointStore
from cerebrum.brain.store.records import RoutingRecords
from cerebrum.brain.store.redis_rpc import RedisRpc
from cerebrum.brain.store.write_queue import WriteQueue
from cerebrum.errors import CerebrumError, ErrorCode, InputError
from cerebrum.knowledge.config import KnowledgeSetup
from cerebrum.payloads.activities import routing
from cerebrum.payloads.activities.core import ActivityDef, Empty
from cerebrum.payloads.activities.routing import Decision, DecisionRecord, RoutingText
from cerebrum.payloads.base import Payload
from cerebrum.payloads.job import Fault
from cerebrum.spec.capabilities import CapabilityRegistry
from cerebrum.spec.problems import quoted, suggest
from cerebrum.store.database import Database
from cerebrum.telemetry.activities import observe_activity
from cerebrum.util.secrets import redact
from cerebrum.util.text import clip, storable

if TYPE_CHECKING:
    from cerebrum.brain.router.semantic import SemanticRouter

_log = logging.getLogger("cerebrum.inference")
_WATCH_S = 2
_PROBE_S = 20
_ERROR_CHARS = 2_000


class InferenceService:
    def __init__(
        self, database: Database, writes: WriteQueue, setup: Callable[[], KnowledgeSetup]
    ) -> None:
        self._records = RoutingRecords(database)
        self._live = LiveModelCache(CheckpointStore(database))
        self._writes, self._setup = writes, setup
        self._registry = CurrentRegistry()
        self._handlers: dict[
            str, tuple[ActivityDef[Any, Any], Callable[[Any], Awaitable[Payload]]]
        ] = {
            routing.ROUTE.name: (routing.ROUTE, self.route),
            routing.REWARD.name: (routing.REWARD, self.reward),
        }
        self._patterns: tuple[CapabilityRegistry, PatternMatcher] | None = None
        self._semantic: SemanticRouter | None = None

    async def run(self, rpc: RedisRpc) -> None:
        await asyncio.gather(rpc.serve(self._handle), self._watch_registry())

    async def route(self, request: routing.RouteBatch) -> routing.RouteBatchResult:
        registry, patterns = await self._load_registry()
        decisions = await asyncio.to_thread(
            lambda: [_match_by_pattern(patterns, one) for one in request.requests]
        )
        now = datetime.now(UTC)
        records = [
            DecisionRecord(
                **d.model_dump(),
                tenant=request.tenant,
                job_id=request.job_id,
                text=normalize_request(one.text),
                at=now,
            )
            for d, one in zip(decisions, request.requests, strict=True)
        ]
        pairs = zip(decisions, records, strict=True)
        pending = [(d, r) for d, r in pairs if d.step == 2 and r.text]
        if pending and any(entry.enabled for entry in registry.capabilities):
            await self._match_by_meaning(registry, request.tenant, pending)
        warnings = await self._queue_records(records)
        warnings += self._registry.warnings
        if error := self._registry.error:
            warnings.append(f"The last good registry is in use. {clip(error.message, 400)}")
        entries = registry.enabled
        for decision in decisions:
            decision.warnings += warnings
            describe_decision(decision, entries.get(decision.capability or ""))
        return routing.RouteBatchResult(decisions=decisions)

    async def reward(self, request: routing.NewReward) -> routing.Reward:
        named = request.capability
        if named and named not in (known := (await self._load_registry())[0].enabled):
            message = f"There is no enabled capability {quoted(named)}. {suggest(named, known)}"
            raise InputError(ErrorCode.UNKNOWN_CAPABILITY, message)
        try:
            record = await self._find_decision(request.decision_id, request.tenant)
            # With a correction, the score is for the wrong choice, so the correction gets 1.
            corrects = named not in (None, record.capability)
            reward = routing.Reward(
                decision_id=record.decision_id,
                capability=named or record.capability,
                score=1 if corrects or request.score is None else request.score,
                at=datetime.now(UTC),
            )
            queued = routing.QueuedReward(**dict(reward), by_tenant=request.tenant is not None)
            await self._writes.put("rewards", {reward.decision_id: queued.model_dump_json()})
        except RedisError as error:
            message = f"The reward cannot be queued, as Redis says: {error} Send it again later."
            raise CerebrumError(ErrorCode.SERVICE_UNREACHABLE, message) from None
        return reward

    async def health(self, _: Empty) -> routing.InferenceHealth:
        from cerebrum.knowledge.embedding import embed

        health, setup = routing.InferenceHealth(), self._setup()
        if mismatch := (await self._live.read("default", setup.stamp))[1]:
            health.checkpoint = Fault(code=ErrorCode.EMBEDDER_MISMATCH, message=mismatch[0])
        # A health check must not trigger the download of the local model.
        if self._semantic or setup.embedder.api != "fastembed":
            try:
                await embed(setup, ["ready"], within_s=_PROBE_S)
            except CerebrumError as error:
                health.embedder = _failure(error)
        return health

    async def _handle(self, message: bytes) -> bytes:
        name, _, body = message.decode().partition(" ")
        activity, handler = self._handlers[name]
        try:
            result = await observe_activity(
                name, handler, activity.request.model_validate_json(body)
            )
            answer = routing.RpcReply(result=result.model_dump_json())
        except CerebrumError as error:
            answer = routing.RpcReply(
                error=_failure(error), is_mistake=isinstance(error, InputError)
            )
        return answer.model_dump_json().encode()

    async def _watch_registry(self) -> None:
        """Reload the registry between requests too, and queue each valid version to be stored."""
        queued = None
        while True:
            with suppress(InputError, RedisError):
                file = await self._registry.read_file(self._records.registry)
                if file is not queued:
                    await self._writes.put("registries", {file.document.file: file.content})
                    queued = file
            await asyncio.sleep(_WATCH_S)

    async def _load_registry(self) -> tuple[CapabilityRegistry, PatternMatcher]:
        registry = await self._registry.read(self._records.registry)
        if not (self._patterns and self._patterns[0] is registry):
            self._patterns = (registry, PatternMatcher(registry.enabled.values()))
        return self._patterns

    async def _match_by_meaning(
        self,
        registry: CapabilityRegistry,
        tenant: str,
        pending: list[tuple[Decision, DecisionRecord]],
    ) -> None:
        if self._semantic is None:
            # Late, so that a stack that never routes loads no numpy. In a thread, as that is slow.
            await asyncio.to_thread(importlib.import_module, "cerebrum.brain.router.semantic")
            from cerebrum.brain.router.semantic import SemanticRouter

            self._semantic = self._semantic or SemanticRouter(self._records, self._writes)
        setup = self._setup()
        texts = [record.text for _, record in pending]
        try:
            vectors, (live, warnings) = await asyncio.gather(
                self._semantic.embed(setup, registry, texts), self._live.read(tenant, setup.stamp)
            )
            matches = await self._semantic.match(setup, registry, live, texts, vectors)
        except CerebrumError as error:
            _log.warning("Step 2 failed: %s", error)
            for decision, _ in pending:
                decision.error = _failure(error)
            return
        for (decision, record), (match, candidates, vector) in zip(pending, matches, strict=True):
            decision.capability = record.capability = match.capability
            decision.score = record.score = round(match.score, 4)
            decision.threshold, decision.candidates = round(match.threshold, 4), candidates
            decision.arguments, decision.unsupported = match.arguments, match.unsupported
            decision.missing, decision.reason = match.missing, match.reason
            decision.checkpoint = max((model.number for model in live if model), default=None)
            decision.warnings += warnings
            record.embedder, record.vector = setup.stamp, base64.b64encode(vector).decode()

    async def _queue_records(self, records: Sequence[DecisionRecord]) -> list[str]:
        try:
            entries = {record.decision_id: record.model_dump_json() for record in records}
            await self._writes.put("decisions", entries)
        except RedisError as error:
            return [f"This decision was not kept, and cannot be rewarded. Redis says: {error}"]
        return []

    async def _find_decision(self, decision_id: str, tenant: str | None) -> DecisionRecord:
        # Check the queue first: the learner stores a decision before removing it from the queue.
        if queued := await self._writes.get("decisions", decision_id):
            record: DecisionRecord | None = DecisionRecord.model_validate_json(queued)
        else:
            record = await self._records.decision(decision_id)
        if record is None or tenant not in (None, record.tenant):
            advice = "Give a decision_id that `route` returned."
            raise InputError(
                ErrorCode.UNKNOWN_DECISION, f"There is no decision {quoted(decision_id)}. {advice}"
            )
        return record


def _match_by_pattern(patterns: PatternMatcher, request: RoutingText) -> Decision:
    if not request.text.strip():
        result = PatternMatch(warnings=["The request is empty."])
    elif not request.whole:
        result = PatternMatch(
            warnings=["The request is too long for patterns. Its ends were used."]
        )
    else:
        result = patterns.first_match(request.text)
    return Decision(
        decision_id=f"d-{secrets.token_hex(10)}",
        capability=result.capability,
        step=1 if result.capability else 2,
        score=1 if result.capability else 0,
        arguments=result.arguments,
        warnings=result.warnings,
    )


def _failure(error: CerebrumError) -> Fault:
    return Fault(code=error.code, message=clip(redact(storable(error.message)), _ERROR_CHARS))
