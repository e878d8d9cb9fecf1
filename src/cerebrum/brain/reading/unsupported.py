"""Find the filters, conditions and values of a request that a capability would ignore."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from cerebrum.brain.reading import verbs
from cerebrum.brain.reading.arguments import FilledArguments
from cerebrum.brain.reading.profile import CapabilityProfile
from cerebrum.brain.reading.request import Clause, ParsedRequest, RequestToken
from cerebrum.brain.reading.vocabulary import (
    FREQUENCIES,
    stems,
    subject_stems,
    word_set,
)
from cerebrum.knowledge.tokenizer import tokenize

_CONDITIONS = frozenset(["if", "unless", "once", "when", "until", "after", "before", "whenever"])
_EXCLUSIONS = frozenset(["except", "excluding", "without", "not", "besides", "never", "neither"])
_RANKINGS = word_set(
    """most least oldest earliest longest shortest slowest fastest cheapest biggest largest smallest
    highest lowest average median sorted ranked"""
)
_EVERY = frozenset(["all", "every", "everything", "both", "each"])
_IDIOM = re.compile(r"once (?:more|again)|most recent", re.IGNORECASE)
_SHORT_CLAUSE = 3


def unread_tokens(main: Clause, filled: FilledArguments) -> list[RequestToken]:
    """Return the tokens that are neither the verb nor part of an argument."""
    return [token for token in main.tokens if token not in main.used and token not in filled.used]


def unsupported_parts(
    request: ParsedRequest, filled: FilledArguments, profile: CapabilityProfile
) -> list[str]:
    rest = unread_tokens(request.main, filled)
    return list(dict.fromkeys(_unsupported(request, rest, filled, profile)))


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
    if key and not profile.filler.names_one(filled):
        markers |= _EVERY if profile.changes else frozenset()
        markers |= {f"{noun}s" for noun in key.nouns}
    if key:
        yield from _numbers_of_other_things(main, key.nouns, profile)
    for clause in request.clauses:
        # Outside the main clause, only another id or a short addition (`, tomorrow`) matters.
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
    yield from filled.conflicting_choices
    if not profile.changes:
        yield from _other_actions(main, rest, profile)


def _numbers_of_other_things(
    main: Clause, nouns: set[str], profile: CapabilityProfile
) -> Iterator[str]:
    """Yield `process 42` for a job's id, if the registry's synonyms of `job` lack `process`."""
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


def _other_actions(
    main: Clause, rest: Sequence[RequestToken], profile: CapabilityProfile
) -> Iterator[str]:
    """Yield the actions that a read's entry never mentions: `closed` in `closed tickets`."""
    needs_match = profile.is_strict and main.form == "question"
    for word in (token.word for token in rest if token.word not in profile.anchor_words):
        done = verbs.base_form(word, "ed")
        is_action = (groups := verbs.effects_of(done or word, ())[0]) and not groups & verbs.GENERAL
        is_absent = subject_stems(word) - profile.stems
        is_other = is_action and ((done and not profile.key) or (needs_match and is_absent))
        if is_other or (needs_match and word in ("will", "would")):
            yield word
