"""Whether an output is the expected value, which a spreadsheet may have turned into text."""

import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from cerebrum.errors import InputError
from cerebrum.spec.paths import KeyPath, lookup
from cerebrum.util.text import normalize
from cerebrum.util.values import clean
from cerebrum.verifiers.answers.numbers import Tolerance, as_quantity

_PLAIN_NUMBER = re.compile(r"[-+]?\d*\.?\d+(?:[eE][-+]?\d+)?")
_LEADING_ZERO = re.compile(r"[-+]?0\d")
_GATE_OUTPUT = {"by", "comment", "text"}
_EXACT = Tolerance()


def matches(actual: Any, expected: Any, tolerance: Tolerance = _EXACT) -> bool:
    """Case and outer space do not count, at any depth. Nor does the order of an object's keys."""
    actual, expected = as_data(actual), as_data(expected)
    if isinstance(actual, dict) and isinstance(expected, dict):
        wanted = [(_key_in(actual, key), value) for key, value in expected.items()]
        wanted += [(key, None) for key in actual.keys() - dict(wanted).keys()]
        ignored = _ignored_keys(expected)
        return all(key in ignored or matches(actual.get(key), v, tolerance) for key, v in wanted)
    if isinstance(actual, list) and isinstance(expected, list):
        pairs = zip(actual, expected, strict=False)
        return len(actual) == len(expected) and all(matches(*pair, tolerance) for pair in pairs)
    if isinstance(actual, dict | list) or isinstance(expected, dict | list):
        return not actual and isinstance(expected, str) and not expected.strip()
    if actual is None or expected is None:
        return {_folded(actual), _folded(expected)} <= {"", "null"}
    return _folded(actual) == _folded(expected) or _is_same_number(actual, expected, tolerance)


def as_data(value: Any) -> Any:
    """Return the object or list that a text holds as JSON, and any other value as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError, InputError):
            return clean(json.loads(value))
    return value


def field_at(value: Any, path: Sequence[str | int]) -> Any:
    """Return the value at a path, or MISSING. A key may differ in case and spacing."""
    for step in path:
        is_key = isinstance(value, dict) and isinstance(step, str)
        value = lookup(value, [_key_in(value, str(step)) if is_key else step])
    return value


def leaf_paths(value: dict[str, Any]) -> Iterator[KeyPath]:
    """Yield the path of each field, at any depth of objects. A list is one field."""
    ignored = _ignored_keys(value)
    for key, member in value.items():
        if member and isinstance(member, dict):
            yield from ((key, *path) for path in leaf_paths(member))
        elif key not in ignored:
            yield (key,)


def _ignored_keys(expected: dict[str, Any]) -> set[str]:
    """In a gate's output, who decided and what they remarked are no part of the answer."""
    return {"by", "comment"} if expected.keys() - {"values"} == _GATE_OUTPUT else set()


def _key_in(members: dict[str, Any], key: str) -> str:
    """Return the object's spelling of a key that may come from a heading, as `Due Date` does."""
    if key in members:
        return key
    return next((each for each in members if _bare(each) == _bare(key)), key)


def _bare(key: str) -> str:
    """Only what joins words is dropped, since `A-` is not `A`, and `1-2` is not `12`."""
    return re.sub(r"(?<=[^\W\d])[\s_-]+(?=\w)", "", key.strip()).casefold()


def _folded(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value)
    return unicodedata.normalize("NFC", normalize(text).strip().casefold())


def _is_same_number(actual: Any, expected: Any, tolerance: Tolerance) -> bool:
    if isinstance(actual, str):
        # Two texts may be versions, as 1.1 and 1.10, or codes, which no tolerance applies to.
        if isinstance(expected, str) and (tolerance == _EXACT or (actual + expected).isdigit()):
            return False
        if tolerance == _EXACT and not _PLAIN_NUMBER.fullmatch(actual.strip()):
            return False
    if any(isinstance(v, str) and _LEADING_ZERO.match(v.strip()) for v in (actual, expected)):
        return False
    one, other = as_quantity(actual), as_quantity(expected)
    if one is None or other is None or one.has_other_unit(other):
        return False
    return tolerance.allows(one.number, other.number)
