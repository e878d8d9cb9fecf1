"""What a harness is, and the helpers and dictionary words that the subjects share."""

import json
from collections.abc import Callable
from typing import NamedTuple

from cerebrum.errors import InputError
from cerebrum.util.text import storable
from cerebrum.util.values import clean

ESCAPES = [r"\u0000", r"\ud83d", r"\ude00", r"\"", "\\\\", "1e999", "-0", "\ufeff", "\u2028"]
JSON_WORDS = ["null", "true", "NaN", '{"a":', "[[", "]]", *ESCAPES]
YAML_WORDS = [
    *("&a ", "*a", "<<: ", "!!str ", "!!int ", "? ", "|\n", ">-\n", "---\n", "%TAG ! "),
    *JSON_WORDS,
]
# Byte mutations seldom make valid UTF-8, and Python's `\d`, `int` and `lower` differ on these.
ODD_CHARACTERS = [*"\u0663\u00b2\uff15\u0130\u017f\u00df\u00a0\u0085\u2028\u2212\U0001f600"]


class Harness(NamedTuple):
    check: Callable[[bytes], bool]
    """Asserts what holds for any input, and returns whether the input was accepted."""
    seeds: list[str | bytes]
    words: list[str]
    structured: bool = False
    """Whether the input is YAML, so that whole values are changed as well as bytes."""

    @property
    def inputs(self):
        return [seed.encode() if isinstance(seed, str) else seed for seed in self.seeds]


def text_of(data):
    return storable(data.decode(errors="replace"))


def value_of(data):
    """Return the input as JSON data if it is that, and otherwise as text."""
    try:
        return clean(json.loads(text_of(data)))
    except (ValueError, RecursionError, InputError):
        return text_of(data)


def assert_storable(message):
    assert message and storable(message) == message, ascii(message)


def rejected(*reasons):
    assert reasons
    for reason in reasons:
        assert_storable(str(reason))
    return False
