"""Reasons why a request is not for a capability, whatever its subject: its form, or its verb."""

from cerebrum.brain.reading import verbs
from cerebrum.brain.reading.profile import CapabilityProfile
from cerebrum.brain.reading.request import Clause, ParsedRequest
from cerebrum.brain.reading.vocabulary import word_set
from cerebrum.spec.problems import quoted

# These take their meaning from a noun, as in `issue a refund`.
_LIGHT_VERBS = word_set("make do issue give put process perform initiate request send get")
_PAST = word_set("who why when was were did has had")
_CAUSE_WORDS = frozenset(["why", "reason", "cause", "explain"])


def find_objection(request: ParsedRequest, profile: CapabilityProfile) -> str | None:
    if not (profile.is_strict or profile.is_command):
        return None
    main, name = request.main, quoted(profile.entry.id)
    for clause in request.clauses:
        if clause.form == "negated" and "negated" not in profile.forms:
            is_own = clause.effects & profile.effects and (clause is main or profile.changes)
            if clause.verb != "know" and (is_own or (clause is main and profile.is_strict)):
                return f"It says what not to do, so {name} is not wanted."
    is_literal = profile.is_strict or profile.changes
    if is_literal and main.form == "how_to" and "how_to" not in profile.forms:
        return f"It asks how something works, and not for {name} to be done."
    # A target that is given the request can handle `can I get a room?`, but not `who booked it?`.
    is_question = main.form == "question" and (profile.is_strict or main.tokens[0].word in _PAST)
    if profile.changes and is_question and "question" not in profile.forms:
        return f"It is a question, and {name} would change something."
    if profile.is_strict:
        if profile.changes and main.form == "statement" and not _is_stated_wish(main, profile):
            return f"It does not say to do anything, and {name} would change something."
        if asked := _unanswered_question(main, profile):
            return f"It asks {asked}, which {name} does not tell."
    for clause in [main] if profile.takes_anything else request.clauses:
        if clause.form == "command" and _is_another_verb(clause, clause is main, profile):
            return f"It asks to {quoted(clause.verb)}, which {name} does not do."
    return None


def _is_stated_wish(main: Clause, profile: CapabilityProfile) -> bool:
    """Whether a statement may be a request: `she wants a refund`, or one like an anchor."""
    words = {token.word for token in main.tokens}
    done = filter(None, (verbs.base_form(word, "ed") for word in words - profile.anchor_words))
    if any(verbs.effects_of(verb, ())[0] & profile.own_effects for verb in done):
        return False  # It tells of what has been done.
    is_wish = bool(words & {"want", "wants", "need", "needs", "like", "please"})
    return "statement" in profile.forms or (is_wish and _has_own_verb(main, profile))


def _unanswered_question(main: Clause, profile: CapabilityProfile) -> str | None:
    if main.form != "question" or profile.takes_anything:
        return None
    first, second, *_ = [*(t.word for t in main.tokens if t not in main.used), "", ""]
    if first == "who" and second not in ("is", "are") and "who" not in profile.anchor_words:
        return "who"
    words = [token.word for token in main.tokens]
    for did, who, verb in zip(words, words[1:], words[2:], strict=False):
        is_deed = verbs.effects_of(verb, ())[0] - verbs.GENERAL and who in ("i", "we", "you")
        if did == "did" and is_deed and "did" not in profile.anchor_words:
            return "about what was done"
    if first.startswith("why") and not _CAUSE_WORDS & {*profile.anchor_words, *profile.words}:
        return "why"
    return None


def _is_another_verb(clause: Clause, is_main: bool, profile: CapabilityProfile) -> bool:
    if clause.effects & profile.effects:
        return False
    if clause.verb in _LIGHT_VERBS and profile.changes and _has_own_verb(clause, profile):
        return False
    if not profile.is_strict:
        is_general = clause.effects & (verbs.GENERAL if profile.changes else {verbs.READ, "start"})
        return clause.is_known and not is_general
    if not is_main:
        return clause.is_known and verbs.READ not in clause.effects
    # An unknown verb may be one more way to say `show`. It then counts as a new word.
    return clause.is_known or profile.changes


def _has_own_verb(clause: Clause, profile: CapabilityProfile) -> bool:
    words = (token.word for token in clause.tokens if token not in clause.used)
    own = profile.own_effects - verbs.GENERAL
    return any(verbs.effects_of(word, ())[0] & own for word in words)
