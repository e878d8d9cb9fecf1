"""Choose among the capabilities nearest to a request, skipping any that would not answer it."""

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

_MAX_SCORE_GAP = 0.3  # How far below the best score a capability is still considered.
_SYNONYM = 0.55  # Two words this similar count as one.
_SAME_OBJECT = 0.6
_RELATED = 0.4
_PENALTY = 0.1  # Taken off a score for each word or value that the capability would ignore.
_MARGIN = 0.03
# A pack has many similar operations, even among its reads. The planner tells those apart better.
_PACK_MARGIN = 0.2
NOT_NEAR = "No capability is near enough."
# Factors on the threshold, for when the capability has all, some or none of the request's words.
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
            near = int((ranking.scores >= ranking.scores[0] - _MAX_SCORE_GAP).sum())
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
        similarity = {at: _similarity(self._assessed[at], vectors) for at in self._eligible}
        adjusted = {
            at: ranking.scores[at] - _PENALTY * _mismatch(self._assessed[at], similarity[at])
            for at in self._eligible
        }
        at, *others = sorted(adjusted, key=lambda at: -adjusted[at])
        best, name = self._assessed[at], ranking.names[at]
        if new := _unexplained(best, similarity[at]):
            if at and self._assessed[0].objection:
                return self._decline(self._assessed[0].objection)
            about = ", ".join(map(quoted, new))
            return self._decline(f"The nearest, {quoted(name)}, has nothing for {about}.", new)
        # A ruled-out capability is no runner-up, unless the best lacks some of the words.
        out = set() if best.other_words else {*range(len(self._assessed))} - adjusted.keys()
        runners_up = (n for n in range(at + 1, len(ranking.names)) if n not in out)
        score = float(confidence(ranking.scores[None, [at, *runners_up]])[0])
        threshold *= _threshold_factor(best)
        if score < threshold:
            return Choice(None, score, threshold, self._assessed[0].objection or NOT_NEAR)
        for other in others[:1]:
            may_change = best.profile.changes or self._assessed[other].profile.changes
            margin = _PACK_MARGIN if best.profile.is_pack_operation else _MARGIN * may_change
            if adjusted[at] - adjusted[other] < margin:
                either = f"{quoted(name)} or {quoted(ranking.names[other])}"
                return Choice(None, score, threshold, f"It could be for {either}.")
        return Choice(name, score, threshold, None, best.arguments, best.missing)

    def _decline(self, reason: str | None, unsupported: Sequence[str] = ()) -> Choice:
        score, threshold = self._ranking.confidence, self._ranking.threshold
        if score < threshold:
            return Choice(None, score, threshold, NOT_NEAR)
        return Choice(None, score, threshold, reason, unsupported=list(unsupported))


def choose_exact_match(text: str, profile: CapabilityProfile | None, threshold: float) -> Choice:
    """Return the choice for a request that repeats an anchor or an example."""
    if profile is None:
        return Choice(None, 0, threshold, "It was taught to decline this request.")
    filled = profile.filler.read(parse_request(text))
    return Choice(profile.entry.id, 1, threshold, None, filled.values, profile.missing(filled))


def _is_eligible(assessment: Assessment, rank: int) -> bool:
    """Only the nearest is taken on its meaning alone. Another must share words with the request."""
    if assessment.objection or rank == 0:
        return not assessment.objection
    if assessment.is_vague:
        return False
    return (
        _has_specific_checks(assessment.profile)
        and assessment.shares_verb
        and assessment.shares_subject
    )


def _has_specific_checks(profile: CapabilityProfile) -> bool:
    """Whether passing its checks is evidence: it has a verb of its own, or takes no text."""
    return profile.is_checked and (profile.changes or not profile.takes_anything)


def _threshold_factor(best: Assessment) -> float:
    """Return the factor on the threshold, by how many of the request's words it has."""
    if not best.shares_subject:
        return _RAISED if best.new_object else 1
    if not (best.shares_verb and _has_specific_checks(best.profile)) or best.new_words:
        return 1
    if best.other_words:
        return 1 if best.profile.is_strict else _PARTLY_EASED
    return _EASED


def _similarity(assessment: Assessment, vectors: Mapping[str, Matrix]) -> dict[str, float]:
    """Return each new word's similarity to the nearest word of the capability's entry."""
    if not (assessment.new_words and (own := assessment.profile.words)):
        return dict.fromkeys(assessment.new_words, 0.0)
    known = np.stack([vectors[word] for word in own])
    return {word: float((known @ vectors[word]).max()) for word in assessment.new_words}


def _mismatch(assessment: Assessment, similarity: Mapping[str, float]) -> float:
    lacks_key = assessment.profile.key is not None and not assessment.names_one
    unexplained = sum(1 - value for value in similarity.values()) + 2 * len(assessment.unsupported)
    unexplained += assessment.is_new_question_kind + assessment.other_words / 2
    return unexplained + 2 * lacks_key - assessment.names_one


def _unexplained(assessment: Assessment, similarity: Mapping[str, float]) -> list[str]:
    """Return what the capability would ignore. In a list, any stray word may be a filter."""
    profile = assessment.profile

    def is_ignored(word: str) -> bool:
        is_elsewhere = subject_stems(word) & profile.registry_stems
        if not profile.is_strict:
            if word != assessment.new_object:
                return similarity[word] < _RELATED
            needs_match = not (assessment.shares_subject or profile.takes_anything)
            return bool(is_elsewhere or needs_match) and similarity[word] < _SAME_OBJECT
        if word == assessment.new_object:
            # If the registry lists the words for a thing, any other word is another thing.
            is_listed = profile.key and profile.key.nouns & profile.synonyms.keys()
            return bool(is_listed and not assessment.names_one) or similarity[word] < _SAME_OBJECT
        if is_elsewhere or not assessment.names_one:
            return similarity[word] < _SYNONYM
        # The verb and the one thing are both known, and a person is shown them before a change.
        return not (profile.changes and assessment.shares_verb) and similarity[word] < _RELATED

    return list(dict.fromkeys([*assessment.unsupported, *filter(is_ignored, similarity)]))
