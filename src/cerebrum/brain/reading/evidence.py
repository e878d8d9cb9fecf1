"""The features that score a pack's operation against a request.

An operation's anchors are generated, and lack most of the words that people use. So only a clear
conflict rules it out, and anything else only changes its score.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import pairwise

from cerebrum.brain.reading import verbs
from cerebrum.brain.reading.assessment import may_be_name, object_of
from cerebrum.brain.reading.objections import find_operation_objection
from cerebrum.brain.reading.profile import CapabilityProfile
from cerebrum.brain.reading.request import ParsedRequest
from cerebrum.brain.reading.unsupported import unsupported_parts
from cerebrum.brain.reading.vocabulary import name_words, subject_stems, word_set
from cerebrum.knowledge.embedding import Matrix

_VALUE_CUES = word_set("called named saying titled matching containing")
_VALUE_KINDS = ("id", "number", "file", "quote", "count", "label", "email", "url", "amount")
_GENERAL_VERBS = word_set(
    "get gets list lists return returns create creates add adds update updates edit delete deletes "
    "remove removes find finds show shows"
)
_MAX_WORDS = 16
_SAME_OBJECT = 0.55
_UNRELATED, _SYNONYM = 0.35, 0.8  # Similarities of two words, which count as 0 and as 1.


@dataclass(frozen=True)
class MatchEvidence:
    score: float
    """The classifier's score."""
    shared_words: float
    """How many of the request's words it has. A similar word counts in part."""
    competitor_words: float
    """How many it lacks that another candidate has."""
    other_object: float
    """How far the verb's object is from being one of its words."""
    same_verb: float
    other_direction: float
    """It changes something and the request reads, or the reverse."""
    arguments_read: float
    ids_missing: float
    """How many of the ids that it requires the request does not give."""
    unsupported: float
    """Whether it would ignore a filter or a condition."""

    def weighted_sum(self, weights: "MatchEvidence") -> float:
        return float(sum(getattr(self, f.name) * getattr(weights, f.name) for f in fields(self)))


class OperationReading:
    """One request, read against one operation. Its methods need a vector for each of `words`."""

    def __init__(self, request: ParsedRequest, profile: CapabilityProfile) -> None:
        self.profile, self._request, self._main = profile, request, request.main
        self.filled = profile.filler.read(request)
        self.objection = find_operation_objection(request, profile)
        self._asked = _subject_words(request)
        self._object = object_of(self._main, self.filled)

    @cached_property
    def unsupported(self) -> list[str]:
        """The filters and conditions that it would ignore. A stray value may be for a model."""
        profile, filled = self.profile, self.filled
        path = str(profile.entry.target.fields.get("path", ""))
        needed = [p.name for p in profile.parameters if p.is_required]
        if profile.takes_anything and not all(f"{{{name}}}" in path for name in needed):
            return []
        values = {mention.text for mention in filled.left if mention.kind in _VALUE_KINDS}
        placeable = values if profile.missing(filled) else set()
        counts = {filled.values.get(p.name) for p in profile.parameters if "count" in p.roles}
        numbered = [  # In `ticket 9`, the number is not how many to list.
            f"{before.word} {token.mention.text}"
            for before, token in pairwise(self._main.tokens)
            if token.mention and token.mention.kind == "number" and token.mention.value in counts
            if subject_stems(before.word) & profile.stems - profile.argument_stems
        ]
        return numbered + [
            part
            for part in unsupported_parts(self._request, filled, profile)
            if part not in placeable
            and not (part.endswith("ed") and subject_stems(part) & profile.stems)
        ]

    def unrelated_object(self, vectors: Mapping[str, Matrix]) -> str | None:
        """Return the verb's object, if that is clearly not what the operation is about."""
        main, profile, thing = self._main, self.profile, self._object
        if thing is None or thing not in self._asked:
            return None
        is_known = bool(subject_stems(thing) & profile.registry_stems)
        needs_name = profile.takes_anything and profile.missing(self.filled)
        if needs_name and not is_known and may_be_name(thing, main):
            return None
        end = next(n for n, token in enumerate(main.tokens) if token.word == thing) + 1
        phrase = [t.word for t in main.tokens[:end] if t.word in self._asked]
        is_destructive = profile.changes and bool(profile.own_effects & {"delete", "cancel"})
        own = self._own if is_destructive else self._known
        nearest = max(_similarity(word, own, vectors) for word in phrase)
        is_numbered = any(t.mention and t in self.filled.used for t in main.tokens[end : end + 1])
        if is_known and (is_destructive or is_numbered):
            return thing if nearest < 1 else None  # It is another capability's word.
        has_subject = any(_similarity(w, self._known, vectors) >= _SAME_OBJECT for w in self._asked)
        needs_match = is_destructive or is_numbered or not has_subject
        return thing if needs_match and nearest < _SAME_OBJECT else None

    @property
    def words(self) -> list[str]:
        return [*self._asked, *self._own, *self._known, *filter(None, self._verbs)]

    def similarity(self, vectors: Mapping[str, Matrix]) -> list[float]:
        """Return each request word's similarity to the operation's nearest word, from 0 to 1."""
        used = {token.word for token in self.filled.used}
        return [1 if w in used else _similarity(w, self._known, vectors) for w in self._asked]

    def evidence(
        self, score: float, best: Sequence[float], vectors: Mapping[str, Matrix]
    ) -> MatchEvidence:
        """`best` is the highest `similarity` of each word, among all the candidates."""
        main, profile, filled = self._main, self.profile, self.filled
        asked = self.similarity(vectors)
        is_compared = self._object in self._asked
        other_object = 1 - _similarity(self._object or "", self._own, vectors) if is_compared else 0
        verb, own_verb = self._verbs
        # `Give me 7` reads, and `give 7 to Ann` does not.
        is_handing_over = verb == "give" and not any(t.word in ("me", "us") for t in main.tokens)
        effects = frozenset() if is_handing_over else main.effects
        is_own_verb = verb in profile.anchor_words and (is_handing_over or verb != "give")
        shares_verb = is_own_verb or bool(effects & profile.effects)
        reads = main.form == "question" or effects == {verbs.READ}
        writes = main.is_known and verbs.READ not in effects
        informative = [p for p in profile.parameters if p.is_required or p.choices or p.roles]
        ids = [p.name for p in profile.parameters if p.is_required and "id" in p.roles]
        return MatchEvidence(
            score=score,
            shared_words=min(sum(asked), 3),
            competitor_words=sum(best) - sum(asked),
            other_object=other_object,
            same_verb=max(
                shares_verb or (reads and not profile.changes),
                _similarity(verb, [own_verb], vectors) if verb and own_verb else 0,
            ),
            other_direction=not shares_verb and (reads if profile.changes else writes),
            arguments_read=min(sum(p.name in filled.values for p in informative), 3),
            ids_missing=sum(name not in filled.values for name in ids),
            unsupported=bool(self.unsupported),
        )

    @cached_property
    def _verbs(self) -> tuple[str, str]:
        """The request's verb and its own. An unknown verb is still the first word."""
        own = self.profile.description.tokens
        rest = [t.word for t in self._main.tokens if t not in self._main.used]
        first = rest[0] if rest and self._main.form == "statement" else ""
        return self._main.verb or first, own[0].word if own else ""

    @cached_property
    def _own(self) -> list[str]:
        """The words of its summary, then of its name and its path, less the general verbs."""
        entry = self.profile.entry
        target = entry.target.fields
        route = f" ({target.get('method')} "
        path = [part for part in str(target.get("path", "")).split("/") if "{" not in part]
        text = f"{entry.description.partition(route)[0][:100]} {target.get('tool', '')}"
        words = name_words(" ".join([text, *path[-1:]]))
        by_stem = {
            frozenset(stems): word
            for word in reversed(words)
            if (stems := subject_stems(word)) and word not in _GENERAL_VERBS
        }
        return list(by_stem.values())[:_MAX_WORDS][::-1]

    @cached_property
    def _known(self) -> list[str]:
        parameters = self.profile.parameters[:_MAX_WORDS]
        named = [word for p in parameters for word in p.words if subject_stems(word)]
        return list(dict.fromkeys([*self.profile.words, *named]))


def _subject_words(request: ParsedRequest) -> list[str]:
    """Return the words that say what it is about, up to where a name or a text begins."""
    words = []
    for token in request.tokens:
        if token.word in _VALUE_CUES:
            break
        is_name = token.start and request.text[token.start : token.end].istitle()
        if request.text[: token.start].endswith("/") or is_name:
            continue
        if token.mention and token.mention.kind == "file":
            words.append("file")
        elif token not in request.main.used and subject_stems(token.word):
            words.append(token.word)
    return list(dict.fromkeys(words))[:_MAX_WORDS]


def _similarity(word: str, others: Sequence[str], vectors: Mapping[str, Matrix]) -> float:
    stems = subject_stems(word)
    if any(word == other or (stems and stems <= subject_stems(other)) for other in others):
        return 1
    nearest = max((float(vectors[word] @ vectors[other]) for other in others), default=0)
    return min(max((nearest - _UNRELATED) / (_SYNONYM - _UNRELATED), 0), 1)
