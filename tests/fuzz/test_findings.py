"""Inputs that broke a parser which has no quick test file of its own."""

import pytest

from cerebrum.spec.paths import format_path, parse_path
from tests.fuzz.services import results_of


def test_a_very_long_number_in_a_runners_output_is_no_count():
    long = "9" * 5_000
    output = f"{long} passing\nTests: {long} failed\nRan {long} tests in 1s\nOK\n3 passing\n"

    results = results_of(output.encode())

    assert (results.passed.total(), results.failed.total()) == (3, 0)


@pytest.mark.parametrize("key", [*map(chr, range(1, 32)), "\\b", "\\\f", 'a"\\u0041'])
def test_a_path_with_any_character_in_a_key_reads_back(key):
    assert parse_path(format_path(("a", key, 0))) == ("a", key, 0)
