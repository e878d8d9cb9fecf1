"""Routing step 2: rank the capabilities for an embedded request, and recall exact repeats."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cerebrum.brain.examples import Example, fingerprints, from_registry, text_key
from cerebrum.brain.reading.profile import CapabilityProfile, profiles_of
from cerebrum.brain.router.operation_screening import OperationScreening
from cerebrum.brain.router.screening import Choice, Ranking, Screening, choose_exact_match
from cerebrum.brain.store.checkpoints import Checkpoint
from cerebrum.brain.training.model import RouterModel
from cerebrum.knowledge.embedding import Matrix
from cerebrum.spec.capabilities import CapabilityRegistry

_RANKED = 12
_CANDIDATES = 5


@dataclass(frozen=True)
class SemanticMatch:
    """A request's nearest capabilities. Give `choose` a vector for each of `words`."""

    candidates: list[str]
    outcome: Choice | Screening | OperationScreening

    def words(self) -> Iterable[str]:
        return () if isinstance(self.outcome, Choice) else self.outcome.words()

    def choose(self, vectors: Mapping[str, Matrix]) -> Choice:
        return self.outcome if isinstance(self.outcome, Choice) else self.outcome.choose(vectors)


def untrained_capabilities(registry: CapabilityRegistry, checkpoint: Checkpoint | None) -> set[str]:
    """Return the capabilities that were added or reworded since the checkpoint."""
    known = checkpoint.fingerprints if checkpoint else {}
    return {name for name, now in fingerprints(registry).items() if known.get(name) != now}


class SemanticMatcher:
    """Uses the checkpoint's model, unless the registry's model picks a capability that is newer.

    A tenant's matcher holds only the tenant's own data, and falls back on the `shared` one.
    """

    def __init__(
        self,
        registry: CapabilityRegistry,
        base: RouterModel | None,
        checkpoint: Checkpoint | None,
        shared: "SemanticMatcher | None" = None,
    ) -> None:
        self._enabled, self._shared = set(registry.enabled), shared
        self._untrained = untrained_capabilities(registry, checkpoint)
        learned = self._load_model(checkpoint) if checkpoint and checkpoint.matrix else None
        self._models: list[RouterModel] = [model for model in (base, learned) if model]
        if shared and not learned:
            self._models, self._untrained = shared._models, shared._untrained
        self._by_text: dict[str, list[Example]] = {}
        # The first entry wins a shared anchor.
        written = [] if shared else from_registry(registry)[::-1]
        taught = checkpoint.examples if checkpoint else []
        self._index([*written, *taught, *(e for e in written if e.capability in self._untrained)])
        self.profiles: Mapping[str, CapabilityProfile] = _with_examples(
            shared.profiles if shared else profiles_of(registry), taught
        )

    def match(self, texts: Sequence[str], vectors: Matrix) -> list[SemanticMatch]:
        exact = [self._exact_examples(text_key(text)) for text in texts]
        rankings = [self._rank(model, exact, vectors) for model in self._models]
        return [self._match(*row) for row in zip(texts, exact, *rankings, strict=True)]

    def _match(
        self, text: str, exact: Sequence[Example], first: Ranking, learned: Ranking | None = None
    ) -> SemanticMatch:
        is_newer = first.names[0] in self._untrained and first.confidence >= first.threshold
        ranking = learned if learned and not is_newer else first
        candidates, threshold = ranking.names[:_CANDIDATES], ranking.threshold
        wrong: set[str | None] = set()
        for example in (e for e in reversed(exact) if not e.is_automatic):
            if example.weight < 0:
                wrong.add(example.capability)
            elif example.capability not in wrong:
                profile = self.profiles.get(example.capability or "")
                return SemanticMatch(candidates, choose_exact_match(text, profile, threshold))
        # A rejection may be only a change of mind, so the next nearest is not tried.
        if any(example.is_automatic and example.decides_exact_repeats for example in exact[-1:]):
            reason = "This request was rejected, or its result failed a check, several times."
            return SemanticMatch(candidates, Choice(None, ranking.confidence, threshold, reason))
        if any(self.profiles[name].uses_evidence for name in ranking.names):
            return SemanticMatch(candidates, OperationScreening(text, ranking, self.profiles))
        return SemanticMatch(candidates, Screening(text, ranking, self.profiles))

    def _rank(
        self, model: RouterModel, exact: Sequence[Sequence[Example]], vectors: Matrix
    ) -> Iterator[Ranking]:
        names = model.capabilities
        for row, examples in zip(model.scores(vectors), exact, strict=True):
            if wrong := {e.capability for e in examples if e.weight < 0 and not e.is_automatic}:
                row[[name in wrong for name in names]] = -1
            order = np.argsort(-row)[:_RANKED]
            yield Ranking([names[column] for column in order], row[order], model.threshold)

    def _index(self, examples: Iterable[Example]) -> None:
        for example in examples:
            if example.capability is None or example.capability in self._enabled:
                self._by_text.setdefault(text_key(example.text), []).append(example)

    def _exact_examples(self, key: str) -> list[Example]:
        """Return the examples of exactly this text. The last one counts most."""
        return [
            *(self._shared._exact_examples(key) if self._shared else ()),
            *self._by_text.get(key, ()),
        ]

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


def _with_examples(
    profiles: Mapping[str, CapabilityProfile], examples: Iterable[Example]
) -> Mapping[str, CapabilityProfile]:
    """Add people's examples to the profiles, which then accept their verbs and words too."""
    texts: dict[str, list[str]] = {}
    for text, capability, weight, is_automatic in examples:
        if capability and capability in profiles and weight > 0 and not is_automatic:
            texts.setdefault(capability, []).append(text)
    return {**profiles, **{name: profiles[name].with_examples(own) for name, own in texts.items()}}
