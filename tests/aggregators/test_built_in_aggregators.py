import pytest

from cerebrum import Child
from cerebrum.errors import CerebrumError
from cerebrum.plugins.loader import load_plugins
from cerebrum.plugins.runner import run_aggregator

ERROR = {"code": "timeout", "message": "slow"}
FAILED = {"error": ERROR}


def child(name, output, index=None):
    return Child(name, index, error=ERROR) if output is FAILED else Child(name, index, output)


def declared(*outputs):
    return [child(name, output) for name, output in zip("abcde", outputs, strict=False)]


def per_item(*outputs):
    return [child("a", output, index) for index, output in enumerate(outputs)]


@pytest.mark.parametrize(
    ("name", "children", "params", "output"),
    [
        ("list", [], {}, []),
        ("list", declared(1, FAILED, None), {}, [1, FAILED, None]),
        ("list", per_item(1, FAILED), {}, [1, FAILED]),
        (
            "list",
            [child("a", 1, 0), child("b", FAILED, 0), child("a", 3, 1), child("b", 4, 1)],
            {},
            [{"a": 1, "b": FAILED}, {"a": 3, "b": 4}],
        ),
        ("concat", [], {}, ""),
        ("concat", declared("x", ["é"]), {}, 'x\n\n["é"]'),
        (
            "concat",
            declared("x", FAILED, "y"),
            {"separator": "|"},
            'x|{"error": {"code": "timeout", "message": "slow"}}|y',
        ),
        ("concat", declared([1], FAILED, [[2]]), {}, [1, FAILED, [2]]),
        ("merge", [], {}, {}),
        (
            "merge",
            declared({"x": {"p": 1, "q": [1]}}, {"x": {"q": [2]}}, "text"),
            {},
            {"x": {"p": 1, "q": [2]}, "c": "text"},
        ),
        ("merge", declared(FAILED, {"a": 1}), {}, {"a": FAILED}),
        ("merge", per_item(FAILED, "text"), {}, {"a": {"0": FAILED, "1": "text"}}),
        ("vote", [], {}, None),
        ("vote", declared("no", "Yes", " yes\n"), {}, "Yes"),
        ("vote", declared("x", "y", "y", "x"), {}, "x"),
        ("vote", declared(FAILED, FAILED, "x"), {}, "x"),
        ("vote", declared(True, 1, 2, 2), {}, 2),
        ("vote", declared([], {"p": 1, "q": 2}, {"q": 2, "p": 1}), {}, {"p": 1, "q": 2}),
        ("vote", declared({}, "prose", {"f": 1}, {"f": 2}, '{"f": 2}'), {"field": "f"}, 2),
    ],
)
async def test_children_are_joined(name, children, params, output):
    assert await run_aggregator(load_plugins([]), name, children, params, 30) == output


@pytest.mark.parametrize(
    ("name", "params", "said"),
    [
        ("vote", {"field": "gone"}, 'the field "gone"'),
        ("concat", {"seperator": ""}, "`separator`"),
        ("merge", {"deep": False}, "unknown param"),
    ],
)
async def test_a_mistaken_param_is_an_error(name, params, said):
    with pytest.raises(CerebrumError, match=said):
        await run_aggregator(load_plugins([]), name, declared({"f": 1}), params, 30)
