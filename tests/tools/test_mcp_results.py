"""What a model, and what a `tool` level, gets of an MCP result."""

import pytest
from mcp import types

from cerebrum.tools.base import ToolContext, ToolError
from cerebrum.tools.mcp.results import read_result
from cerebrum.util.values import as_text

DATA = {"open": 2}


def text(value):
    return {"type": "text", "text": value}


def read(blocks, data=None, *, is_error=False, for_model=True, plan_format=2):
    fields = {"content": blocks, "structuredContent": data, "isError": is_error}
    context = ToolContext("t", {}, 1, None, None, plan_format=plan_format, for_model=for_model)
    return read_result("s.t", types.CallToolResult.model_validate(fields), context)


def test_a_model_gets_every_part_and_a_level_gets_the_data():
    link = {"type": "resource_link", "name": "log", "uri": "file:///log", "description": "Today's"}
    blob = {"uri": "wiki://b", "mimeType": "text/csv", "blob": "YSxi"}
    blocks = [
        text("Two are open."),
        text('{\n "open": 2\n}'),
        {"type": "resource", "resource": {"uri": "wiki://a", "text": "Page A"}},
        {"type": "resource", "resource": blob},
        link,
        {"type": "audio", "data": "AAAA", "mimeType": "audio/wav"},
    ]

    assert read(blocks, DATA).split("\n") == [
        *("Two are open.", "[resource wiki://a]", "Page A", "[resource wiki://b]", "a,b"),
        *("log: file:///log | Today's", "[audio/wav content left out]", as_text(DATA)),
    ]
    assert read(blocks, DATA, for_model=False) == read(blocks, DATA, plan_format=1) == DATA


@pytest.mark.parametrize(
    ("texts", "data", "expected"),
    [
        (['{"open":2}'], DATA, DATA),
        (['Found: {"open":2}'], DATA, 'Found: {"open":2}'),
        (["hi"], {"result": "hi"}, "hi"),
        (["a", '{"open":2}'], {"result": ["a", DATA]}, ["a", DATA]),
        ([], {"result": None}, None),
    ],
)
def test_the_same_data_is_not_sent_twice(texts, data, expected):
    assert (read(list(map(text, texts)), data) or None) == expected


def test_an_error_keeps_its_data_too():
    with pytest.raises(ToolError, match=r'Too many\.\n\{"open": ?2\}'):
        read([text("Too many.")], DATA, is_error=True)
