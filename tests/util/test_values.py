import enum
import json
from dataclasses import dataclass
from datetime import date

import pytest
from pydantic import BaseModel

from cerebrum import limits
from cerebrum.errors import InputError
from cerebrum.util.values import clean


class Colour(enum.StrEnum):
    RED = "red"


class Model(BaseModel):
    day: date
    ratio: float = 0.5


@dataclass
class Pair:
    left: object
    right: object


def nested(depth):
    value = 1
    for _ in range(depth):
        value = [value]
    return value


def test_richer_values_become_plain_data():
    cleaned = clean({1: (Colour.RED, Pair(Model(day=date(2020, 1, 2)), None)), None: True})
    assert cleaned == {
        "1": ["red", {"left": {"day": "2020-01-02", "ratio": 0.5}, "right": None}],
        "null": True,
    }
    assert type(cleaned["1"][0]) is str


def test_text_and_keys_become_storable():
    assert clean({"a\x00": ["\ud83d", "\ud83d\ude00 é"]}) == {"a\ufffd": ["\ufffd", "😀 é"]}


def test_the_result_shares_nothing_with_the_original():
    original = {"rows": [[1]]}
    clean(original)["rows"][0].append(2)
    assert original == {"rows": [[1]]}


@pytest.mark.parametrize(
    ("bad", "expected"),
    [
        (float("nan"), "NaN"),
        (float("-inf"), "-Infinity"),
        (Model(day=date(2020, 1, 2), ratio=float("inf")), "Infinity"),
        ({1}, "type set"),
        (b"x", "type bytes"),
        (Pair, "type type"),
        ({(1, 2): 3}, "key of type tuple"),
        pytest.param(10**4300, "digits", id="long-integer"),
    ],
)
def test_what_json_cannot_hold_is_refused_with_its_path(bad, expected):
    with pytest.raises(InputError) as caught:
        clean({"rows": [0, {"my-key": bad}]})
    assert caught.value.code == "invalid_value"
    assert 'rows[1]["my-key"]' in caught.value.message
    assert expected in caught.value.message


def test_values_at_the_limits_survive_a_round_trip():
    for value in (nested(limits.MAX_NESTING), 10**4300 - 1):
        assert json.loads(json.dumps(clean(value))) == value


def test_deep_and_circular_values_are_refused():
    circle = []
    circle.append(circle)
    for value in (nested(limits.MAX_NESTING + 1), circle):
        with pytest.raises(InputError, match="nested more than"):
            clean(value)
