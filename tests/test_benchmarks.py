from benchmarks import speed
from benchmarks.timing import Line


async def test_help_and_validate_import_no_sdk_temporal_or_qdrant():
    assert [line.detail async for line in speed.imports()] == ["", ""]


def test_a_line_is_missed_only_on_the_wrong_side_of_its_target():
    targets = [{"at_most": 1}, {"at_most": 2}, {"at_least": 2}, {"at_least": 3}, {}]

    missed = [Line("work", "", 2, **target).missed for target in targets]

    assert missed == [True, False, False, True, False]
