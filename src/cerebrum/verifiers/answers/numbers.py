"""Finds the number that a reply or a cell gives, and compares two numbers within a tolerance."""

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any, NamedTuple

from cerebrum.spec.replies.reasoning import without_reasoning
from cerebrum.util.values import preview

# A digit that follows a letter is part of a name, such as Q3 or CO2.
_IN_TEXT = re.compile(
    r"(?<![\w.])(?P<sign>[-\u2212\u2013]?)[$€£¥]?(?P<digits>\.?\d(?:[\d.,]*\d)?(?:[eE][-+]?\d+)?)"
    r"(?P<percent> ?%)?(?P<scale>(?:k|K|M|B|bn| ?(?i:thousand|[mb]illion|trillion))\b)?"
)
_ANSWER_LINE = re.compile(r"(?im)^\W*(?:final )?answer\W{0,3}[:=](.*)$")
_ROUNDING = Decimal("1e-12")  # As a share: the noise of binary arithmetic, as in 0.1 + 0.2.


class NoNumber(ValueError):
    """A value gives no number, or leaves in doubt which one it means."""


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


def as_number(value: Any, decimal: str = ".") -> Decimal | None:
    """Return a number, or text that is one and nothing else, such as `$1,200.50` or `15%`.

    `decimal` settles text that reads differently under each decimal mark, such as `1,200`.
    """
    if isinstance(value, str):
        # Imported late, because it loads openpyxl.
        from cerebrum.documents.tables.numbers import number_readings

        readings = number_readings(value.strip())
        value = readings.get(decimal, next(iter(readings.values()), None))
    return Decimal(str(value)) if type(value) in (int, float) else None


def find_number(value: Any, decimal: str = ".") -> tuple[Decimal, bool]:
    """Return the one number that a value gives, and whether it was written as a percentage."""
    while isinstance(value, dict | list) and len(value) == 1:
        (value,) = value.values() if isinstance(value, dict) else value
    if (number := as_number(value, decimal)) is not None:
        return number, "%" in str(value)
    if not isinstance(value, str):
        advice = " Name one of its fields with the param `field`." * isinstance(value, dict)
        raise NoNumber(f"{preview(value)} is not a number.{advice}")
    text = without_reasoning(value).replace("*", "")
    found: dict[tuple[Decimal, bool], str] = {}
    for match in _IN_TEXT.finditer("\n".join(_ANSWER_LINE.findall(text)).strip() or text):
        percent = match["percent"] or ""
        number = as_number("-" * bool(match["sign"]) + match["digits"] + percent, decimal)
        if number is None or match["scale"]:
            raise NoNumber(f"{preview(match[0])} is not a number that is written out in digits.")
        found[number, bool(percent)] = match[0]
        if len(found) > 1:
            raise NoNumber(f"There are several numbers, such as {' and '.join(found.values())}.")
    if not found:
        raise NoNumber(f"There is no number in {preview(value)}.")
    return next(iter(found))
