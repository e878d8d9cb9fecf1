"""Reasons why a request is not for a capability, whatever its subject: its form, or its verb."""

from cerebrum.brain.reading import verbs
from cerebrum.brain.reading.profile import CapabilityProfile
from cerebrum.brain.reading.request import Clause, ParsedRequest
from cerebrum.brain.reading.vocabulary import subject_stems, word_set
from cerebrum.spec.problems import quoted

# These take their meaning from a noun, as in `issue a refund`.
_LIGHT_VERBS = word_set("make do issue give put process perform initiate request send get")
_SHOWING_VERBS = word_set("list show count view display track")
_EXAMINING_VERBS = word_set("check review scan verify validate audit")
_OPPOSABLE = word_set("delete cancel undo approve reject pause resume")
_CRUD = word_set("create update")
_CAUSE_WORDS = word_set("why reason cause explain")
_NEGATED = "It says what not to do, so {} is not wanted."
_HOW_TO = "It asks how something works, and not for {} to be done."
_QUESTION = "It is a question, and {} would change something."
_STATEMENT = "It does not say to do anything, and {} would change something."
_OTHER_VERB = "It asks to {}, which {} does not do."


def find_objection(request: ParsedRequest, profile: CapabilityProfile) -> str | None:
    if not profile.is_checked:
        return None
    main, name = request.main, quoted(profile.entry.id)
    if any(_forbids(clause, clause is main, profile) for clause in request.clauses):
        return _NEGATED.format(name)
    is_literal = profile.is_strict or profile.changes
    if is_literal and main.form == "how_to" and "how_to" not in profile.forms:
        return _HOW_TO.format(name)
    if main.form == "question":
        if profile.changes and not _may_ask_for_change(main, profile):
            return _QUESTION.format(name)
        if asked := _unanswered_question(main, profile):
            return f"It asks {asked}, which {name} does not tell."
    if profile.changes and main.form == "statement" and not _may_be_request(main, profile):
        return _STATEMENT.format(name)
    for clause in [main] if profile.takes_anything else request.clauses:
        if clause.form == "command" and _is_another_verb(clause, clause is main, profile):
            return _OTHER_VERB.format(quoted(clause.verb), name)
    return None


def find_operation_objection(request: ParsedRequest, profile: CapabilityProfile) -> str | None:
    """Object only to a clear conflict. A pack's anchors do not show every verb and form."""
    main, name = request.main, quoted(profile.entry.id)
    if any(_forbids(clause, clause is main, profile) for clause in request.clauses):
        return _NEGATED.format(name)
    asks_who = bool(main.tokens) and main.tokens[0].word == "who" and not profile.changes
    if main.form == "how_to" and "how_to" not in profile.forms and not asks_who:
        return _HOW_TO.format(name)
    # Many servers mark no tool read-only, so one that only converts or counts is a change too.
    is_known = profile.description.main.is_known or "method" in profile.entry.target.fields
    is_question = main.form == "question" and not _may_ask_for_change(main, profile)
    if profile.changes and is_known and is_question:
        return _QUESTION.format(name)
    if profile.changes and main.form == "statement" and _reports_past_action(main, profile):
        return _STATEMENT.format(name)
    for clause in [main] if profile.takes_anything else request.clauses:
        if clause.form != "command" or not _is_another_verb(clause, clause is main, profile):
            continue
        if clause is not main or _is_opposed(clause, profile):
            return _OTHER_VERB.format(quoted(clause.verb), name)
    return None


def _is_opposed(clause: Clause, profile: CapabilityProfile) -> bool:
    """Whether the verb conflicts with the operation, and is not just an unlisted synonym."""
    own, asked = profile.own_effects, clause.effects
    is_phrasal = clause.is_known and asked != verbs.effects_of(clause.verb, ())[0]  # `get rid of`
    is_noun = profile.changes and clause.verb in _SHOWING_VERBS  # `Add an item to the list`
    if clause.verb in profile.anchor_words and not (is_phrasal or is_noun):
        return False
    if clause.verb.startswith(("un", "re")) and clause.verb[2:] in profile.anchor_words:
        return True
    if not clause.is_known:
        return False
    if not profile.changes:
        # `Change 5 pounds into yen` may ask for a conversion, but not for a list.
        return not asked & {"start", "send"} and not ("update" in asked and not own)
    if asked == {verbs.READ} and clause.verb not in _LIGHT_VERBS and own:
        return not (clause.verb == "tell" and "send" in own)
    if clause.verb in _SHOWING_VERBS or (asked | own) & _OPPOSABLE:
        return True
    return bool(asked <= _CRUD and own and own <= _CRUD and clause.verb not in _LIGHT_VERBS)


def _forbids(clause: Clause, is_main: bool, profile: CapabilityProfile) -> bool:
    if clause.form != "negated" or "negated" in profile.forms or clause.verb == "know":
        return False
    is_own = bool(clause.effects & profile.effects) or _has_own_verb(clause, profile)
    return (is_own and (is_main or profile.changes)) or (is_main and profile.is_strict)


def _may_ask_for_change(main: Clause, profile: CapabilityProfile) -> bool:
    """`Can I have a room?` may ask for a booking. `Who booked it?` needs an anchor of its kind."""
    if main.asks in profile.questions or (main.asks == "permission" and not profile.is_strict):
        return True
    return main.asks in ("what", "whether") and bool(profile.questions) and not profile.is_strict


def _may_be_request(main: Clause, profile: CapabilityProfile) -> bool:
    """Whether a statement may be a request, as `she wants a refund` is."""
    is_allowed = not profile.is_strict or "statement" in profile.forms
    return is_allowed and not _reports_past_action(main, profile)


def _reports_past_action(main: Clause, profile: CapabilityProfile) -> bool:
    words = {token.word for token in main.tokens}
    done = filter(None, (verbs.base_form(word, "ed") for word in words - profile.anchor_words))
    return any(verbs.effects_of(verb, ())[0] & profile.own_effects - verbs.GENERAL for verb in done)


def _unanswered_question(main: Clause, profile: CapabilityProfile) -> str | None:
    if profile.is_prompted and profile.description.main.verb in _EXAMINING_VERBS:
        is_factual = main.asks in {"who", "when", "where", "quantity"} - profile.questions
        return "for a fact" if is_factual else None
    if profile.takes_anything:
        return None
    words, known = [token.word for token in main.tokens], profile.anchor_words
    if main.asks == "who" and "who" not in known and not {"is", "are", "who's"} & {*words[:2]}:
        return "who"
    if main.asks == "when" and profile.entry.target.kind == "cerebrum" and "when" not in known:
        return "when"
    if main.asks == "why" and not _CAUSE_WORDS & {*known, *profile.words}:
        return "why"
    for did, who, verb in zip(words, words[1:], words[2:], strict=False):
        is_action = verbs.effects_of(verb, ())[0] - verbs.GENERAL and who in ("i", "we", "you")
        if did == "did" and is_action and "did" not in known:
            return "about what was done"
    return None


def _is_another_verb(clause: Clause, is_main: bool, profile: CapabilityProfile) -> bool:
    if clause.effects & profile.effects:
        return False
    if clause.verb in _LIGHT_VERBS and profile.changes and _has_own_verb(clause, profile):
        return False
    if not is_main:  # `Let me know` asks for nothing more.
        has_subject = any(subject_stems(t.word) for t in clause.tokens if t not in clause.used)
        return clause.is_known and (has_subject or verbs.READ not in clause.effects)
    if profile.is_strict:
        # An unknown verb may be one more way to say `show`. It then counts as a new word.
        return clause.is_known or profile.changes
    if not profile.changes:
        return clause.is_known and not clause.effects & {"start", "send"}
    if clause.verb in _SHOWING_VERBS:
        return "create" not in profile.own_effects
    is_destructive = profile.own_effects & {"delete", "cancel", "close", "reject"}
    return clause.is_known and bool(is_destructive or not clause.effects & verbs.GENERAL)


def _has_own_verb(clause: Clause, profile: CapabilityProfile) -> bool:
    words = (token.word for token in clause.tokens if token not in clause.used)
    own = profile.own_effects - verbs.GENERAL
    return any(verbs.effects_of(word, ())[0] & own for word in words)
