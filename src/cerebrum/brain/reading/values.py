"""Find the values that a request mentions: ids, periods, counts, amounts and the like."""

import re
from dataclasses import dataclass
from typing import Literal, cast

from cerebrum.brain.periods import NUMBER_WORDS
from cerebrum.brain.reading.ids import EMAIL, ID

MentionKind = Literal[
    "quote", "url", "email", "label", "recurrence", "period", "time", "comparison", "amount",
    "count", "file", "id", "number",
]  # fmt: skip

_DIGITS = r"\d+(?:,\d{3})*(?:\.\d+)?"
_NUMBER = rf"(?:{_DIGITS}|{'|'.join(NUMBER_WORDS)})"
_MONEY = rf"(?:[$€£] ?{_DIGITS}k?|{_NUMBER}k? ?(?:dollars?|usd|bucks|euros?|eur|pounds?|gbp|[$€£]))"
_UNIT = r"(?:minute|hour|day|night|week|weekend|fortnight|month|quarter|year)"
_WEEKDAY = r"(?:mon|tues|wednes|thurs|fri|satur|sun)day"
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|march|apr(?:il)?|june?|july?|aug(?:ust)?|sept?(?:ember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?|(?:(?<=in )|(?<=of )|(?<=for )|(?<=since )"
    r"|(?<=last )|(?<=\d ))may|may(?= \d))"
)
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_SOME = rf"(?:{_NUMBER}|an?|(?:a )?few|(?:a )?couple(?: of)?)"
_POINT = (
    rf"(?:\d{{4}}-\d\d(?:-\d\d)?|\d\d?/\d\d?/\d{{2,4}}|today|yesterday|tonight"
    rf"|(?:this|last|past|previous|current) (?:{_SOME} )?(?:{_UNIT}s?|morning|afternoon|evening)"
    rf"|{_SOME} {_UNIT}s? ago|(?:(?:last|this) )?{_WEEKDAY}|{_UNIT}[ -]to[ -]date"
    rf"|(?:(?:last|this) )?(?:{_DAY} (?:of )?)?{_MONTH}(?: {_DAY})?(?:,? \d{{4}})?"
    rf"|q[1-4](?: \d{{4}})?|(?:(?<=in )|(?<=during )|(?<=since ))(?:19|20)\d\d|overnight)"
)
_CLOCK = r"(?:\d\d?(?::\d\d)? ?[ap]m|\d\d?:\d\d|noon|midnight)"
_PATTERNS: dict[MentionKind, str] = {
    "quote": r"\"[^\"]+\"|“[^”]+”|`[^`]+`|'[^']+'",
    "url": r"https?://\S*[\w/]",
    "email": EMAIL,
    "label": r"[\w.-]+=[\w./@:-]*\w",
    "recurrence": rf"(?:every|each) (?:{_NUMBER} |other )?(?:{_UNIT}|{_WEEKDAY}|weekday|morning"
    rf"|evening)s?|{_WEEKDAY}s",
    "period": rf"between {_POINT} and {_POINT}|(?:(?:since|before|after|until) (?:the )?)?{_POINT}"
    rf"(?: (?:to|until|through) {_POINT})?",
    "time": rf"tomorrow|later|next (?:{_SOME} )?(?:{_UNIT}s?|{_WEEKDAY})"
    rf"|(?:in|for) {_SOME} {_UNIT}s?|{_CLOCK}",
    "comparison": rf"(?:\w+ than|over|above|under|below|at least|at most|up to|exceeding) "
    rf"(?:{_MONEY}|(?:{_NUMBER}|an?(?= {_UNIT}))(?: {_UNIT}s?)?)",
    "amount": _MONEY,
    "count": rf"(?:last|latest|first|top|newest|recent) (?!one\b){_NUMBER}"
    rf"|{_NUMBER} (?:most recent|latest|newest|last)|{_NUMBER}(?= (?:\w+ )?[a-z]{{2,}}[^\Wsu]s\b)",
    "file": r"[\w./-]*\w\.[a-z]{2,4}",
    "id": ID,
    "number": rf"#?{_DIGITS}",
}
_MENTION = re.compile(
    r"(?<![\w$#-])(?:{})(?![\w-])".format("|".join(f"(?P<{k}>{p})" for k, p in _PATTERNS.items())),
    re.IGNORECASE,
)
_FIGURE = re.compile(rf"(?<![a-z])({_NUMBER})(k\b)?", re.IGNORECASE)


@dataclass(frozen=True)
class Mention:
    kind: MentionKind
    text: str
    start: int
    end: int

    @property
    def value(self) -> str:
        """The text without its quotes, or its figure without a unit."""
        if self.kind == "quote":
            return self.text[1:-1]
        is_figure = self.kind in ("comparison", "amount", "count", "number")
        if not (is_figure and (found := _FIGURE.search(self.text))):
            return self.text
        figure = str(NUMBER_WORDS.get(found[1].lower(), found[1].replace(",", "")))
        return f"{float(figure) * 1_000:.0f}" if found[2] else figure


def find_mentions(text: str) -> list[Mention]:
    return [
        Mention(cast(MentionKind, found.lastgroup), found[0], *found.span())
        for found in _MENTION.finditer(text)
    ]
