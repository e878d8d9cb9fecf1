"""Check that a capability near a request in meaning does what the request asks, and all of it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from cerebrum.brain.reading import verbs
from cerebrum.brain.reading.arguments import FilledArguments
from cerebrum.brain.reading.objections import find_objection
from cerebrum.brain.reading.profile import CapabilityProfile
from cerebrum.brain.reading.request import Clause, ParsedRequest, RequestToken
from cerebrum.brain.reading.vocabulary import (
    FREQUENCIES,
    is_typo_of,
    stems,
    subject_stems,
    word_set,
)
from cerebrum.knowledge.tokenizer import is_common, tokenize

_CONDITIONS = frozenset(["if", "unless", "once", "when", "until", "after", "before", "whenever"])
_EXCLUSIONS = frozenset(["except", "excluding", "without", "not", "besides", "never", "neither"])
_RANKINGS = word_set(
    """most least oldest earliest longest shortest slowest fastest cheapest biggest largest smallest
    highest lowest average median sorted ranked"""
)
_FILTER_STARTS = word_set("in for from by per of with at")
_EVERY = frozenset(["all", "every", "everything", "both", "each"])
_OBJECT_ENDS = word_set(
    """of for on in at to from with about by that which who where what why how whether as into
    again and if when i we it named called"""
)
_DETERMINERS = word_set("the a an my our your this that new")
_IDIOM = re.compile(r"once (?:more|again)|most recent", re.IGNORECASE)
_SHORT_CLAUSE = 3
_MAX_NEW_WORDS = 12


@dataclass(frozen=True)
class Assessment:
    profile: CapabilityProfile
    objection: str | None = None
    """Why the capability is not what the request asks for."""
    arguments: dict[str, str] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)
    unsupported: list[str] = field(default_factory=list)
    """The parts of the request that no argument can express."""
    new_words: list[str] = field(default_factory=list)
    """The words of the request that the capability's entry lacks, where that matters."""
    new_object: str | None = None
    """The one of those that the verb acts on."""
    other_words: int = 0
    """How many more it lacks, which may be the values of its arguments."""
    shares_verb: bool = False
    shares_subject: bool = False
    is_unlike: bool = False
    """Whether it is a kind of question that no anchor is."""
    is_vague: bool = False
    """Whether it has unknown words and no verb, as a request in another language does."""
    names_one: bool = False
    """Whether the request says which one thing it is about."""


def assess(request: ParsedRequest, profile: CapabilityProfile) -> Assessment:
    if objection := find_objection(request, profile):
        return Assessment(profile, objection)
    main, filled = request.main, profile.reader.read(request)
    names_one, is_exact = profile.reader.names_one(filled), not profile.takes_anything
    rest = [token for token in main.tokens if token not in main.used and token not in filled.used]
    new = [token.word for token in rest if _is_new(token.word, profile)]
    new_object = _new_object(main, filled, profile) if profile.is_checked else None
    if not is_exact:
        doubtful = []
    elif profile.is_strict:
        doubtful = new
    else:
        doubtful = [word for word in _qualifiers(main) if word in new]
    unsupported = _unsupported(request, rest, filled, profile) if is_exact else ()
    return Assessment(
        profile,
        arguments=filled.values,
        missing=profile.missing(filled),
        unsupported=list(dict.fromkeys([*unsupported, *_other_periods(main, profile)])),
        new_words=list(dict.fromkeys(filter(None, [new_object, *doubtful])))[:_MAX_NEW_WORDS],
        new_object=new_object,
        other_words=len({*new} - {*doubtful, new_object}),
        shares_verb=bool(main.effects & profile.effects) if main.effects else not profile.changes,
        shares_subject=names_one
        or any(subject_stems(t.word) & profile.stems for t in main.tokens if t not in main.used),
        is_unlike=bool(main.asks) and main.asks not in profile.questions,
        is_vague=main.form == "statement" and bool(new),
        names_one=names_one,
    )


def unsupported_parts(
    request: ParsedRequest, filled: FilledArguments, profile: CapabilityProfile
) -> list[str]:
    main = request.main
    rest = [token for token in main.tokens if token not in main.used and token not in filled.used]
    return list(dict.fromkeys(_unsupported(request, rest, filled, profile)))


def _is_new(word: str, profile: CapabilityProfile) -> bool:
    is_absent = subject_stems(word) - profile.stems - profile.argument_stems
    return bool(is_absent) and not any(is_typo_of(word, own) for own in profile.words)


def _new_object(main: Clause, filled: FilledArguments, profile: CapabilityProfile) -> str | None:
    word = object_of(main, filled)
    if not (word and subject_stems(word) - profile.stems):
        return None
    # `Change the priority of 7` names an argument, but only beside the thing that has it.
    is_argument = profile.reader.names_one(filled) or word in filled.values
    if is_argument and not _is_new(word, profile):
        return None
    # In `approve the refund of job 7`, the object describes what a second id would name.
    if profile.key and profile.key.name in filled.values and profile.is_strict:
        has_part = any("id" in p.roles and p.name not in filled.values for p in profile.parameters)
        if has_part and not subject_stems(word) & profile.registry_stems:
            return None
    return None if profile.takes_anything and may_be_name(word, main) else word


def _qualifiers(main: Clause) -> Iterator[str]:
    """Yield the words that may narrow a request: `Spain` in `sales in Spain`."""
    for before, token in pairwise(main.tokens):
        if before.word in _FILTER_STARTS:
            yield token.word


def _other_periods(main: Clause, profile: CapabilityProfile) -> Iterator[str]:
    """The flow for a weekly report does not make the annual one, though it gets the request."""
    own = FREQUENCIES & {token.word for token in profile.description.tokens}
    if own and profile.is_checked:
        yield from sorted({t.word for t in main.tokens} & FREQUENCIES - profile.anchor_words)


def object_of(main: Clause, filled: FilledArguments) -> str | None:
    """Return the last word of a command's object: `membership` in `cancel my gym membership`."""
    head, (first, second, *_) = None, [*main.tokens, None, None]
    if main.form == "statement" and first and second and subject_stems(first.word):
        # It may begin with a verb that is not in the list: `restock A-1`.
        is_verb = second.mention and second.mention.kind == "id"
        return first.word if is_verb and first not in filled.used else None
    for token in main.tokens if main.form == "command" else ():
        if token in main.used:
            continue
        if token.word in _OBJECT_ENDS or (token.mention and token in filled.used):
            break
        if token not in filled.used and subject_stems(token.word):
            head = token.word
    return head


def may_be_name(word: str, main: Clause) -> bool:
    """Whether an object may be an argument's value, as `dave` is in `unblock dave`."""
    words = [token.word for token in main.tokens]
    is_ordinary = word.endswith("s") or any(map(is_common, subject_stems(word)))
    return not (is_ordinary or words[words.index(word) - 1] in _DETERMINERS)


def _unsupported(
    request: ParsedRequest,
    rest: Sequence[RequestToken],
    filled: FilledArguments,
    profile: CapabilityProfile,
) -> Iterator[str]:
    main, key = request.main, profile.key
    markers = _EXCLUSIONS | _RANKINGS | (_CONDITIONS if profile.changes else frozenset())
    allowed = profile.anchor_words
    if any(p.name == "by" and p.name not in filled.values for p in profile.parameters):
        allowed = allowed - _RANKINGS  # `Which model costs most?` needs a split to rank.
    if not any("recurrence" in parameter.roles for parameter in profile.parameters):
        markers |= FREQUENCIES
        for before, token in pairwise(main.tokens):
            is_split = before.word in ("per", "by") and token in rest and tokenize(token.word)
            if is_split and token.word not in profile.anchor_words:
                yield f"{before.word} {token.word}"
    if key and not profile.reader.names_one(filled):
        markers |= _EVERY if profile.changes else frozenset()
        markers |= {f"{noun}s" for noun in key.nouns}
    if key:
        yield from _numbers_of_other_things(main, key.nouns, profile)
    for clause in request.clauses:
        # Of the background, only another id or an afterthought such as `, tomorrow` matters.
        is_asked = clause is main or len(clause.tokens) <= _SHORT_CLAUSE
        for token in clause.tokens:
            mention = token.mention
            if mention is None or mention.text.lower() in profile.fixed_values:
                continue
            if mention in filled.left and (is_asked or mention.kind == "id"):
                yield mention.text
        for token in rest if clause is main else clause.tokens[:1]:
            word = "not" if token.word.endswith("n't") and clause is main else token.word
            tail = request.text[token.start : clause.tokens[-1].end]
            if word in markers and word not in allowed and not _IDIOM.match(tail):
                yield tail
                break
    yield from filled.rival_choices
    if not profile.changes:
        yield from _other_deeds(main, rest, profile)


def _numbers_of_other_things(
    main: Clause, nouns: set[str], profile: CapabilityProfile
) -> Iterator[str]:
    """In a registry with words for its things, `process 42` is not the job 42."""
    if others := [word for noun in nouns for word in profile.synonyms.get(noun, ())]:
        for before, token in pairwise(main.tokens):
            is_other = subject_stems(before.word) - stems(others) - profile.argument_stems
            if (
                token.mention
                and token.mention.kind == "number"
                and is_other
                and before not in main.used
            ):
                yield f"{before.word} {token.mention.text}"


def _other_deeds(
    main: Clause, rest: Sequence[RequestToken], profile: CapabilityProfile
) -> Iterator[str]:
    """`Closed tickets`, or a question about a deed, needs an entry that speaks of it."""
    is_doubted = profile.is_strict and main.form == "question"
    for word in (token.word for token in rest if token.word not in profile.anchor_words):
        done = verbs.base_form(word, "ed")
        is_deed = (groups := verbs.effects_of(done or word, ())[0]) and not groups & verbs.GENERAL
        is_absent = subject_stems(word) - profile.stems
        is_other = is_deed and ((done and not profile.key) or (is_doubted and is_absent))
        if is_other or (is_doubted and word in ("will", "would")):
            yield word
