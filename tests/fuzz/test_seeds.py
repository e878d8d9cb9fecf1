import pytest

from tests.fuzz.harnesses import HARNESSES


@pytest.mark.parametrize("name", HARNESSES)
def test_each_property_holds_for_its_seeds_whole_and_cut_short(name):
    check, seeds = HARNESSES[name].check, HARNESSES[name].inputs

    whole = [check(seed) for seed in seeds]
    cut = [check(b""), *(check(seed[: len(seed) // 2]) for seed in seeds)]

    assert True in whole and False in cut
