"""Routing step 2: match an embedded request to a capability."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from cerebrum.brain.examples import Example, fingerprints, from_registry, text_key
from cerebrum.brain.router.classifier import confidence
from cerebrum.brain.store.checkpoints import Checkpoint
from cerebrum.brain.training.model import RouterModel
from cerebrum.knowledge.embedding import Matrix
from cerebrum.spec.capabilities import CapabilityRegistry

_CANDIDATES = 5


@dataclass(frozen=True)
class SemanticMatch:
    capability: str | None
    score: float
    threshold: float
    candidates: list[str]


def untrained_capabilities(registry: CapabilityRegistry, checkpoint: Checkpoint | None) -> set[str]:
    """Return the capabilities that were added or reworded since the checkpoint."""
    known = checkpoint.fingerprints if checkpoint else {}
    return {name for name, now in fingerprints(registry).items() if known.get(name) != now}


class SemanticMatcher:
    """Uses the checkpoint's model, unless the registry's model picks a capability that is newer."""

    def __init__(
        self, registry: CapabilityRegistry, base: RouterModel | None, checkpoint: Checkpoint | None
    ):
        self._enabled = set(registry.enabled)
        self._untrained = untrained_capabilities(registry, checkpoint)
        self._models = [base] if base else []
        self._correct: dict[str, str | None] = {}
        self._wrong: dict[str, set[str | None]] = {}
        registry_examples = from_registry(registry)[::-1]  # The first entry wins a shared anchor.
        self._remember(registry_examples)
        if checkpoint:
            self._remember(checkpoint.examples)
            self._remember(e for e in registry_examples if e.capability in self._untrained)
            if learned := self._load_model(checkpoint):
                self._models.append(learned)

    def match(self, texts: Sequence[str], vectors: Matrix) -> list[SemanticMatch]:
        keys = [text_key(text) for text in texts]
        predictions = [self._predict(model, keys, vectors) for model in self._models]
        return [self._choose(*row) for row in zip(keys, *predictions, strict=True)]

    def _choose(
        self, key: str, first: SemanticMatch, learned: SemanticMatch | None = None
    ) -> SemanticMatch:
        match = learned if learned and first.capability not in self._untrained else first
        if key not in self._correct:
            return match
        correct = self._correct[key]
        return SemanticMatch(correct, float(correct is not None), match.threshold, match.candidates)

    def _predict(
        self, model: RouterModel, keys: Sequence[str], vectors: Matrix
    ) -> Iterator[SemanticMatch]:
        names, scores = model.capabilities, model.scores(vectors)
        for row, key in zip(scores, keys, strict=True):
            if wrong := self._wrong.get(key):
                row[[name in wrong for name in names]] = -np.inf
        for row, score in zip(scores, confidence(scores).tolist(), strict=True):
            nearest = [names[column] for column in np.argsort(-row)[:_CANDIDATES]]
            chosen = nearest[0] if score >= model.threshold else None
            yield SemanticMatch(chosen, score, model.threshold, nearest)

    def _remember(self, examples: Iterable[Example]) -> None:
        """Record the examples, so that an exact repeat of one gets its label."""
        for text, capability, weight in examples:
            key = text_key(text)
            if weight < 0:
                self._wrong.setdefault(key, set()).add(capability)
                if key in self._correct and self._correct[key] == capability:
                    del self._correct[key]
            elif capability is None or capability in self._enabled:
                self._correct[key] = capability

    def _load_model(self, checkpoint: Checkpoint) -> RouterModel | None:
        names = checkpoint.capabilities
        stored = np.frombuffer(checkpoint.matrix, "<f4").reshape(len(names) + 1, -1)
        kept = [row for row, name in enumerate(names) if name in self._enabled]
        model = RouterModel(
            [names[row] for row in kept], stored[-1], stored[kept], checkpoint.threshold
        )
        return model if kept else None


def pack_model(model: RouterModel) -> bytes:
    """Serialise the model for a checkpoint: its rows, then its centre."""
    return np.vstack([model.rows, model.centre]).astype("<f4").tobytes()
