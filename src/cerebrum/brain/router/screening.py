"""Choose among the capabilities nearest to a request, passing over any that would not answer it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from cerebrum.brain.reading.assessment import Assessment, assess
from cerebrum.brain.reading.profile import CapabilityProfile
from cerebrum.brain.reading.request import parse_request
from cerebrum.brain.reading.vocabulary import subject_stems
from cerebrum.brain.router.classifier import confidence
from cerebrum.knowledge.embedding import Matrix
from cerebrum.spec.problems import quoted

_REACH = 0.3  # How far below the best score a capability is still considered.
_SYNONYM = 0.55  # Two words this similar count as one.
_SAME_OBJECT = 0.6
_RELATED = 0.4
_COST = 0.1  # What a word or a value that a capability cannot account for takes off its score.
_MARGIN = 0.03
# A pack's operations come in close families, reads too, which the planner tells apart better.
_PACK_MARGIN, _PACK_KINDS = 0.2, ("mcp", "openapi_operation")
_NOT_NEAR = "No capability is near enough."
_EASED = 0.6  # The share of the threshold that is needed when every word is accounted for.


@dataclass(frozen=True)
class Ranking:
    """The capabilities nearest to a request, best first."""

    names: list[str]
    scores: Matrix
    threshold: float

    @property
    def confidence(self) -> float:
        return float(confidence(self.scores[None])[0])


@dataclass(frozen=True)
class Choice:
    capability: str | None
    score: float
    threshold: float
    reason: str | None = None
    """Why it declines."""
    arguments: dict[str, str] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)
    unsupported: list[str] = field(default_factory=list)


class Screening:
    """One request's candidates. Give `choose` a vector for each of `words`."""

    def __init__(
        self, text: str, ranking: Ranking, profiles: Mapping[str, CapabilityProfile]
    ) -> None:
        self._ranking, request = ranking, parse_request(text)
        self._assessed = [first := assess(request, profiles[ranking.names[0]])]
        if first.objection or first.profile.is_strict:
            near = int((ranking.scores >= ranking.scores[0] - _REACH).sum())
            self._assessed += [assess(request, profiles[name]) for name in ranking.names[1:near]]
        self._eligible = [at for at, a in enumerate(self._assessed) if _is_eligible(a, at)]

    def words(self) -> Iterator[str]:
        for assessment in (self._assessed[at] for at in self._eligible):
            if assessment.new_words:
                yield from (*assessment.new_words, *assessment.profile.words)

    def choose(self, vectors: Mapping[str, Matrix]) -> Choice:
        ranking, threshold = self._ranking, self._ranking.threshold
        if not self._eligible:
            return self._decline(self._assessed[0].objection)
        likeness = {at: _likeness(self._assessed[at], vectors) for at in self._eligible}
        merit = {
            at: ranking.scores[at] - _COST * _cost(self._assessed[at], likeness[at])
            for at in self._eligible
        }
        at, *others = sorted(merit, key=lambda at: -merit[at])
        best, name = self._assessed[at], ranking.names[at]
        if new := _unexplained(best, likeness[at]):
            if at and self._assessed[0].objection:
                return self._decline(self._assessed[0].objection)
            about = ", ".join(map(quoted, new))
            return self._decline(f"The nearest, {quoted(name)}, has nothing for {about}.", new)
        # A capability that was ruled out is no rival, unless the best has words unaccounted for.
        out = set() if best.other_words else {*range(len(self._assessed))} - merit.keys()
        rivals = (n for n in range(at + 1, len(ranking.names)) if n not in out)
        score = float(confidence(ranking.scores[None, [at, *rivals]])[0])
        is_explained = (
            best.shares_subject and best.shares_verb and not (best.new_words or best.other_words)
        )
        if is_explained and best.profile.is_strict and _is_checked(best.profile):
            threshold *= _EASED
        if score < threshold:
            return Choice(None, score, threshold, self._assessed[0].objection or _NOT_NEAR)
        for other in others[:1]:
            may_change = best.profile.changes or self._assessed[other].profile.changes
            is_packed = best.profile.entry.target.kind in _PACK_KINDS
            if merit[at] - merit[other] < (_PACK_MARGIN if is_packed else _MARGIN * may_change):
                either = f"{quoted(name)} or {quoted(ranking.names[other])}"
                return Choice(None, score, threshold, f"It could be for {either}.")
        return Choice(name, score, threshold, None, best.arguments, best.missing)

    def _decline(self, reason: str | None, unsupported: Sequence[str] = ()) -> Choice:
        score, threshold = self._ranking.confidence, self._ranking.threshold
        if score < threshold:
            return Choice(None, score, threshold, _NOT_NEAR)
        return Choice(None, score, threshold, reason, unsupported=list(unsupported))


def choose_taught(text: str, profile: CapabilityProfile | None, threshold: float) -> Choice:
    """Return the choice for a request that repeats an anchor or an example."""
    if profile is None:
        return Choice(None, 0, threshold, "It was taught to decline this request.")
    filled = profile.reader.read(parse_request(text))
    return Choice(profile.entry.id, 1, threshold, None, filled.values, profile.missing(filled))


def _is_eligible(assessment: Assessment, rank: int) -> bool:
    """Only the nearest is taken on its meaning alone. Another must share words with the request."""
    if assessment.objection or rank == 0:
        return not assessment.objection
    return _is_checked(assessment.profile) and assessment.shares_verb and assessment.shares_subject


def _is_checked(profile: CapabilityProfile) -> bool:
    """Whether passing the checks says something: it has a verb of its own, or takes no text."""
    return (profile.is_strict or profile.is_command) and (
        profile.changes or not profile.takes_anything
    )


def _likeness(assessment: Assessment, vectors: Mapping[str, Matrix]) -> dict[str, float]:
    """Return each new word's similarity to the nearest word of the capability's entry."""
    if not (assessment.new_words and (own := assessment.profile.words)):
        return dict.fromkeys(assessment.new_words, 0.0)
    known = np.stack([vectors[word] for word in own])
    return {word: float((known @ vectors[word]).max()) for word in assessment.new_words}


def _cost(assessment: Assessment, likeness: Mapping[str, float]) -> float:
    lacks_key = assessment.profile.key is not None and not assessment.names_one
    unexplained = sum(1 - value for value in likeness.values()) + 2 * len(assessment.unsupported)
    return unexplained + assessment.other_words / 2 + 2 * lacks_key - assessment.names_one


def _unexplained(assessment: Assessment, likeness: Mapping[str, float]) -> list[str]:
    """Return what the capability would ignore. In a list, any stray word may be a filter."""
    profile = assessment.profile

    def is_ignored(word: str) -> bool:
        is_elsewhere = subject_stems(word) & profile.registry_stems
        if word == assessment.new_object:
            return likeness[word] < _SAME_OBJECT
        if is_elsewhere or not assessment.names_one:
            return likeness[word] < _SYNONYM
        # The verb and the one thing are both known, and a person is shown them before a change.
        return not (profile.changes and assessment.shares_verb) and likeness[word] < _RELATED

    return list(dict.fromkeys([*assessment.unsupported, *filter(is_ignored, likeness)]))
