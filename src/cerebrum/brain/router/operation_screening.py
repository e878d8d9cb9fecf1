"""Choose among a pack's operations, by weighing the request's words beside its meaning."""

from collections.abc import Iterator, Mapping

import numpy as np

from cerebrum.brain.reading.evidence import MatchEvidence, OperationReading
from cerebrum.brain.reading.profile import CapabilityProfile
from cerebrum.brain.reading.request import parse_request
from cerebrum.brain.router.classifier import softmax
from cerebrum.brain.router.screening import NOT_NEAR, Choice, Ranking, Screening
from cerebrum.knowledge.embedding import Matrix
from cerebrum.spec.problems import quoted

# These weights, `_NONE` and `_OTHER_ENTRY` come from one softmax regression over each request's
# candidates and "none of them", with an L2 penalty, rounded to one decimal. The embedder was
# all-MiniLM-L6-v2. The requests, all model-labelled, were the `tuning` set of
# benchmarks/pack_requests.yaml, benchmarks/request_sets/bundled.jsonl beside packs, and requests
# and near misses for three small packs. Those packs and the fitting script are not in this
# repository, so the fit cannot be repeated from it. `make bench-packs` measures any change.
_WEIGHTS = MatchEvidence(
    score=5.8,
    shared_words=1.2,
    competitor_words=-1.0,
    other_object=-1.0,
    same_verb=2.6,
    other_direction=-1.9,
    arguments_read=1.4,
    ids_missing=-1.5,
    unsupported=-2.0,
)
# The logit of choosing no operation, and the weight in it of the best score outside the packs.
_NONE, _OTHER_ENTRY = 2.5, 6.2
_READ_THRESHOLD, _CHANGE_THRESHOLD = 0.5, 0.67


class OperationScreening:
    """One request's candidates, some from packs. Give `choose` a vector for each of `words`.

    An entry from outside the packs gets the request whenever `Screening` gives it to that entry.
    """

    def __init__(
        self, text: str, ranking: Ranking, profiles: Mapping[str, CapabilityProfile]
    ) -> None:
        self._entries, request = Screening(text, ranking, profiles), parse_request(text)
        self._scores = dict(zip(ranking.names, map(float, ranking.scores), strict=True))
        self._readings = {
            name: OperationReading(request, profiles[name])
            for name in ranking.names
            if profiles[name].uses_evidence
        }

    def words(self) -> Iterator[str]:
        yield from self._entries.words()
        for reading in self._readings.values():
            yield from reading.words

    def choose(self, vectors: Mapping[str, Matrix]) -> Choice:
        other = self._entries.choose(vectors)
        if other.capability and other.capability not in self._readings:
            return other
        evidence = self._evidence(vectors)
        others = [score for name, score in self._scores.items() if name not in self._readings]
        none = _NONE + _OTHER_ENTRY * max([0, *others])
        logits = np.array([[*(each.weighted_sum(_WEIGHTS) for each in evidence.values()), none]])
        *shares, none_share = map(float, softmax(logits)[0])
        ranked = sorted(zip(shares, evidence, strict=True), reverse=True)
        nearest = next(iter(self._scores))
        if not ranked or ranked[0][0] < none_share:
            if nearest not in self._readings and not other.capability:
                return other
            reason = self._readings[nearest].objection if nearest in self._readings else None
            return Choice(None, max(shares, default=0), _READ_THRESHOLD, reason or NOT_NEAR)
        (share, name), *runners_up = ranked
        best = self._readings[name]
        needed = _CHANGE_THRESHOLD if best.profile.changes else _READ_THRESHOLD
        if unsupported := [*filter(None, [best.unrelated_object(vectors)]), *best.unsupported]:
            about = ", ".join(map(quoted, unsupported))
            reason = f"The nearest, {quoted(name)}, has nothing for {about}."
            return Choice(None, share, needed, reason, unsupported=unsupported)
        if share >= needed:
            missing = best.profile.missing(best.filled)
            return Choice(name, share, needed, None, best.filled.values, missing)
        if runners_up and runners_up[0][0] > none_share:
            either = f"{quoted(name)} or {quoted(runners_up[0][1])}"
            return Choice(None, share, needed, f"It could be for {either}.")
        return Choice(None, share, needed, NOT_NEAR)

    def _evidence(self, vectors: Mapping[str, Matrix]) -> dict[str, MatchEvidence]:
        """Return the evidence for each operation that is not ruled out."""
        best = np.max(
            [each.similarity(vectors) for each in self._readings.values()], axis=0
        ).tolist()
        return {
            name: reading.evidence(self._scores[name], best, vectors)
            for name, reading in self._readings.items()
            if not reading.objection and self._scores[name] > 0
        }
