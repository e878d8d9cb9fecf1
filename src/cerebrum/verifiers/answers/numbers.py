"""Finds the number that a reply or a cell gives, and compares two numbers within a tolerance."""

import re
import unicodedata
from collections.abc import Mapping
from decimal import Decimal
from typing import Any, NamedTuple

from cerebrum.spec.replies.reasoning import without_reasoning
from cerebrum.util.values import preview

_IN_TEXT = re.compile(
    r"""(?P<hedge>(?:(?i:\b(?:not|than|over|under|above|below|at\ least|at\ most|up\ to)|n't)\ )
          | [<>≤≥≠√]=?\ ?)?
        (?<![A-Za-z\d])(?<!\d[.,])  # A digit that follows a letter is part of a name, such as Q3.
        (?P<sign>[-\u2010-\u2013\u2212\uff0d] | (?i:minus|negative)\ )?
        (?P<currency>[A-Z]{0,2}[$£¥\u20a0-\u20cf]\ ? | (?<=[-\u2212])[A-Z]{3}\ )?
        (?P<digits>(?:(?<![\w.])\.)?\d+ (?:[.,]\d+ | ['\u2019\ \u00a0\u202f]\d{3}(?!\d))*
          (?:[eE][-+]?\d+)?)
        (?P<percent>\ ?(?:% | (?i:per\ ?cent)\b))?
        (?P<scale>\ ?[¹²³⁰⁴-⁹¼-¾⅐-⅞π‰千万萬亿億] | x\d | (?(currency)m|(?!))\b
          | \ ?(?:[kKMB]|[bm]n)\b
          | \ ?(?i:dozen|hundred|thousand|lakh|crore|(?:[mb]|tr)illi[oa]|(?:mio|mrd)\b))?
        (?=\ ?(?P<unit>[$£¥\u20a0-\u20cf] | °?[^\W\d]+) |)""",
    re.VERBOSE,
)
_EMPHASIS = re.compile(r"(?<![\d*_])[*_]++|[*_]++(?!\d)")
_WORD = re.compile(r"[^\W\d]{2}|\n")
_ANSWER_LINE = re.compile(r"(?im)^\W*(?:final )?answer\W{0,3}[:=](.*)$")
_ROUNDING = Decimal("1e-14")  # As a share: the noise of binary arithmetic, as in 0.1 + 0.2.


class NoNumber(ValueError):
    """A value gives no number, or leaves in doubt which one it means."""


class Quantity(NamedTuple):
    number: Decimal
    is_percent: bool = False
    currency: str = ""
    unit: str = ""
    """The word after the number."""

    def has_other_unit(self, other: "Quantity") -> bool:
        """A number without a unit, or without a currency, is taken to have the other's."""
        pairs = ((self.currency, other.currency), (self.unit, other.unit))
        return any(own and theirs and own != theirs for own, theirs in pairs)


class Tolerance(NamedTuple):
    absolute: float = 0.0
    relative: float = 0.0
    """A share of the expected number."""

    @classmethod
    def of(cls, params: Mapping[str, Any]) -> "Tolerance":
        return cls(params.get("tolerance", 0.0), params.get("relative_tolerance", 0.0))

    def allows(self, actual: Decimal, expected: Decimal) -> bool:
        are_whole = actual == int(actual) and expected == int(expected)
        share = max(Decimal(str(self.relative)), Decimal() if are_whole else _ROUNDING)
        return abs(actual - expected) <= max(Decimal(str(self.absolute)), share * abs(expected))


def as_quantity(value: Any, decimal: str = ".") -> Quantity | None:
    """Return a number, or text that is one and nothing else, such as `$1,200.50` or `15%`.

    `decimal` settles text that reads differently under each decimal mark, such as `1,200`.
    """
    if not isinstance(value, str):
        return Quantity(Decimal(str(value))) if type(value) in (int, float) else None
    # Imported late, because it loads openpyxl.
    from cerebrum.documents.tables.numbers import number_readings

    if not (readings := number_readings(value.strip())):
        return None
    number = Decimal(str(readings.get(decimal, next(iter(readings.values())))))
    code = "".join(re.findall("[A-Z]{3}", value))
    return Quantity(number, "%" in value, _currency(value), code.casefold())


def find_quantity(value: Any, decimal: str = ".") -> Quantity:
    """Return the one number that a value gives, which may stand in a sentence."""
    while isinstance(value, dict | list) and len(value) == 1:
        (value,) = value.values() if isinstance(value, dict) else value
    if found := as_quantity(value, decimal):
        return found
    if not isinstance(value, str):
        advice = " Name one of its fields with the param `field`." * isinstance(value, dict)
        raise NoNumber(f"{preview(value)} is not a number.{advice}")
    text = _EMPHASIS.sub("", without_reasoning(value))
    text = "\n".join(_ANSWER_LINE.findall(text)).strip() or text
    matches = _IN_TEXT.finditer(text)
    if not (last := next(matches, None)):
        raise NoNumber(f"There is no number in {preview(value)}.")
    found = _read(last, decimal)
    for match in matches:
        # A sentence may repeat its number, but 2/2 and 10:10 are not 2 and 10.
        is_apart = _WORD.search(text, last.end(), match.start())
        if not is_apart or _read(match, decimal)[:2] != found[:2]:
            raise NoNumber(f"There are several numbers, such as {last[0]} and {match[0]}.")
        last = match
    return found


def _read(match: re.Match[str], decimal: str) -> Quantity:
    plain = "-" * bool(match["sign"]) + match["digits"] + "%" * bool(match["percent"])
    if match["hedge"] or match["scale"] or not (found := as_quantity(plain, decimal)):
        raise NoNumber(f"{preview(match[0])} is not one number that is written out in digits.")
    after = match["unit"] or ""
    return found._replace(
        currency=_currency(match[0] + after), unit="" if _currency(after) else after.casefold()
    )


def _currency(text: str) -> str:
    return "".join(char for char in text if unicodedata.category(char) == "Sc")
