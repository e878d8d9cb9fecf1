"""Check that a capability near a request in meaning does what the request asks, and all of it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from cerebrum.brain.reading import verbs
from cerebrum.brain.reading.arguments import FilledArguments
from cerebrum.brain.reading.objections import find_objection
from cerebrum.brain.reading.profile import CapabilityProfile
from cerebrum.brain.reading.request import Clause, ParsedRequest, Token
from cerebrum.brain.reading.vocabulary import stems, subject_stems, word_set
from cerebrum.knowledge.tokenizer import is_common

_CONDITIONS = frozenset(["if", "unless", "once", "when", "until", "after", "before", "whenever"])
_EXCLUSIONS = frozenset(["except", "excluding", "without", "not", "besides", "never", "neither"])
_RANKINGS = word_set(
    """most least oldest earliest longest shortest slowest fastest cheapest biggest largest smallest
    highest lowest average"""
)
_EVERY = frozenset(["all", "every", "everything", "both", "each"])
_OBJECT_ENDS = word_set(
    """of for on in at to from with about by that which who where what why how whether as into
    again and if when i we it"""
)
_DETERMINERS = word_set("the a an my our your this that new")
_PARTICLES = frozenset(["up", "down", "off", "out", "back"])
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
    names_one: bool = False
    """Whether the request says which one thing it is about."""


def assess(request: ParsedRequest, profile: CapabilityProfile) -> Assessment:
    if objection := find_objection(request, profile):
        return Assessment(profile, objection)
    main, filled = request.main, profile.reader.read(request)
    rest = [token for token in main.tokens if token not in main.used and token not in filled.used]
    target = _object_of(main, filled) if profile.is_strict else None
    is_new = target and subject_stems(target) - profile.stems
    # `Change the priority of 7` may name an argument, but only beside the thing that has it.
    if is_new and profile.key and profile.reader.names_one(filled):
        is_new -= profile.argument_stems
    if target and profile.takes_anything and _may_be_name(target, main):
        is_new = None
    new_object, known = target if is_new else None, profile.stems | profile.argument_stems
    new = [t.word for t in rest if subject_stems(t.word) - known or t.word == new_object]
    is_exact = not profile.takes_anything
    return Assessment(
        profile,
        arguments=filled.values,
        missing=profile.missing(filled),
        unsupported=list(dict.fromkeys(_unsupported(request, rest, filled, profile))) * is_exact,
        new_words=new[:_MAX_NEW_WORDS] if is_exact else list(filter(None, [new_object])),
        new_object=new_object,
        other_words=0 if is_exact or not profile.is_strict else len(new) - bool(new_object),
        shares_verb=bool(main.effects & profile.effects) if main.effects else not profile.changes,
        shares_subject=profile.reader.names_one(filled)
        or any(subject_stems(t.word) & profile.stems for t in main.tokens if t not in main.used),
        names_one=profile.reader.names_one(filled),
    )


def _object_of(main: Clause, filled: FilledArguments) -> str | None:
    """Return the last word of a command's object: `membership` in `cancel my gym membership`."""
    head, (first, second, *_) = None, [*main.tokens, None, None]
    if main.form == "statement" and first and second and subject_stems(first.word):
        # It may begin with a verb that is not in the list: `speed up job 7`, `restock A-1`.
        is_verb = second.word in _PARTICLES or (second.mention and second.mention.kind == "id")
        return first.word if is_verb and first not in filled.used else None
    for token in main.tokens if main.form == "command" else ():
        if token in main.used:
            continue
        if token.word in _OBJECT_ENDS or (token.mention and token in filled.used):
            break
        if token not in filled.used and subject_stems(token.word):
            head = token.word
    return head


def _may_be_name(word: str, main: Clause) -> bool:
    """Whether an object may be an argument's value, as `dave` is in `unblock dave`."""
    words = [token.word for token in main.tokens]
    is_ordinary = word.endswith("s") or any(map(is_common, subject_stems(word)))
    return not (is_ordinary or words[words.index(word) - 1] in _DETERMINERS)


def _unsupported(
    request: ParsedRequest,
    rest: Sequence[Token],
    filled: FilledArguments,
    profile: CapabilityProfile,
) -> Iterator[str]:
    main, key = request.main, profile.key
    markers = _EXCLUSIONS | _RANKINGS | (_CONDITIONS if profile.changes else frozenset())
    if key and not profile.reader.names_one(filled):
        markers |= _EVERY if profile.changes else frozenset()
        markers |= {f"{noun}s" for noun in key.nouns}
    # An anchor with a ranking, as in `which model costs most`, needs a split to rank.
    is_unsplit = "by" not in filled.values and any(
        p.name == "by" for p in profile.reader.parameters
    )
    allowed = profile.anchor_words - (_RANKINGS if is_unsplit else set())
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
        if clause is main and main.form == "question" and not profile.changes:
            yield from _other_deeds(rest, profile)


def _numbers_of_other_things(
    main: Clause, nouns: set[str], profile: CapabilityProfile
) -> Iterator[str]:
    """In a registry with words for its things, `process 42` is not the job 42."""
    if others := [word for noun in nouns for word in profile.synonyms.get(noun, ())]:
        for before, token in zip(main.tokens, main.tokens[1:], strict=False):
            is_other = subject_stems(before.word) - stems(others) - profile.argument_stems
            if (
                token.mention
                and token.mention.kind == "number"
                and is_other
                and before not in main.used
            ):
                yield f"{before.word} {token.mention.text}"


def _other_deeds(rest: Sequence[Token], profile: CapabilityProfile) -> Iterator[str]:
    """A question about something that was done needs an entry that speaks of it."""
    for token in rest:
        verb = verbs.base_form(token.word, "ed") or token.word
        groups = verbs.effects_of(verb, ())[0]
        if groups and not groups & verbs.GENERAL and subject_stems(token.word) - profile.stems:
            yield token.word
