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
_PACK_MARGIN = 0.2
NOT_NEAR = "No capability is near enough."
# The shares of the threshold that a request needs, if its words are all, partly or not known.
_EASED, _PARTLY_EASED, _RAISED = 0.6, 0.8, 1.4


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
        if first.objection or first.profile.is_checked:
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
        threshold *= _threshold_share(best)
        if score < threshold:
            return Choice(None, score, threshold, self._assessed[0].objection or NOT_NEAR)
        for other in others[:1]:
            may_change = best.profile.changes or self._assessed[other].profile.changes
            margin = _PACK_MARGIN if best.profile.is_packed else _MARGIN * may_change
            if merit[at] - merit[other] < margin:
                either = f"{quoted(name)} or {quoted(ranking.names[other])}"
                return Choice(None, score, threshold, f"It could be for {either}.")
        return Choice(name, score, threshold, None, best.arguments, best.missing)

    def _decline(self, reason: str | None, unsupported: Sequence[str] = ()) -> Choice:
        score, threshold = self._ranking.confidence, self._ranking.threshold
        if score < threshold:
            return Choice(None, score, threshold, NOT_NEAR)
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
    if assessment.is_vague:
        return False
    return _is_telling(assessment.profile) and assessment.shares_verb and assessment.shares_subject


def _is_telling(profile: CapabilityProfile) -> bool:
    """Whether passing the checks says something: it has a verb of its own, or takes no text."""
    return profile.is_checked and (profile.changes or not profile.takes_anything)


def _threshold_share(best: Assessment) -> float:
    """Return the share of the threshold that it needs, by how many of the words it accounts for."""
    if not best.shares_subject:
        return _RAISED if best.new_object else 1
    if not (best.shares_verb and _is_telling(best.profile)) or best.new_words:
        return 1
    if best.other_words:
        return 1 if best.profile.is_strict else _PARTLY_EASED
    return _EASED


def _likeness(assessment: Assessment, vectors: Mapping[str, Matrix]) -> dict[str, float]:
    """Return each new word's similarity to the nearest word of the capability's entry."""
    if not (assessment.new_words and (own := assessment.profile.words)):
        return dict.fromkeys(assessment.new_words, 0.0)
    known = np.stack([vectors[word] for word in own])
    return {word: float((known @ vectors[word]).max()) for word in assessment.new_words}


def _cost(assessment: Assessment, likeness: Mapping[str, float]) -> float:
    lacks_key = assessment.profile.key is not None and not assessment.names_one
    unexplained = sum(1 - value for value in likeness.values()) + 2 * len(assessment.unsupported)
    unexplained += assessment.is_unlike + assessment.other_words / 2
    return unexplained + 2 * lacks_key - assessment.names_one


def _unexplained(assessment: Assessment, likeness: Mapping[str, float]) -> list[str]:
    """Return what the capability would ignore. In a list, any stray word may be a filter."""
    profile = assessment.profile

    def is_ignored(word: str) -> bool:
        is_elsewhere = subject_stems(word) & profile.registry_stems
        if not profile.is_strict:
            if word != assessment.new_object:
                return likeness[word] < _RELATED
            is_doubted = not (assessment.shares_subject or profile.takes_anything)
            return bool(is_elsewhere or is_doubted) and likeness[word] < _SAME_OBJECT
        if word == assessment.new_object:
            # If the registry lists the words for a thing, any other word is another thing.
            is_listed = profile.key and profile.key.nouns & profile.synonyms.keys()
            return bool(is_listed and not assessment.names_one) or likeness[word] < _SAME_OBJECT
        if is_elsewhere or not assessment.names_one:
            return likeness[word] < _SYNONYM
        # The verb and the one thing are both known, and a person is shown them before a change.
        return not (profile.changes and assessment.shares_verb) and likeness[word] < _RELATED

    return list(dict.fromkeys([*assessment.unsupported, *filter(is_ignored, likeness)]))
