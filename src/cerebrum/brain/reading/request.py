"""Split a request into words and values, and find what it tells us to do."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from cerebrum.brain.reading import verbs
from cerebrum.brain.reading.values import Mention, find_mentions
from cerebrum.brain.reading.vocabulary import word_set

Form = Literal["command", "negated", "how_to", "question", "statement"]

_TOKEN = re.compile(r"[^\W_]+(?:[-'][^\W_]+)*|[,;:.!?—]| - ")
_BREAKS = frozenset([*",;:.!?—", " - ", "so", "but", "then"])
_VALUE, _WHEN = "\0", "\1"
_LEAD_IN = re.compile(
    r"(?:(?:please|pls|kindly|hey|hi|hello|just|now|also|and|actually|quickly|yes|yeah|well"
    rf"|cerebrum|(?:at )?{_WHEN}"
    r"|\w{4,}ly|ok(?:ay)?(?= (?:please|now|can|go|let's|i)\b)|go ahead and|go and|help me(?: to)?"
    r"|(?:can|could|would|will) (?:you|u|we|someone)(?: mind)?"
    r"|(?:can|could|may) i(?= see| get| have)|let me"
    r"|(?:i|we)(?:'d| would)? (?:want|need|like|love|have|wish)(?: you)? to|(?:it's )?time to"
    r"|(?:i'd|i would) (?:appreciate|love|like) it if you(?: could| would)?"
    r"|(?:i|we|you) (?:should|must|can|will)|let's|lets|need to|want to|i wanna|feel free to"
    r"|(?:\w+ ){1,2}(?:wants?|needs?|would like) to(?= know| see)"
    r"|i'm|i am|i'll|i hereby|i) )*"
)
_HOW_TO = re.compile(
    r"\bhow (?:(?:do|can|could|should|would|does|might) (?:i|we|you|one|someone)|to)\b"
    r"|\bwhat (?:would |will )?happens? (?:if|when)\b|^what if\b|^(?:should|shall) (?:i|we)\b"
    r"|^is it (?:possible|safe|ok|okay|wise)\b|^is there a way\b|\bwhat does .+ mean\b"
    r"|^how (?:do|does) .+ work$|^(?:am i|are we|who is) (?:allowed|able)\b|^who (?:can|may)\b"
    r"|^(?:can|could) (?!you |u |we |i )(?:\S+ )+be \w+ed\b"
    r"|\b(?:way|command|steps) (?:to|for)\b|\bwhat does \w+ing\b"
)
_NEGATED = re.compile(
    r"^(?:(?:i |we |you )?(?:don't|dont|do not|never|didn't|did not|shouldn't|should not|won't"
    r"|mustn't|must not|not|no need to|avoid|hold off(?: on)?|(?:'d |would )?rather not"
    r"|i'd rather not|no longer) )(?:(?:ever|want|need|ask|mean|you|to|yet|going) )*"
)
_QUESTION = re.compile(
    r"(?:what|which|who|whom|whose|when|where|why|how|is|are|was|were|am|did|does|has|had"
    r"|will|would|can(?!'t)|could(?!n't)|any|anything"
    r"|(?:do|have)(?= (?:i|we|you|they|any|the|my|our)\b))"
    r"(?:'s|'re|s|n't)?\b"
)
_QUESTION_KINDS = re.compile(
    r"(?P<who>who(?! should | can )|whom|whose)|(?P<when>when)|(?P<where>where)|(?P<why>why)"
    r"|(?P<quantity>how (?:many|much|long|often))|(?P<past>was|were|did|has|had|have)"
    r"|(?P<permission>(?:can|could) i )|(?P<what>wh|how)|(?P<whether>)"
)
_WANTED_DONE = re.compile(
    r"\b(?:(?:should|must|can|needs? to|has to) be|needs|^(?:want|need|mark|i'd like) .+?)"
    r" (\w+ed)\b"
)
_OBJECT_STARTS = word_set("the a an my our this that these those it all me every")
_NOT_VERBS = word_set("all in on for of from to at by with about per if need want like have only")


@dataclass(frozen=True)
class RequestToken:
    word: str
    """In lower case. Empty for a value."""
    start: int
    end: int
    mention: Mention | None = None


@dataclass(frozen=True)
class Clause:
    tokens: Sequence[RequestToken]
    form: Form
    verb: str = ""
    effects: frozenset[str] = frozenset()
    """The groups of its verb. A verb that is in none is a group of its own."""
    used: frozenset[RequestToken] = frozenset()
    """The tokens of the verb, and of the polite words before it."""
    is_known: bool = False
    """Whether its verb is in a group."""
    asks: str | None = None
    """The kind of question that it is."""


@dataclass(frozen=True)
class ParsedRequest:
    text: str
    clauses: Sequence[Clause] = field(default_factory=list)
    remark: str = ""
    """What follows `because`."""

    @cached_property
    def main(self) -> Clause:
        """The clause that asks for something. The others are taken as its background."""
        return min(
            self.clauses,
            key=lambda clause: (
                clause.form == "statement" or (clause.form == "negated" and not clause.verb),
                bool(clause.verb and not clause.is_known),
                clause.form == "negated",
            ),
            default=Clause([], "statement"),
        )

    @cached_property
    def tokens(self) -> list[RequestToken]:
        return [token for clause in self.clauses for token in clause.tokens]


def parse_request(text: str) -> ParsedRequest:
    text = text.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    asked, *remark = re.split(r"(?<=\S),? because (?:of )?", text, maxsplit=1, flags=re.IGNORECASE)
    clauses = [_read_clause(tokens) for tokens in _split(list(_tokens(asked)))]
    return ParsedRequest(text, clauses, "".join(remark))


def _tokens(text: str) -> Iterator[RequestToken]:
    at = 0
    for mention in [*find_mentions(text), None]:
        for found in _TOKEN.finditer(text, at, mention.start if mention else len(text)):
            word = re.sub(r"^(re|un)-", r"\1", found[0].lower())
            yield RequestToken(word, *found.span())
        if mention:
            yield RequestToken("", mention.start, mention.end, mention)
            at = mention.end


def _split(tokens: Sequence[RequestToken]) -> Iterator[list[RequestToken]]:
    clause: list[RequestToken] = []
    for token, following in zip(tokens, [*tokens[1:], None], strict=False):
        joins_commands = (
            token.word == "and"
            and following is not None
            and verbs.is_verb(following.word)
            and not (clause and clause[-1].word in ("ahead", "go"))
        )
        is_break = token.word in _BREAKS and not (following and following.word == "far")
        if not (is_break or joins_commands):
            clause.append(token)
        elif clause:
            yield clause
            clause = []
    if clause:
        yield clause


def _stand_in(token: RequestToken) -> str:
    return _WHEN if token.mention and token.mention.kind in ("recurrence", "time") else _VALUE


def _read_clause(tokens: Sequence[RequestToken]) -> Clause:
    line = " ".join(token.word or _stand_in(token) for token in tokens)
    if _HOW_TO.search(line):
        return Clause(tokens, "how_to")
    lead = _LEAD_IN.match(line)
    skipped = lead[0] if lead else ""
    if negation := _NEGATED.match(line, 0) or _NEGATED.match(line[len(skipped) :]):
        skipped = negation[0] if line.startswith(negation[0]) else skipped + negation[0]
    rest, at = line[len(skipped) :], skipped.count(" ")
    used = frozenset(token for token in tokens[:at] if token.word)
    if not negation and _QUESTION.match(rest):
        kind = _QUESTION_KINDS.match(rest)
        return Clause(tokens, "question", used=used, asks=kind and kind.lastgroup)
    form: Form = "negated" if negation else "command"
    first, *later = rest.split(" ")
    if negation or skipped.endswith(("'m ", "am ", "mind ")):
        first = verbs.base_form(first, "ing") or first
    first = verbs.corrected(first)
    effects, particle = verbs.effects_of(first, later)
    is_known = bool(effects)
    is_noun = later[:1] == ["of"] or (first in ("ok", "okay") and not later)
    if not effects and first.isalpha() and later and later[0] in _OBJECT_STARTS:
        is_subject_first = skipped.endswith(("i ", "'m ")) or first.endswith(("ed", "s"))
        effects = frozenset([] if is_subject_first or first in _NOT_VERBS else [first])
    if effects and not is_noun:
        particles = (token for token in tokens if particle and token.word == particle)
        used |= {tokens[at], *particles} if is_known else set()
        return Clause(tokens, form, first, effects, used, is_known)
    if (done := _WANTED_DONE.search(rest)) and (verb := verbs.base_form(done[1], "ed")):
        used |= {token for token in tokens if token.word in (done[1], "mark")}
        return Clause(tokens, form, verb, verbs.effects_of(verb, ())[0], used, is_known=True)
    is_unwanted = negation and re.search("want|need", negation[0])
    return Clause(tokens, "negated" if is_unwanted else "statement", used=used)
