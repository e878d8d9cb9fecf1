"""Train one model of a checkpoint: the shared one, or a tenant's on top of the shared examples."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass

from cerebrum.brain.cpu_limits import low_priority
from cerebrum.brain.examples import Example, fingerprints, merge_examples
from cerebrum.brain.reading.profile import takes_ids
from cerebrum.brain.router.embedding_cache import EmbeddingCache
from cerebrum.brain.router.matcher import pack_model
from cerebrum.brain.store.checkpoints import Checkpoint
from cerebrum.brain.training.model import texts_to_embed
from cerebrum.brain.training.promotion import CandidateResult, evaluate_candidate
from cerebrum.errors import ErrorCode, InputError
from cerebrum.knowledge.config import KnowledgeSetup
from cerebrum.spec.capabilities import CapabilityRegistry

MAX_EXAMPLES = 200_000
_LONG_TRAINING = 1_000  # Examples. A smaller training is too short to slow other work.


@dataclass(frozen=True)
class TrainedModel:
    result: CandidateResult
    examples: list[Example]
    """Its own, without the shared ones."""
    model: Checkpoint | None
    """None if the promotion check refused it."""


@dataclass(frozen=True)
class Trainer:
    setup: KnowledgeSetup
    registry: CapabilityRegistry
    cache: EmbeddingCache
    show: Callable[[str], None]

    def usable(self, examples: Sequence[Example]) -> list[Example]:
        """A disabled capability's examples are stored, but not trained on until it is enabled."""
        names = {*self.registry.enabled, None}
        return [example for example in examples if example.capability in names]

    def is_stale(self, model: Checkpoint | None) -> bool:
        now = (self.setup.stamp, fingerprints(self.registry))
        return bool(model and (not model.matrix or (model.embedder, model.fingerprints) != now))

    async def train(
        self,
        known: Sequence[Example],
        added: Sequence[Example] = (),
        *,
        shared: Sequence[Example] = (),
        last_reward: int = 0,
        needs_gain: bool = False,
    ) -> TrainedModel:
        examples = merge_examples([*known, *added])
        if last_reward:  # One tenant must not fail a training for all, so its oldest are dropped.
            examples = examples[max(0, len(examples) + len(shared) - MAX_EXAMPLES) :]
        old, new = (self.usable(merge_examples([*shared, *own])) for own in (known, examples))
        if len(new) > MAX_EXAMPLES:
            message = f"That makes {len(new):,} examples, and the limit is {MAX_EXAMPLES:,}."
            raise InputError(ErrorCode.INVALID_INPUT, message)
        with low_priority() if len(new) >= _LONG_TRAINING else nullcontext():
            texts = texts_to_embed(self.registry, [*old, *new])
            vectors = await self.cache.embed(self.setup, texts, takes_ids(self.registry), self.show)
            self.show(f"Training on {len(new):,} examples.")
            result = await asyncio.to_thread(
                evaluate_candidate, self.registry, old, new, vectors, added if needs_gain else None
            )
        if not (model := result.model):
            return TrainedModel(result, examples, None)
        checkpoint = Checkpoint(
            embedder=self.setup.stamp,
            capabilities=model.capabilities,
            fingerprints=fingerprints(self.registry),
            matrix=pack_model(model),
            threshold=model.threshold,
            examples=examples,
            last_reward=last_reward,
        )
        return TrainedModel(result, examples, checkpoint)
