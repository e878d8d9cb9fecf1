"""Check that a capability near a request in meaning does what the request asks, and all of it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from cerebrum.brain.reading.arguments import FilledArguments
from cerebrum.brain.reading.objections import find_objection
from cerebrum.brain.reading.profile import CapabilityProfile
from cerebrum.brain.reading.request import Clause, ParsedRequest
from cerebrum.brain.reading.unsupported import unread_tokens, unsupported_parts
from cerebrum.brain.reading.vocabulary import (
    FREQUENCIES,
    is_typo_of,
    subject_stems,
    word_set,
)
from cerebrum.knowledge.tokenizer import is_common

_FILTER_STARTS = word_set("in for from by per of with at")
_OBJECT_ENDS = word_set(
    """of for on in at to from with about by that which who where what why how whether as into
    again and if when i we it named called"""
)
_DETERMINERS = word_set("the a an my our your this that new")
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
    """The request's words that the capability's entry lacks, and that may be filters."""
    new_object: str | None = None
    """The verb's object, if it is one of `new_words`."""
    other_words: int = 0
    """How many more it lacks, which may be the values of its arguments."""
    shares_verb: bool = False
    shares_subject: bool = False
    is_new_question_kind: bool = False
    """Whether it is a kind of question that no anchor is."""
    is_vague: bool = False
    """Whether it has unknown words and no verb, as a request in another language does."""
    names_one: bool = False
    """Whether the request says which one thing it is about."""


def assess(request: ParsedRequest, profile: CapabilityProfile) -> Assessment:
    if objection := find_objection(request, profile):
        return Assessment(profile, objection)
    main, filled = request.main, profile.filler.read(request)
    names_one, is_exact = profile.filler.names_one(filled), not profile.takes_anything
    new = [token.word for token in unread_tokens(main, filled) if _is_new(token.word, profile)]
    new_object = _new_object(main, filled, profile) if profile.is_checked else None
    if not is_exact:
        doubtful = []
    elif profile.is_strict:
        doubtful = new
    else:
        doubtful = [word for word in _qualifiers(main) if word in new]
    unsupported = unsupported_parts(request, filled, profile) if is_exact else []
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
        is_new_question_kind=bool(main.asks) and main.asks not in profile.questions,
        is_vague=main.form == "statement" and bool(new),
        names_one=names_one,
    )


def _is_new(word: str, profile: CapabilityProfile) -> bool:
    is_absent = subject_stems(word) - profile.stems - profile.argument_stems
    return bool(is_absent) and not any(is_typo_of(word, own) for own in profile.words)


def _new_object(main: Clause, filled: FilledArguments, profile: CapabilityProfile) -> str | None:
    word = object_of(main, filled)
    if not (word and subject_stems(word) - profile.stems):
        return None
    # `Change the priority of 7` names an argument, but only beside the thing that has it.
    is_argument = profile.filler.names_one(filled) or word in filled.values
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
    """Yield the frequencies that conflict with its own: `annual`, for a weekly report."""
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
