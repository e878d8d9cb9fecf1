"""Step 2 of the ladder, once the request is a vector."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from cerebrum.brain.examples import Example, fingerprints, from_registry, wording
from cerebrum.brain.fitting import Model
from cerebrum.brain.matrix import confidence
from cerebrum.knowledge.embedding import Matrix
from cerebrum.payloads.routing_registry import Registry
from cerebrum.store.checkpoints import Checkpoint

_CANDIDATES = 5


@dataclass(frozen=True)
class Match:
    capability: str | None
    score: float
    threshold: float
    candidates: list[str]


def unlearned(registry: Registry, checkpoint: Checkpoint | None) -> set[str]:
    """The capabilities that were added or reworded since the checkpoint."""
    known = checkpoint.fingerprints if checkpoint else {}
    return {name for name, mark in fingerprints(registry).items() if known.get(name) != mark}


class Matcher:
    """The checkpoint decides, unless the registry's `own` model picks what it has not learned."""

    def __init__(self, registry: Registry, own: Model | None, checkpoint: Checkpoint | None):
        self._enabled = set(registry.enabled)
        self._unlearned = unlearned(registry, checkpoint)
        self._models = [own] if own else []
        self._right: dict[str, str | None] = {}
        self._wrong: dict[str, set[str | None]] = {}
        phrases = from_registry(registry)[::-1]  # of two entries with one anchor, the first has it
        self._remember(phrases)
        if checkpoint:
            self._remember(checkpoint.examples)
            self._remember(e for e in phrases if e.capability in self._unlearned)
            if learned := self._learned(checkpoint):
                self._models.append(learned)

    def match(self, texts: Sequence[str], vectors: Matrix) -> list[Match]:
        keys = [wording(text) for text in texts]
        opinions = zip(*(self._ask(model, keys, vectors) for model in self._models), strict=True)
        return [self._settle(key, *matches) for key, matches in zip(keys, opinions, strict=True)]

    def _settle(self, key: str, first: Match, learned: Match | None = None) -> Match:
        match = learned if learned and first.capability not in self._unlearned else first
        if key not in self._right:
            return match
        right = self._right[key]
        return Match(right, float(right is not None), match.threshold, match.candidates)

    def _ask(self, model: Model, keys: Sequence[str], vectors: Matrix) -> Iterator[Match]:
        names, scores = model.capabilities, model.scores(vectors)
        for row, key in zip(scores, keys, strict=True):
            if wrong := self._wrong.get(key):
                row[[name in wrong for name in names]] = -np.inf
        for row, score in zip(scores, confidence(scores).tolist(), strict=True):
            nearest = [names[column] for column in np.argsort(-row)[:_CANDIDATES]]
            chosen = nearest[0] if score >= model.threshold else None
            yield Match(chosen, score, model.threshold, nearest)

    def _remember(self, examples: Iterable[Example]) -> None:
        """A request that was taught word for word gets the answer that was taught."""
        for text, capability, weight in examples:
            key = wording(text)
            if weight < 0:
                self._wrong.setdefault(key, set()).add(capability)
                if key in self._right and self._right[key] == capability:
                    del self._right[key]
            elif capability is None or capability in self._enabled:
                self._right[key] = capability

    def _learned(self, checkpoint: Checkpoint) -> Model | None:
        names = checkpoint.capabilities
        stored = np.frombuffer(checkpoint.matrix, "<f4").reshape(len(names) + 1, -1)
        kept = [row for row, name in enumerate(names) if name in self._enabled]
        model = Model([names[row] for row in kept], stored[-1], stored[kept], checkpoint.threshold)
        return model if kept else None


def packed(model: Model) -> bytes:
    return np.vstack([model.rows, model.centre]).astype("<f4").tobytes()
